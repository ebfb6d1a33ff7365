"""MP-DocVQA: questions about documents of several pages (arXiv:2212.05935)."""

from collections.abc import Sequence
from pathlib import Path

from vlmtools.core.benchmark import Benchmark, Tiling
from vlmtools.core.prompts import SHORT, numbered_images
from vlmtools.core.sample import Sample
from vlmtools.families.vqa.metrics import ANLS, WITHHELD, Metric
from vlmtools.families.vqa.outputs import ANNOTATED_KEYS, RRC_KEYS, output_file
from vlmtools.sources.images import image_under
from vlmtools.sources.locations import LocalFiles
from vlmtools.sources.records import Record, read_document

PAGES = "mpdocvqa/images"


def to_sample(record: Record, data_root: Path, *, has_answers: bool) -> Sample:
    pages = tuple(image_under(data_root / PAGES, f"{page}.jpg") for page in record.texts("page_ids"))
    question = f"{record.filled_text('question')} {SHORT}"
    numbered = numbered_images(len(pages)) + question
    return Sample(
        id=str(record.identifier("questionId")),
        # InternVL counts tiles where it means pages, so a single page is numbered too once it is cut up.
        prompt=numbered if len(pages) > 1 else question,
        tiled_prompt=numbered,
        images=pages,
        answers=record.texts("answers") if has_answers else (),
        native={"question_id": record.identifier("questionId"), "annotation": record.fields.get("answers")},
        origin=record.origin,
    )


def mpdocvqa(split: str, metric: Metric, keys: Sequence[str]) -> Benchmark:
    questions = f"mpdocvqa/{split}.json"

    def load(data_root: Path) -> list[Sample]:
        records = read_document(data_root / questions).children("data")
        return [to_sample(record, data_root, has_answers=metric.mark is not None) for record in records]

    return Benchmark(
        name=f"vqa-mpdocvqa-{split}",
        version=1,
        source=LocalFiles((questions,), (PAGES,)),
        load=load,
        max_new_tokens=100,
        mark=metric.mark,
        mark_corrected=metric.mark_corrected,
        aggregate=metric.aggregate,
        tiling=Tiling(published_max_num=18, script_max_num=18, total_max_num=64),
        exports=[output_file(f"mpdocvqa_{split}", keys)],
    )


VAL = mpdocvqa("val", ANLS, ANNOTATED_KEYS)
TEST = mpdocvqa("test", WITHHELD, RRC_KEYS)
