"""OCR-VQA: questions about book covers (Mishra et al., ICDAR 2019)."""

from functools import partial

from vlmtools.families.vqa.metrics import EXACT
from vlmtools.families.vqa.outputs import ANNOTATED_KEYS, output_file
from vlmtools.families.vqa.questions import vqa_benchmark

ocrvqa = partial(vqa_benchmark, images=["ocrvqa"], max_new_tokens=100, metric=EXACT)

VAL = ocrvqa("vqa-ocrvqa-val", questions="ocrvqa/ocrvqa_val.jsonl", exports=[output_file("ocrvqa_val", ANNOTATED_KEYS)])
TEST = ocrvqa(
    "vqa-ocrvqa-test", questions="ocrvqa/ocrvqa_test.jsonl", exports=[output_file("ocrvqa_test", ANNOTATED_KEYS)]
)
