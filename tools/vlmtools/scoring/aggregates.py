"""Ways to turn verdicts into figures, in percent."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from statistics import fmean

from vlmtools.core.sample import Sample
from vlmtools.core.verdict import Verdict


@dataclass(frozen=True)
class Mean:
    """The mean score over questions, and over the questions of each group, as `<group>/<value>`."""

    metric: str

    def count(self, cluster: Iterable[tuple[Sample, Verdict]]) -> Mapping[str, float]:
        counts: dict[str, float] = defaultdict(float)
        for sample, verdict in cluster:
            for name in (self.metric, *(f"{group}/{value}" for group, value in sample.groups.items())):
                counts[f"{name}:points"] += verdict.score
                counts[f"{name}:questions"] += 1
        return counts

    def figures(self, counts: Mapping[str, float]) -> dict[str, float]:
        return {name: _percent(counts[f"{name}:points"], counts[f"{name}:questions"]) for name in _names_in_use(counts)}


@dataclass(frozen=True)
class MeanF1:
    """For yes-or-no questions: F1 within each value of a group, yes being positive, and the mean of those."""

    group: str
    metric: str = "f1"

    def count(self, cluster: Iterable[tuple[Sample, Verdict]]) -> Mapping[str, float]:
        counts: dict[str, float] = defaultdict(float)
        for sample, verdict in cluster:
            name, is_yes, said_yes = sample.groups[self.group], sample.answers[0] == "yes", verdict.extracted == "yes"
            counts[f"{name}:questions"] += 1
            counts[f"{name}:points"] += verdict.score
            counts[f"{name}:is_yes"] += is_yes
            counts[f"{name}:said_yes"] += said_yes
            counts[f"{name}:both_yes"] += is_yes and said_yes
        return counts

    def figures(self, counts: Mapping[str, float]) -> dict[str, float]:
        figures: dict[str, float] = {}
        names = _names_in_use(counts)
        for name in names:
            questions, points, is_yes, said_yes, both_yes = (
                counts[f"{name}:{part}"] for part in ("questions", "points", "is_yes", "said_yes", "both_yes")
            )
            figures |= {
                f"{name}/accuracy": _percent(points, questions),
                f"{name}/precision": _percent(both_yes, said_yes),
                f"{name}/recall": _percent(both_yes, is_yes),
                f"{name}/f1": _percent(2 * both_yes, is_yes + said_yes),
                f"{name}/yes_ratio": _percent(said_yes, questions),
            }
        return {self.metric: fmean(figures[f"{name}/f1"] for name in names), **figures}


def _names_in_use(counts: Mapping[str, float]) -> list[str]:
    # A resample can leave a group with no questions.
    return [key.removesuffix(":questions") for key, count in counts.items() if key.endswith(":questions") and count]


def _percent(part: float, whole: float) -> float:
    return 100 * part / whole if whole else 0.0
