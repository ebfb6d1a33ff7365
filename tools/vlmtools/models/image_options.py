"""Our tile and pixel settings, in the words of each transformers image processor."""

import difflib
import math
from collections.abc import Sequence
from typing import Any

from vlmtools.core.errors import UsageError
from vlmtools.core.progress import say
from vlmtools.core.settings import Settings

Size = tuple[int, int]

# Options that are plainly the most tiles of an image, each with the option for the least, if there is one.
TILE_LIMITS = {
    "max_tiles": "min_tiles",
    "max_num_tiles": None,
    "max_crops": None,
    "max_slice_nums": None,
    "dynamic_hd": None,
    "pan_and_scan_max_num_crops": None,
}
# Options that only switch tiling on or off.
TILE_SWITCHES = ("do_image_splitting", "split_image")
TILES_WHEN_SWITCHED_ON = 4


class ImageOptions:
    def __init__(self, image_processor: Any, settings: Settings) -> None:
        self._processor = image_processor
        self._accepted = set(getattr(getattr(image_processor, "valid_kwargs", None), "__annotations__", ()))
        self._fixed = dict(settings.processor_values)
        self._check_names()
        if settings.min_pixels or settings.max_pixels:
            self._fixed["size"] = self._pixel_bounds(settings.min_pixels, settings.max_pixels)
        if settings.max_num and self._tile_options(1, [(1, 1)]) is None:
            say(f"warning: --max-num has no effect on {self._name}. See --max-pixels and --processor-arg.")

    def for_images(self, sizes: Sequence[Size], max_tiles: int | None) -> dict[str, Any]:
        """The processor's options for one sample."""
        tiles = self._tile_options(max_tiles, sizes) if max_tiles and sizes else None
        return self._fixed | (tiles or {})

    @property
    def _name(self) -> str:
        return type(self._processor).__name__

    def _current(self, option: str) -> Any:
        return self._fixed.get(option, getattr(self._processor, option, None))

    def _check_names(self) -> None:
        # transformers ignores an option that it does not know, and the score would claim a setting it never had.
        for option in self._fixed.keys() - self._accepted if self._accepted else ():
            close = difflib.get_close_matches(option, self._accepted, n=1)
            raise UsageError(
                f'--processor-arg: {self._name} has no setting "{option}".',
                f'Did you mean "{close[0]}"?' if close else f"It has: {', '.join(sorted(self._accepted))}",
            )

    def _pixel_bounds(self, min_pixels: int | None, max_pixels: int | None) -> dict[str, int]:
        # Processors that cut an image into a free grid of merged patches keep areas under these two names.
        size = dict(self._current("size") or {})
        if "merge_size" not in self._accepted or not size.get("shortest_edge") or not size.get("longest_edge"):
            raise UsageError(
                f"--min-pixels and --max-pixels have no meaning for {self._name}.", "Use --max-num or --processor-arg."
            )
        most = max_pixels or max(size["longest_edge"], min_pixels or 0)
        least = min_pixels or min(size["shortest_edge"], most)
        if least > most:
            raise UsageError(f"--min-pixels {least} is above --max-pixels {most}.")
        return {"shortest_edge": least, "longest_edge": most}

    def _tile_options(self, limit: int, sizes: Sequence[Size]) -> dict[str, Any] | None:
        """None if the processor does not tile, or its model fixes the number."""
        if "do_image_splitting" in self._accepted and self._current("max_image_size"):
            return self._by_longest_edge(limit, sizes)
        if "image_grid_pinpoints" in self._accepted:
            return self._by_grids(limit)
        # Other processors have a `max_patches` too, which counts patches of 16 pixels.
        if "max_patches" in self._accepted and self._accepted & {"crop_to_patches", "resize_to_max_canvas"}:
            return {"max_patches": limit} | self._lowered("min_patches", limit)
        for most, least in TILE_LIMITS.items():
            if most in self._accepted:
                return {most: min(limit, self._current(most) or limit)} | self._lowered(least, limit)
        for switch in self._accepted.intersection(TILE_SWITCHES):
            return {switch: False} if limit < TILES_WHEN_SWITCHED_ON else {}
        return None

    def _lowered(self, option: str | None, limit: int) -> dict[str, int]:
        return {option: min(limit, self._current(option) or 1)} if option in self._accepted else {}

    def _by_longest_edge(self, limit: int, sizes: Sequence[Size]) -> dict[str, Any]:
        """Idefics 3 and SmolVLM scale an image to a longest edge and cut that up, so shorten the edge."""
        tile = self._current("max_image_size")["longest_edge"]
        squareness = max(min(size) / max(size) for size in sizes)
        for across in range(math.ceil(self._current("size")["longest_edge"] / tile), 1, -1):
            down = min(across, math.ceil(int(across * tile * squareness) / tile))
            if across * max(down, 1) <= limit:
                return {"size": {"longest_edge": min(across * tile, self._current("size")["longest_edge"])}}
        return {"do_image_splitting": False}

    def _by_grids(self, limit: int) -> dict[str, Any]:
        """LLaVA-NeXT and OneVision pick from a list of grids, so shorten the list."""
        grids = self._current("image_grid_pinpoints")
        tile = min(min(grid) for grid in grids)
        allowed = [grid for grid in grids if grid[0] * grid[1] <= limit * tile * tile]
        return {"image_grid_pinpoints": allowed or [[tile, tile]]}
