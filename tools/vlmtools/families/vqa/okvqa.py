"""OK-VQA: questions that need outside knowledge (arXiv:1906.00067)."""

from vlmtools.families.vqa.gold import vqa_annotations
from vlmtools.families.vqa.metrics import SOFT
from vlmtools.families.vqa.outputs import EVALAI_KEYS, output_file
from vlmtools.families.vqa.questions import vqa_benchmark

VAL = vqa_benchmark(
    "vqa-okvqa-val",
    questions="okvqa/okvqa_val.jsonl",
    gold=vqa_annotations("okvqa/mscoco_val2014_annotations.json"),
    images=["okvqa/val2014", "coco"],
    max_new_tokens=10,
    metric=SOFT,
    exports=[output_file("okvqa_val", EVALAI_KEYS)],
)
