"""The second step: ask the model for the replies that are missing, and append each as it comes."""

from collections.abc import Callable
from contextlib import closing

from vlmtools.core.errors import ModelError
from vlmtools.core.progress import Progress, say
from vlmtools.core.reply import Model, Reply
from vlmtools.core.reply_log import Failure
from vlmtools.core.run import Run, locked
from vlmtools.core.sample import Prepared
from vlmtools.engine.asker import Asker
from vlmtools.engine.shards import Shard

# After this many in a row the fault is the model's or its machine's, not a sample's. Fewer, if nothing ever worked.
MAX_FAILURES_IN_A_ROW = 50
MAX_FAILURES_FROM_THE_START = 12


def missing_replies(run: Run, shard: Shard) -> tuple[dict[str, Prepared], int]:
    """This shard's unanswered requests by key, and the number of all its requests."""
    requests = {each.key: each for each in shard.take(run.prepared) if each.key}
    answers = run.reply_log().read()
    missing = [key for key in requests if not isinstance(answers.get(key), Reply)]
    # Earlier failures go last, so that they cannot keep the rest from being tried.
    return {key: requests[key] for key in sorted(missing, key=answers.__contains__)}, len(requests)


def infer(run: Run, load_model: Callable[[], Model], *, shard: Shard, batch_size: int, concurrency: int | None) -> None:
    log = run.reply_log()
    with locked(log.folder / f"{shard.index}-of-{shard.count}.lock"):
        missing, total = missing_replies(run, shard)
        if not missing:
            return
        label = run.provenance.dataset + (f" (shard {shard.index + 1}/{shard.count})" if shard.count > 1 else "")
        if total < (samples := sum(bool(each.key) for each in shard.take(run.prepared))):
            say(f"{label}: {samples} samples make {total} distinct requests")
        if len(missing) < total:
            say(f"{label}: {total - len(missing)} of {total} replies are already there")
        asker = Asker(load_model(), run.provenance.resolved, batch_size)
        progress = Progress(label, done=total - len(missing), total=total)
        failures_in_a_row, has_worked = 0, len(missing) < total
        with closing(asker.ask_at_once(missing, concurrency) if concurrency else asker.ask_in_turn(missing)) as stream:
            for answers in stream:
                log.append(answers)
                progress.advance(len(answers))
                failures = [answer for answer in answers.values() if isinstance(answer, Failure)]
                has_worked |= len(failures) < len(answers)
                failures_in_a_row = failures_in_a_row + len(answers) if len(failures) == len(answers) else 0
                # Failures come back sooner than replies, so give the first requests time to succeed.
                allowed = MAX_FAILURES_IN_A_ROW if has_worked else MAX_FAILURES_FROM_THE_START
                if failures_in_a_row >= max(allowed, (concurrency or 0) + 1):
                    raise ModelError(
                        f"{label}: the model failed on {failures_in_a_row} samples in a row.",
                        failures[-1].error,
                        "Finished replies are kept. Mend the cause, then run the same command.",
                    )
