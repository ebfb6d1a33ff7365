"""Read tensors one at a time. Mapping a whole file would keep a second copy of the weights resident."""

import ctypes
import sys
from collections.abc import Iterable
from pathlib import Path
from threading import Lock
from typing import Any, cast

import torch
from safetensors import safe_open

from vlmtools.core.errors import ModelError, one_line
from vlmtools.models.weights import COPY_AGAIN

Shape = tuple[int, ...]
# Opening a .bin file parses its whole index, so it is opened anew only after this share of it has been read.
RESIDENT_SHARE = 1 / 32
MALLOC_TRIM = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None


class SafetensorsFile:
    def __init__(self, path: Path) -> None:
        file = cast(Any, safe_open(path, framework="pt", backend="pread"))
        names = file.keys()
        self.shapes = {name: tuple(file.get_slice(name).get_shape()) for name in names}
        self._file = file

    def read(self, name: str) -> torch.Tensor:
        tensor: torch.Tensor = self._file.get_tensor(name)
        return tensor


class TorchFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._most_resident_bytes = path.stat().st_size * RESIDENT_SHARE
        # transformers reads from several threads.
        self._lock = Lock()
        self._map()
        self.shapes = {name: tuple(tensor.shape) for name, tensor in self._tensors.items()}
        self._unread = set(self.shapes)

    def read(self, name: str) -> torch.Tensor:
        with self._lock:
            tensor = self._tensors[name].clone()
            self._resident_bytes += tensor.nbytes
            self._unread.discard(name)
            if self._resident_bytes > self._most_resident_bytes or not self._unread:
                self._map()
        return tensor

    def _map(self) -> None:
        self._tensors: dict[str, torch.Tensor] = torch.load(self._path, "cpu", weights_only=True, mmap=True)
        self._resident_bytes = 0


class WeightFiles:
    def __init__(self, paths: Iterable[Path]) -> None:
        files = [_open(path) for path in paths]
        self._homes = {name: file for file in files for name in file.shapes}
        self.shapes: dict[str, Shape] = {name: file.shapes[name] for name, file in self._homes.items()}

    def read(self, name: str) -> torch.Tensor:
        """A copy, which the caller may change."""
        # glibc would keep the gaps that earlier, temporary tensors left between the finished weights.
        if MALLOC_TRIM:
            MALLOC_TRIM(0)
        return self._homes[name].read(name)


def _open(path: Path) -> SafetensorsFile | TorchFile:
    try:
        return SafetensorsFile(path) if path.suffix == ".safetensors" else TorchFile(path)
    except Exception as failure:  # a damaged file can break any line of a reader
        raise ModelError(f"{path} cannot be read as plain weights.", one_line(failure), COPY_AGAIN) from failure
