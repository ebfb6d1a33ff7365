"""Find the checkpoint and the data on the host, so that a mistake is told before any image is built."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from vlmdock.plan import Input
from vlmtools.catalogue import Entry, Route
from vlmtools.core.errors import DataError, UsageError, report
from vlmtools.core.progress import say
from vlmtools.core.settings import Settings
from vlmtools.models.checkpoint import HUB_ID, locate, open_checkpoint


def find_checkpoint(typed: str, *, dry_run: bool) -> Input:
    folder = Path(typed).expanduser().resolve()
    try:
        folder = locate(typed)
        return Input(folder, open_checkpoint(folder).files)
    except UsageError as failure:
        # A dry run downloads nothing, and may plan for a checkpoint that is still being written.
        if not dry_run or not (folder.is_dir() or HUB_ID.fullmatch(typed)):
            raise
        say(f"warning: {failure.problem if folder.is_dir() else f'{typed} is not here yet. A real run downloads it.'}")
        return Input(folder)


def find_data(
    selection: Sequence[Entry | Route], data_root: Path, *, dry_run: bool
) -> tuple[dict[str, Input], dict[str, str]]:
    """By name, where each set is and, for the others, what is wrong. One missing set does not stop the rest."""
    found, missing = {}, {}
    for each in selection:
        if isinstance(each, Route):
            if lacking := [member for member in each.members if member in missing]:
                missing[each.name] = f"needs {', '.join(lacking)}"
            continue
        source = each.load().source
        try:
            folder = source.locate(data_root).resolve()
        except DataError as failure:
            if not dry_run:
                report(failure)
                missing[each.name] = "missing data"
                continue
            say(f"warning: {failure.problem}")
            folder = data_root
        found[each.name] = Input(folder, tuple(source.folders(folder)))
    return found, missing


def with_usable_cache(settings: Settings, *, dry_run: bool) -> Settings:
    """Spell the cache folder out, since a container has another home. A run works without one too."""
    folder = settings.cache_folder
    if folder and not dry_run:
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
        if not os.access(folder, os.W_OK):
            say(f"warning: cannot write to {folder}, so every run hashes its files again. Choose another --cache-dir.")
            folder = None
    return replace(settings, cache_dir=folder and folder.resolve(), no_cache=folder is None)
