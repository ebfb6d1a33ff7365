"""AI2D: multiple-choice questions about science diagrams (arXiv:1603.07396).

The options and the instruction are part of each stored question.
"""

import re
from dataclasses import replace

from vlmtools.core.reply import Reply
from vlmtools.core.sample import Sample
from vlmtools.core.verdict import NO_ANSWER, Verdict
from vlmtools.families.vqa.metrics import EXACT
from vlmtools.families.vqa.outputs import output_file
from vlmtools.families.vqa.questions import vqa_benchmark
from vlmtools.scoring.reader import read_choice
from vlmtools.scoring.short_answers import exact_match

OPTION_LINE = re.compile(r"^\(?([A-Z])[.):] ?(.*)$", re.MULTILINE)


def with_choices(sample: Sample) -> Sample:
    return replace(sample, choices=dict(OPTION_LINE.findall(sample.prompt)) or dict.fromkeys("ABCD", ""))


def mark_corrected(sample: Sample, reply: Reply) -> Verdict:
    letter = read_choice(reply, sample.choices)
    return Verdict(exact_match(letter, sample.answers).score, letter) if letter else NO_ANSWER


TEST = vqa_benchmark(
    "vqa-ai2d-test",
    questions="ai2diagram/test_vlmevalkit.jsonl",
    images=["ai2diagram/AI2D_TEST"],
    instruction="",
    refine=with_choices,
    max_new_tokens=10,
    metric=replace(EXACT, mark_corrected=mark_corrected),
    exports=[output_file("ai2diagram_test", ("question", "image", "answer", "annotation"))],
)
