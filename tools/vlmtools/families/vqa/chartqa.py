"""ChartQA: questions about charts (arXiv:2203.10244)."""

from vlmtools.core.benchmark import Benchmark
from vlmtools.families.vqa.metrics import Metric
from vlmtools.families.vqa.outputs import output_file
from vlmtools.families.vqa.questions import vqa_benchmark
from vlmtools.scoring.aggregates import Mean
from vlmtools.scoring.reader import read_statement
from vlmtools.scoring.short_answers import on_raw_reply, on_stated_answer, relaxed_around_gold, relaxed_around_reply

RELAXED = Metric(
    Mean("relaxed_accuracy"),
    mark=on_raw_reply(relaxed_around_reply),
    # pix2struct's figure, which other papers report, counts "Yes." as wrong for "Yes". `tidied` does not.
    mark_corrected=on_stated_answer(relaxed_around_gold, read=read_statement),
    named_marks={"tidied": on_stated_answer(relaxed_around_gold)},
)


def chartqa(half: str) -> Benchmark:
    return vqa_benchmark(
        f"vqa-chartqa-test-{half}",
        questions=f"chartqa/test_{half}.jsonl",
        images=["chartqa/ChartQA Dataset/test"],
        max_new_tokens=100,
        published_max_num=12,
        metric=RELAXED,
        exports=[output_file(f"chartqa_test_{half}", ("question", "answer", "annotation"))],
    )


HUMAN = chartqa("human")
AUGMENTED = chartqa("augmented")
