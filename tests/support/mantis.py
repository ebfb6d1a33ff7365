"""A local copy of Mantis-Eval in the Hub's Parquet layout, filled with MultiChartQA's real multi-image questions."""

import json
import re
from itertools import zip_longest
from pathlib import PureWindowsPath

import pyarrow
from pyarrow import parquet

from tests.support.shared import shared

MANTIS_FILE = "mantis_eval/test-00000-of-00001.parquet"
IMAGE = pyarrow.struct([("bytes", pyarrow.binary()), ("path", pyarrow.string())])
SCHEMA = pyarrow.schema(
    [
        ("id", pyarrow.string()),
        ("question_type", pyarrow.string()),
        ("question", pyarrow.string()),
        ("images", pyarrow.list_(IMAGE)),
        ("options", pyarrow.list_(pyarrow.string())),
        ("answer", pyarrow.string()),
        ("data_source", pyarrow.string()),
        ("category", pyarrow.string()),
    ]
)
OPTION_LINE = re.compile(r"^([A-Z])\. (.+)$", re.MULTILINE)


def write_mantis_copy(data_root, rows=None):
    """Write the first `rows` rows, or all, and return them. The two types alternate while both last."""
    found = list(_multichartqa_rows())
    by_type = ([row for row in found if row["question_type"] == kind] for kind in ("multi-choice", "short-answer"))
    chosen = [row for pair in zip_longest(*by_type) for row in pair if row][:rows]
    write_mantis_rows(data_root / MANTIS_FILE, chosen)
    return chosen


def write_mantis_rows(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    parquet.write_table(pyarrow.Table.from_pylist(rows, SCHEMA), path, row_group_size=4)


def _multichartqa_rows():
    for file in sorted(shared("inputs/multichartqa").glob("data/*/*.json")):
        for record in json.loads(file.read_text(encoding="utf-8")):
            # The stored paths are Windows ones, with a stale prefix.
            names = [PureWindowsPath(path).name for path in record["image"]]
            options = dict(OPTION_LINE.findall(record["question"]))
            is_choice = record["answer"] in options
            yield {
                "id": f"{file.parent.name}/{record['id']}",
                "question_type": "multi-choice" if is_choice else "short-answer",
                "question": record["question"].partition("\nNote that")[0] if is_choice else record["question"],
                "images": [{"bytes": (file.parent / name).read_bytes(), "path": name} for name in names],
                "options": [f"({letter}) {text}" for letter, text in options.items()] if is_choice else [],
                "answer": record["answer"],
                "data_source": "MultiChartQA",
                "category": record["task"],
            }
