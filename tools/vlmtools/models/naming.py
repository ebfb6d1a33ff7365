"""What `CKPT` can be, and what the model is then called."""

import glob
import os
import re
from contextlib import suppress
from pathlib import Path

from vlmtools.core.errors import DataError, UsageError
from vlmtools.sources.hub import hub_origin
from vlmtools.sources.records import read_document

SERVED = "openai:"
PLUGIN = "plugin:"
HUB_ID = re.compile(r"\w[\w.-]*/[\w.-]+")


def split_plugin_model(typed: str) -> tuple[str, Path | None]:
    """`plugin:NAME` or `plugin:NAME:FOLDER`."""
    name, _, folder = typed.removeprefix(PLUGIN).partition(":")
    if folder and not Path(folder).expanduser().is_dir():
        raise UsageError(
            f"{typed} names a folder that does not exist.", "The form is plugin:NAME or plugin:NAME:FOLDER."
        )
    return name, Path(folder).expanduser().resolve() if folder else None


def model_name(typed: str, given: str | None) -> str:
    """A folder name. By default it is the last two parts of the path as typed, so that a link keeps its own name."""
    if given is None and typed.startswith((SERVED, PLUGIN)):
        given = "/".join([part for part in re.split("[/:]", typed)[1:] if part][-2:])
    if given is not None:
        if not given.strip(". "):
            raise UsageError(f'"{given}" cannot be the name of a model, which is also that of its folder.')
        return given.replace("/", "_")
    path = Path(os.path.normpath(Path(typed).expanduser().absolute()))
    origin = hub_origin(path)
    return "_".join(part for part in (Path(origin[0]) if origin else path).parts[-2:] if part != "/")


def expand_sweep(typed: str, given_name: str | None) -> dict[str, str]:
    """By model name, what `CKPT` stands for: itself or, for a pattern, each matching folder in training order."""
    pattern = Path(typed).expanduser()
    if typed.startswith((SERVED, PLUGIN)) or glob.escape(typed) == typed or pattern.exists():
        return {model_name(typed, given_name): typed}
    found = [Path(match) for match in sorted(glob.glob(str(pattern)))]  # noqa: PTH207 (the pattern may be absolute)
    folders = sorted((folder for folder in found if folder.is_dir()), key=_training_order)
    if not folders:
        raise UsageError(f"no folder matches {pattern.absolute()}.", "Check the pattern with ls -d.")
    # Enough of the path to tell them apart, as in runs/*/output/last.
    shared = os.path.commonpath([folder.absolute().parent for folder in folders])
    prefix = given_name or Path(shared).name
    return {
        model_name("", "/".join(filter(None, [prefix, *folder.absolute().relative_to(shared).parts]))): str(folder)
        for folder in folders
    }


def training_step(folder: Path) -> int | None:
    with suppress(OSError, DataError, ValueError):
        return int(read_document(folder / "trainer_state.json").text("global_step"))
    return None


def _training_order(folder: Path) -> tuple[str, int]:
    digits = re.findall("[0-9]+", folder.name)
    return str(folder.parent), training_step(folder) or (int(digits[-1]) if digits else 0)
