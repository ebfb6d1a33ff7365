"""DocVQA: questions about scanned documents (arXiv:2007.00398)."""

from functools import partial

from vlmtools.families.vqa.gold import document_annotations
from vlmtools.families.vqa.metrics import ANLS, WITHHELD
from vlmtools.families.vqa.outputs import ANNOTATED_KEYS, RRC_KEYS, output_file
from vlmtools.families.vqa.questions import vqa_benchmark

docvqa = partial(vqa_benchmark, max_new_tokens=100, published_max_num=18)

VAL = docvqa(
    "vqa-docvqa-val",
    questions="docvqa/val.jsonl",
    gold=document_annotations("docvqa/val/val_v1.0.json"),
    images=["docvqa/val"],
    metric=ANLS,
    exports=[output_file("docvqa_val", ANNOTATED_KEYS)],
)
TEST = docvqa(
    "vqa-docvqa-test",
    questions="docvqa/test.jsonl",
    images=["docvqa/test"],
    metric=WITHHELD,
    exports=[output_file("docvqa_test", RRC_KEYS)],
)
