"""A benchmark of your own. Each line of colours/questions.jsonl is like {"image": "a.png", "colour": "red"}.

vlmdock eval CKPT my-colours --plugin examples/plugins/benchmark.py --data-root examples/data
"""

from pathlib import Path

from vlmtools.plugins import Benchmark, LocalFiles, Mean, Reply, Sample, Verdict, image_under, read_jsonl

QUESTIONS = "colours/questions.jsonl"


def load(data_root: Path) -> list[Sample]:
    return [
        Sample(
            id=record.text("image"),
            prompt="What colour is this? Answer with one word.",
            images=(image_under(data_root / "colours", record.text("image")),),
            answers=record.texts("colour"),
            origin=record.origin,
        )
        for record in read_jsonl(data_root / QUESTIONS)
    ]


def mark(sample: Sample, reply: Reply) -> Verdict:
    said = reply.text.lower().strip(". ")
    return Verdict(float(said in sample.answers), said)


BENCHMARKS = [
    Benchmark(
        name="my-colours",
        version=1,
        source=LocalFiles(files=(QUESTIONS,), image_folders=("colours",)),
        load=load,
        max_new_tokens=5,
        mark=mark,
        aggregate=Mean("accuracy"),
    )
]
