"""Find plug-ins' files without running them, so that a host need not have what they import."""

import importlib.util
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path

from vlmtools.core.errors import UsageError

ENTRY_POINT_GROUP = "vlmdock.plugins"


def plugin_files(typed: Iterable[str]) -> tuple[Path, ...]:
    """Those that the user named, and those that installed packages declare."""
    files = [Path(each).expanduser().resolve() for each in typed]
    for file in files:
        if file.suffix != ".py" or not file.is_file():
            raise UsageError(f"--plugin: there is no Python file at {file}.")
    return tuple(dict.fromkeys([*files, *map(_file_of, metadata.entry_points(group=ENTRY_POINT_GROUP))]))


def code_root(file: Path) -> Path:
    """The top package that a plug-in is part of or, if it is in none, the file itself."""
    root = file
    while (root.parent / "__init__.py").is_file():
        root = root.parent
    return root


def _file_of(entry_point: metadata.EntryPoint) -> Path:
    # Asking for a dotted name would import the packages above it.
    top, *below = entry_point.module.split(".")
    spec = importlib.util.find_spec(top)
    if spec and spec.origin:
        path = Path(spec.origin).parent.joinpath(*below)
        for file in (path.with_suffix(".py"), path / "__init__.py") if below else (Path(spec.origin),):
            if file.is_file():
                return file.resolve()
    raise UsageError(
        f'the installed plug-in "{entry_point.name}" names the module {entry_point.module}, which cannot be found.',
        "Install its package again, or uninstall it.",
    )
