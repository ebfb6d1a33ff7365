"""VQAv2: open questions about COCO photos (arXiv:1612.00837)."""

from functools import partial

from vlmtools.families.vqa.gold import vqa_annotations
from vlmtools.families.vqa.metrics import SOFT, WITHHELD
from vlmtools.families.vqa.outputs import EVALAI_KEYS, output_file
from vlmtools.families.vqa.questions import vqa_benchmark

vqav2 = partial(vqa_benchmark, images=["vqav2", "coco"], max_new_tokens=10)

VAL = vqav2(
    "vqa-vqav2-val",
    questions="vqav2/vqav2_val.jsonl",
    gold=vqa_annotations("vqav2/v2_mscoco_val2014_annotations.json"),
    metric=SOFT,
    exports=[output_file("vqav2_val", EVALAI_KEYS)],
)
TESTDEV = vqav2(
    "vqa-vqav2-testdev",
    questions="vqav2/vqav2_testdev.jsonl",
    metric=WITHHELD,
    exports=[output_file("vqav2_testdev", EVALAI_KEYS)],
)
