"""The plan: plain data from a pure function. Every runner renders the same one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from vlmdock.images.definitions import ImageNames
from vlmtools.catalogue import Entry, Route
from vlmtools.core.settings import Settings


@dataclass(frozen=True)
class Input:
    """A real folder that a job reads, and the paths in it whose links must still work."""

    folder: Path
    used: tuple[Path, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Job:
    """One command in one family's image."""

    family: str
    image: str
    datasets: tuple[str, ...]
    arguments: tuple[str, ...]
    inputs: tuple[Input, ...] = ()
    # The first is where the results go.
    outputs: tuple[Path, ...]
    gpus: tuple[str, ...] = ()
    shards: int = 1


def plan(
    selection: Sequence[Entry | Route],
    *,
    checkpoint: Input,
    data: Mapping[str, Input],
    settings: Settings,
    gpus: Sequence[str],
    names: ImageNames,
) -> list[Job]:
    """One job per family, so that its datasets share one model load. `data` says where each set was found."""
    shards = settings.shards or max(len(gpus), 1)
    arguments = replace(settings, shards=shards if shards > 1 or len(gpus) > 1 else None).arguments()
    jobs = []
    for family in dict.fromkeys(each.family for each in selection):
        datasets = tuple(each.name for each in selection if each.family == family)
        found = {name: data[name] for name in datasets if name in data}
        # The tool would look in the data root first, but cannot see a Hub copy or a link's far end by itself.
        elsewhere = [
            f"--located={name}={each.folder}" for name, each in found.items() if each.folder != settings.data_root
        ]
        jobs.append(
            Job(
                family=family,
                image=names.of(family),
                datasets=datasets,
                arguments=("run", str(checkpoint.folder), *datasets, *arguments, *elsewhere),
                inputs=(checkpoint, *(each for each in found.values() if each.used)),
                outputs=tuple(folder for folder in (settings.out_dir, settings.cache_dir) if folder),
                gpus=tuple(gpus),
                shards=shards,
            )
        )
    return jobs


def plan_scoring(folder: Path, families: Mapping[Path, str], *, allow_partial: bool, names: ImageNames) -> list[Job]:
    """`families` gives the family of each run in `folder`."""
    # A run's replies lie beside it, not inside it.
    output = folder.parent if folder in families else folder
    arguments = ("score", str(folder), *Settings(allow_partial=allow_partial).arguments())
    return [
        Job(family=family, image=names.of(family), datasets=(), arguments=arguments, outputs=(output,))
        for family in dict.fromkeys(families.values())
    ]
