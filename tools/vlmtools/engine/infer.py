"""The second step: ask the model for the replies that are missing, and append each as it comes."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from vlmtools.core.errors import DataError, ModelError, one_line
from vlmtools.core.progress import Progress, say
from vlmtools.core.reply import Model, Reply, Request
from vlmtools.core.reply_log import Failure
from vlmtools.core.run import Run, locked
from vlmtools.core.sample import ImageSource, Media, Prepared
from vlmtools.engine.shards import Shard
from vlmtools.sources.images import decode, read_image

if TYPE_CHECKING:
    from PIL.Image import Image

# After this many in a row the fault is the device's or the model's, not a sample's.
MAX_FAILURES_IN_A_ROW = 50

Answers = dict[str, Reply | Failure]


def missing_replies(run: Run, shard: Shard) -> tuple[dict[str, Prepared], int]:
    """This shard's unanswered requests by key, and the number of all its requests."""
    requests = {each.key: each for each in shard.take(run.prepared) if each.key}
    answers = run.reply_log().read()
    missing = [key for key in requests if not isinstance(answers.get(key), Reply)]
    # Earlier failures go last, so that they cannot keep the rest from being tried.
    return {key: requests[key] for key in sorted(missing, key=answers.__contains__)}, len(requests)


def infer(run: Run, load_model: Callable[[], Model], *, shard: Shard, batch_size: int) -> None:
    log = run.reply_log()
    with locked(log.folder / f"{shard.index}-of-{shard.count}.lock"):
        missing, total = missing_replies(run, shard)
        if not missing:
            return
        label = run.provenance.dataset + (f" (shard {shard.index + 1}/{shard.count})" if shard.count > 1 else "")
        if len(missing) < total:
            say(f"{label}: {total - len(missing)} of {total} replies are already there")
        asker = Asker(load_model(), run.provenance.resolved["max_new_tokens"], batch_size)
        progress = Progress(label, done=total - len(missing), total=total)
        keys, start, failures_in_a_row = list(missing), 0, 0
        while batch := keys[start : start + asker.batch_size]:
            answers = asker.ask({key: missing[key] for key in batch})
            log.append(answers)
            progress.advance(len(batch))
            start += len(batch)
            failures = [answer for answer in answers.values() if isinstance(answer, Failure)]
            failures_in_a_row = failures_in_a_row + len(batch) if len(failures) == len(batch) else 0
            if failures_in_a_row >= MAX_FAILURES_IN_A_ROW:
                raise ModelError(
                    f"{label}: the model failed on {failures_in_a_row} samples in a row.",
                    failures[-1].error,
                    "Finished replies are kept. Mend the cause, then run the same command.",
                )


@dataclass
class Asker:
    """Sends batches to a model, and keeps one sample's failure from costing the others their replies."""

    model: Model
    max_new_tokens: int
    batch_size: int

    def ask(self, batch: dict[str, Prepared]) -> Answers:
        answers: Answers = {}
        requests = {}
        for key, prepared in batch.items():
            try:
                images = list(map(_load_image, prepared.sample.images, prepared.media))
                requests[key] = Request(prepared.sample.prompt, images, self.max_new_tokens, prepared.max_tiles)
            except DataError as failure:
                answers[key] = Failure(str(failure))
        if requests:
            answers.update(zip(requests, self._generate(list(requests.values())), strict=True))
        return answers

    def _generate(self, requests: Sequence[Request]) -> Sequence[Reply | Failure]:
        try:
            replies = self.model.generate(requests)
        except ModelError:
            raise
        except Exception as failure:  # whatever a model raises is that sample's error, never its reply
            # Only the text is kept: the traceback holds on to the tensors that filled the memory.
            error = one_line(failure)
        else:
            if len(replies) != len(requests):
                raise ModelError(f"the model gave {len(replies)} replies to {len(requests)} requests.")
            return replies
        if len(requests) == 1:
            return [Failure(error)]
        half = len(requests) // 2
        if "memory" in error.lower() and half < self.batch_size:
            self.batch_size = half
            say(f"out of memory: going on with batches of {half}")
        return [*self._generate(requests[:half]), *self._generate(requests[half:])]


def _load_image(source: ImageSource, media: Media) -> "Image":
    content = read_image(source)
    if hashlib.sha256(content).hexdigest() != media.sha256:
        raise DataError(f"{source.name} changed during the run")
    return decode(content, source.name)
