"""GQA: compositional questions about photos (arXiv:1902.09506)."""

from collections.abc import Sequence
from typing import Any

from vlmtools.core.benchmark import Benchmark, Export
from vlmtools.core.verdict import Marked, Verdict
from vlmtools.families.vqa.gold import gqa_questions
from vlmtools.families.vqa.metrics import Metric
from vlmtools.families.vqa.outputs import ANNOTATED_KEYS, output_file
from vlmtools.families.vqa.questions import vqa_benchmark


def to_prediction(text: str) -> str:
    return text.rstrip(".").lower()


def match(text: str, answers: Sequence[str]) -> Verdict:
    prediction = to_prediction(text)
    return Verdict(float(prediction in answers), prediction)


def predictions(replies: Sequence[Marked], checkpoint: str) -> list[dict[str, Any]]:
    """The input of GQA's own `eval.py`, for its further metrics."""
    return [
        {"questionId": marked.sample.native["question_id"], "prediction": to_prediction(marked.reply.text)}
        for marked in replies
    ]


def gqa(name: str, internvl_set: str, questions: str) -> Benchmark:
    return vqa_benchmark(
        name,
        questions=questions,
        gold=gqa_questions("gqa/testdev_balanced_questions.json"),
        images=["gqa/images"],
        max_new_tokens=10,
        metric=Metric.of("accuracy", match),
        exports=[output_file(internvl_set, ANNOTATED_KEYS), Export("testdev_balanced_predictions.json", predictions)],
    )


TESTDEV = gqa("vqa-gqa-testdev", "gqa_testdev_llava", "gqa/llava_gqa_testdev_balanced_qwen_format.jsonl")
TESTDEV_QWEN = gqa("vqa-gqa-testdev-qwen", "gqa_testdev", "gqa/test_balanced.jsonl")
