"""From marked samples to the figures of a result. A failure is never a score."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean

from vlmtools.core.benchmark import Benchmark
from vlmtools.core.summary import COUNTS, NOTABLE_GAP, Summary
from vlmtools.core.verdict import Outcome
from vlmtools.engine.marking import HEADLINE, Marking
from vlmtools.scoring.statistics import add_up, interval


def summarise(dataset: str, markings: Sequence[Marking], benchmark: Benchmark, *, allow_partial: bool) -> Summary:
    """The figures of one set or, given several, their mean."""
    counts = sum((marking.counts for marking in markings), Counter[str]())
    total = sum(marking.run.provenance.total for marking in markings)
    error = _what_is_left(counts)
    metrics: dict[str, float] = {name: counts[name] for name in COUNTS}
    notes = [] if len(markings) > 1 else [*markings[0].run.provenance.notes, *_first_failure(markings[0])]
    score = bounds = None
    aggregate = benchmark.aggregate
    has_figures = all(marking.replies for marking in markings) and (allow_partial or not error)
    for name in benchmark.added_metrics if has_figures else ():
        per_set = ([row["metrics"][name] for row in marking.rows if "metrics" in row] for marking in markings)
        metrics[name] = fmean(map(fmean, per_set))
        notes.append(f"{name} is {metrics[name]:.4g}")
    if benchmark.mark and has_figures:
        by_rule = {
            rule: [aggregate.figures(add_up(marking.clusters[rule])) for marking in markings]
            for rule in markings[0].clusters
        }
        if len(markings) == 1:
            metrics |= {name: value for name, value in by_rule[HEADLINE][0].items() if name != aggregate.metric}
        means = {rule: fmean(figures[aggregate.metric] for figures in sets) for rule, sets in by_rule.items()}
        score = means.pop(HEADLINE)
        bounds = interval(aggregate, [marking.clusters[HEADLINE] for marking in markings])
        metrics |= means
        notes += [
            f"the reference's rule misreads some replies: {rule} is {value:.1f}"
            for rule, value in means.items()
            if abs(value - score) > NOTABLE_GAP
        ]
    return Summary(
        dataset=dataset,
        model=markings[0].run.provenance.model,
        step=markings[0].run.provenance.checkpoint.get("step"),
        metric=aggregate.metric if benchmark.mark else None,
        score=score,
        interval=bounds,
        complete=counts["answered"] == total,
        total=total,
        scored=counts["answered"] if benchmark.mark else 0,
        metrics=metrics,
        error=error,
        notes=notes,
    )


def _what_is_left(counts: Counter[str]) -> str | None:
    left = [
        f"{counts[name]} {words}" for name, words in (("errors", "failed"), ("pending", "not asked")) if counts[name]
    ]
    return f"{', '.join(left)}. Rerun to do only those." if left else None


def _first_failure(marking: Marking) -> list[str]:
    failed = (row for row in marking.rows if row["outcome"] is Outcome.ERROR)
    return [f"first failure, on sample {row['id']}: {row['error']}"] if (row := next(failed, None)) else []
