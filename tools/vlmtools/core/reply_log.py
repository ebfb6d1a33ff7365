"""Replies, appended as they come and found again by key."""

import json
import os
import time
import uuid
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from vlmtools.core.files import naming, read_lines, versioned
from vlmtools.core.reply import Reply


@dataclass(frozen=True, slots=True)
class Failure:
    error: str


class ReplyLog:
    """Each writer has a file of its own, so writers cannot mix lines, and only a last line can be torn."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._own_file = folder / f"{time.time_ns()}-{uuid.uuid4().hex[:8]}.jsonl"

    def read(self) -> dict[str, Reply | Failure]:
        """The first reply to each request or, where there is none, the last failure."""
        found: dict[str, Reply | Failure] = {}
        for path in sorted(self.folder.glob("*.jsonl")):
            for record in read_lines(path):
                key = record.pop("key")
                if not isinstance(found.get(key), Reply):
                    found[key] = Failure(**record) if "error" in record else Reply(**record)
        return found

    def append(self, answers: Mapping[str, Reply | Failure]) -> None:
        lines = (json.dumps(versioned({"key": key, **asdict(answer)})) + "\n" for key, answer in answers.items())
        with naming(self._own_file), self._own_file.open("a", encoding="ascii") as file:
            file.writelines(lines)
            file.flush()
            os.fsync(file.fileno())
