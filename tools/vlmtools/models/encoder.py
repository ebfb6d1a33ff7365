"""From requests to a model's input tensors, through a transformers processor."""

import json
import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from PIL import Image

from vlmtools.core.errors import ModelError
from vlmtools.core.reply import Request
from vlmtools.core.settings import Settings
from vlmtools.models.chat import defuse, interleave
from vlmtools.models.image_options import ImageOptions, Size

PLACEHOLDER_NAMES = ("image_token", "video_token", "boi_token")


class ProcessorEncoder:
    def __init__(self, processor: Any, settings: Settings) -> None:
        self._processor = processor
        self._system_prompt = settings.system_prompt
        self._image_options = ImageOptions(processor.image_processor, settings)
        self._template = processor.chat_template or processor.tokenizer.chat_template
        self._placeholders = [str(token) for name in PLACEHOLDER_NAMES if (token := getattr(processor, name, None))]
        self._measure = lru_cache(maxsize=4096)(self._measure_blank)
        self.tokenizer = processor.tokenizer
        self.tokenizer.padding_side = "left"
        self.tokenizer.pad_token = self.tokenizer.pad_token or self.tokenizer.eos_token
        self._template_ends_image_line = self._probe_template()

    def options(self, request: Request) -> dict[str, Any]:
        """Requests can share a batch only if these are equal."""
        return self._image_options.for_images([image.size for image in request.images], request.max_tiles)

    def encode(self, requests: Sequence[Request], options: Mapping[str, Any]) -> Any:
        texts = [self._render(request) for request in requests]
        images = [[image.convert("RGB") for image in request.images] for request in requests]
        bos = self.tokenizer.bos_token
        return self._processor(
            text=texts,
            images=images if any(images) else None,
            images_kwargs=dict(options),
            # A template that writes the first token itself must not get it twice.
            text_kwargs={"padding": True} | ({"add_special_tokens": False} if bos and texts[0].startswith(bos) else {}),
            return_tensors="pt",
        )

    def seen(self, request: Request) -> list[dict[str, int]]:
        options = json.dumps(self.options(request), sort_keys=True)
        # Some processors tile only an image that is alone in its sample.
        copies = min(len(request.images), 2)
        return [self._measure(image.size, copies, options) for image in request.images]

    def _measure_blank(self, size: Size, copies: int, options: str) -> dict[str, int]:
        """A batch's tensors are padded and joined, so one image's share is measured on a blank of its size."""
        inputs = self.encode([Request("?", [Image.new("RGB", size)] * copies, 1)], json.loads(options))
        if "image_grid_thw" in inputs:
            _, rows, columns = inputs["image_grid_thw"][0].tolist()
            patch = self._processor.image_processor.patch_size
            return {"width": columns * patch, "height": rows * patch, "tiles": 1}
        shape = getattr(inputs.get("pixel_values"), "shape", ())
        if len(shape) < 4:
            return {}
        return {"width": shape[-1], "height": shape[-2], "tiles": math.prod(shape[:-3]) // copies}

    def _render(self, request: Request) -> str:
        parts = interleave(request.prompt, request.images, newline_after_image=not self._template_ends_image_line)
        return self._render_parts(
            [defuse(part, self._placeholders) if isinstance(part, str) else part for part in parts]
        )

    def _render_parts(self, parts: Sequence[Any]) -> str:
        system = [self._system_prompt] if self._system_prompt else []
        if not self._template:
            # Base models such as PaliGemma and BLIP-2 take bare text, and their processors place the images.
            return "\n".join([*system, "".join(part for part in parts if isinstance(part, str))])
        turns = [*(("system", [text]) for text in system), ("user", parts)]
        messages = [{"role": role, "content": list(map(_content, content))} for role, content in turns]
        return str(self._processor.apply_chat_template(messages, self._template, add_generation_prompt=True))

    def _probe_template(self) -> bool:
        """Whether the template puts a line break after each image. It fails here, once, if it cannot be used."""
        marker = "PROBE"
        rendered = self._render_parts([Image.new("RGB", (1, 1)), marker])
        if self._system_prompt and self._system_prompt.strip() not in rendered:
            raise ModelError("this checkpoint's chat template drops the system prompt.", "Leave out --system-prompt.")
        return bool(self._template) and f"\n{marker}" in rendered

    def check_images_arrive(self) -> None:
        """A chat model that lost its template would otherwise fail on every sample, or never see the images."""
        token_id = getattr(self._processor, "image_token_id", None)
        if self._template or token_id is None:
            return
        try:
            arrived = token_id in self.encode([Request("?", [Image.new("RGB", (64, 64))], 1)], {})["input_ids"]
        except ValueError:
            arrived = False
        if not arrived:
            raise ModelError(
                "this checkpoint has no chat template, and its processor needs one to place images.",
                "Copy chat_template.jinja, or chat_template.json, from its base model.",
            )


def _content(part: Any) -> dict[str, str]:
    return {"type": "text", "text": part} if isinstance(part, str) else {"type": "image"}
