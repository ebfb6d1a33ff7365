"""The metrics that several VQA sets share."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from vlmtools.core.benchmark import Mark
from vlmtools.scoring.aggregates import Mean
from vlmtools.scoring.short_answers import Rule, anls, exact_match, on_raw_reply, on_stated_answer, soft_accuracy


@dataclass(frozen=True)
class Metric:
    aggregate: Mean
    mark: Mark | None
    mark_corrected: Mark | None
    named_marks: Mapping[str, Mark] = field(default_factory=dict)

    @classmethod
    def of(cls, name: str, rule: Rule) -> "Metric":
        return cls(Mean(name), on_raw_reply(rule), on_stated_answer(rule))


SOFT = Metric.of("vqa_accuracy", soft_accuracy)
ANLS = Metric.of("anls", anls)
EXACT = Metric.of("accuracy", exact_match)
WITHHELD = Metric(Mean("none"), None, None)
