"""Parquet files as the Hub stores datasets, with each image's bytes left in the file until it is needed."""

import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from vlmtools.core.errors import DataError
from vlmtools.sources.records import Record

SHARD_NAME = re.compile(r"-\d+-of-(\d+)")
# Threads that want the same row group should wait for one read of it.
_reading = threading.Lock()


@dataclass(frozen=True, slots=True)
class ParquetImage:
    file: Path
    column: str
    row_group: int
    row: int
    position: int
    name: str

    def read(self) -> bytes:
        with _reading:
            images = _read_column(self.file, self.file.stat().st_ctime_ns, self.row_group, self.column)
        image = images[self.row][self.position].as_py() or {}
        if image.get("bytes") is None and image.get("path"):
            raise DataError(f"{self.name} holds no bytes, only the path {image['path']}")
        return bytes(image.get("bytes") or b"")


def read_rows(files: Sequence[Path], image_column: str) -> Iterator[Record]:
    """Each row, with its list of images as `ParquetImage`s."""
    _check_shards(files)
    for path in files:
        with _opened(path) as table:
            columns = [table.schema.column(index).path for index in range(len(table.schema))]
            if not any(re.fullmatch(rf"{image_column}\.list\.\w+\.path", column) for column in columns):
                raise DataError(
                    f'{path} has no column "{image_column}" that holds a list of images, each with bytes and a path.',
                    "Download the file again.",
                )
            light = [column for column in columns if not column.endswith(".bytes")]
            groups = [table.read_row_group(group, columns=light).to_pylist() for group in range(table.num_row_groups)]
        number = 0
        for group, rows in enumerate(groups):
            for row, fields in enumerate(rows):
                number += 1
                origin = f"{path}, row {number}"
                fields[image_column] = [
                    ParquetImage(path, image_column, group, row, position, f"{origin}, image {position + 1}")
                    for position in range(len(fields[image_column] or ()))
                ]
                yield Record(fields, origin)


def has_all_shards(files: Sequence[Path]) -> bool:
    return bool(files) and _declared_count(files) == len(files)


def _check_shards(files: Sequence[Path]) -> None:
    if len(folders := sorted({str(file.parent) for file in files})) > 1:
        raise DataError(f"the split has Parquet files in several folders: {', '.join(folders)}.", "Keep only one.")
    if not has_all_shards(files):
        expected = f"{_declared_count(files)} Parquet files beside {files[0]}" if files else "Parquet files"
        raise DataError(f"expected {expected}, and found {len(files)}.", "Download the dataset again.")


def _declared_count(files: Sequence[Path]) -> int:
    declared = SHARD_NAME.search(files[0].name)
    return int(declared[1]) if declared else len(files)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import pyarrow
    from pyarrow.parquet import ParquetFile

    try:
        with ParquetFile(path) as table:
            yield table
    except (pyarrow.ArrowException, OSError, UnicodeDecodeError) as failure:
        raise DataError(
            f"{path} is not a whole Parquet file ({failure}).",
            "Download it again. A clone made without Git LFS holds only pointers.",
        ) from failure


@lru_cache(maxsize=2)
def _read_column(path: Path, changed_ns: int, row_group: int, column: str) -> Any:
    with _opened(path) as table:
        return table.read_row_group(row_group, columns=[column]).column(column)
