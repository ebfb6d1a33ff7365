"""Put a run's exports where InternVL's `evaluate.sh` leaves them, so that people's scripts find them."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from vlmtools.catalogue import CATALOGUE, Entry
from vlmtools.core.progress import say
from vlmtools.core.settings import Settings
from vlmtools.core.summary import Summary


def place_outputs(summaries: Sequence[Summary], settings: Settings, *, checkpoint: str) -> None:
    for summary in summaries:
        entry, model = CATALOGUE[summary.dataset], str(summary.model)
        if not isinstance(entry, Entry):
            continue
        folder = settings.out_dir
        if entry.load().with_cot:  # InternVL gives exactly these benchmarks a folder per model
            folder /= f"{model}_cot" if settings.cot else model
        for export in summary.exports:
            folder.mkdir(exist_ok=True)
            say(f"Results saved to {shutil.copyfile(export, folder / Path(export).name)}")
        if line := _summary_line(summary, entry, checkpoint):
            with (settings.out_dir / f"{model}.txt").open("a", encoding="utf-8") as file:
                file.write(f"{line}\n")


def _summary_line(summary: Summary, entry: Entry, checkpoint: str) -> list[object] | None:
    """InternVL writes a Python list, whose form depends on the metric. It writes none for ANLS."""
    if entry.family != "vqa" or summary.score is None:
        return None
    share = summary.score / 100
    forms: dict[str | None, list[object]] = {
        "vqa_accuracy": [checkpoint, entry.internvl_set, share],
        "relaxed_accuracy": [entry.internvl_set, {"relaxed_accuracy": share}],
        "accuracy": [checkpoint, entry.internvl_set, {"accuracy": share}],
    }
    line = forms.get(summary.metric)
    return line if line is None or summary.complete else [*line, f"{summary.scored} of {summary.total}"]
