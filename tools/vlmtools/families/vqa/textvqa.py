"""TextVQA: reading the text in photos (arXiv:1904.08920)."""

from functools import partial

from vlmtools.families.vqa.gold import vqa_annotations
from vlmtools.families.vqa.metrics import SOFT
from vlmtools.families.vqa.outputs import EVALAI_KEYS, output_file
from vlmtools.families.vqa.questions import vqa_benchmark

textvqa = partial(
    vqa_benchmark,
    gold=vqa_annotations("textvqa/textvqa_val_annotations.json"),
    images=["textvqa/train_images"],
    max_new_tokens=10,
    metric=SOFT,
)

VAL = textvqa(
    "vqa-textvqa-val",
    questions="textvqa/textvqa_val.jsonl",
    exports=[output_file("textvqa_val", EVALAI_KEYS)],
)
# The OCR tokens are part of each stored question.
VAL_OCR = textvqa(
    "vqa-textvqa-val-ocr",
    questions="textvqa/textvqa_val_llava.jsonl",
    exports=[output_file("textvqa_val_ocr", EVALAI_KEYS)],
)
