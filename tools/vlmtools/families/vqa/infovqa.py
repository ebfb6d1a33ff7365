"""InfographicVQA: questions about infographics (arXiv:2104.12756)."""

from functools import partial

from vlmtools.families.vqa.gold import document_annotations
from vlmtools.families.vqa.metrics import ANLS, WITHHELD
from vlmtools.families.vqa.outputs import ANNOTATED_KEYS, output_file
from vlmtools.families.vqa.questions import vqa_benchmark

infovqa = partial(
    vqa_benchmark, images=["infographicsvqa/infographicsvqa_images"], max_new_tokens=100, published_max_num=24
)

VAL = infovqa(
    "vqa-infovqa-val",
    questions="infographicsvqa/val.jsonl",
    gold=document_annotations("infographicsvqa/infographicsVQA_val_v1.0_withQT.json"),
    metric=ANLS,
    exports=[output_file("infographicsvqa_val", ANNOTATED_KEYS)],
)
TEST = infovqa(
    "vqa-infovqa-test",
    questions="infographicsvqa/test.jsonl",
    metric=WITHHELD,
    exports=[output_file("infographicsvqa_test", ANNOTATED_KEYS)],
)
