"""A benchmark says what to ask and how to mark it. Devices, shards, files and retries belong to the engine."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from vlmtools.core.reply import Reply
from vlmtools.core.sample import Prepared, Sample
from vlmtools.core.settings import Settings
from vlmtools.core.verdict import Marked, Verdict

Mark = Callable[[Sample, Reply], Verdict]


class Source(Protocol):
    """Where a benchmark's data is kept."""

    def locate(self, data_root: Path) -> Path:
        """Return the folder to load from, fetching it if need be. Raise DataError if it is missing."""

    def folders(self, located: Path) -> list[Path]:
        """The folders that loading reads, so that a container can be given them and their links."""

    def data_files(self, located: Path) -> list[Path]:
        """Every file that loading reads, images apart."""


class Aggregate(Protocol):
    """Turns verdicts into figures by way of counts that add up, which makes resampling cheap."""

    @property
    def metric(self) -> str:
        """The name of the headline figure."""

    def count(self, cluster: Iterable[tuple[Sample, Verdict]]) -> Mapping[str, float]: ...

    def figures(self, counts: Mapping[str, float]) -> dict[str, float]:
        """All figures, the headline among them, on the scale that papers print."""


@dataclass(frozen=True)
class Tiling:
    """How the reference limits the tiles of a sample."""

    # InternVL's `--max-num` behind its published scores, and the one its script takes when none is given.
    published_max_num: int = 6
    script_max_num: int = 6
    # The images of a sample divide `--max-num` among them.
    shared: bool = False
    # The default of `--total-max-num`, where the benchmark has one.
    total_max_num: int | None = None
    # The published limit is the default for every model, not for InternVL alone.
    for_all_models: bool = False
    # InternVL resizes first and converts to RGB afterwards, which changes the pixels of palette and alpha images.
    convert_after_tiling: bool = False


@dataclass(frozen=True)
class Export:
    """One of the reference's own output or upload files. `{time}` in the name is the time of writing."""

    file_name: str
    # Takes the replies and the checkpoint's path. A `.jsonl` file gets one line per row, any other a JSON list.
    rows: Callable[[Sequence[Marked], str], list[dict[str, Any]]]


def first_image(prepared: Prepared) -> str:
    return prepared.media[0].sha256 if prepared.media else prepared.sample.id


@dataclass(frozen=True, kw_only=True)
class Benchmark:
    name: str
    # Raise it whenever a score could change.
    version: int
    source: Source
    load: Callable[[Path], list[Sample]]
    max_new_tokens: int
    # The reference's rule, quirks included. None for a split that withholds its answers.
    mark: Mark | None
    # The same metric, on what a careful reader finds in the reply.
    mark_corrected: Mark | None = None
    aggregate: Aggregate
    # Further rules, each reported under its own name.
    named_marks: Mapping[str, Mark] = field(default_factory=dict)
    # From plug-ins: numbers whose plain mean is reported, and the hashes of the code behind them and behind `mark`.
    added_metrics: Mapping[str, Callable[[Sample, Reply], float]] = field(default_factory=dict)
    plugin_hashes: Sequence[str] = ()
    # Samples that share a cluster are resampled together.
    cluster: Callable[[Prepared], str] = first_image
    tiling: Tiling = Tiling()
    exports: Sequence[Export] = ()
    # Gives the benchmark's step-by-step form, where it has one.
    with_cot: Callable[["Benchmark"], "Benchmark"] | None = None

    def under(self, settings: Settings) -> "Benchmark":
        """The form of the benchmark that these settings ask for."""
        return self.with_cot(self) if settings.cot and self.with_cot else self
