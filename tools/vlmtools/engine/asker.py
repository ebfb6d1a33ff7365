"""Put requests to a model, and keep one sample's failure from costing the others their replies."""

import hashlib
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from multiprocessing.pool import ThreadPool
from typing import TYPE_CHECKING, Any

from vlmtools.core.errors import DataError, ModelError, one_line
from vlmtools.core.progress import say
from vlmtools.core.reply import Model, Reply, Request
from vlmtools.core.reply_log import Failure
from vlmtools.core.sample import ImageSource, Media, Prepared
from vlmtools.sources.images import decode, read_image

if TYPE_CHECKING:
    from PIL.Image import Image

Answers = dict[str, Reply | Failure]


@dataclass
class Asker:
    model: Model
    # The run's resolved settings.
    resolved: Mapping[str, Any]
    batch_size: int

    def ask_in_turn(self, missing: Mapping[str, Prepared]) -> Generator[Answers, None, None]:
        waiting = iter(missing.items())
        while batch := dict(islice(waiting, self.batch_size)):
            yield self._ask(batch)

    def ask_at_once(self, missing: Mapping[str, Prepared], concurrency: int) -> Generator[Answers, None, None]:
        """One request each, in order, so that a slow reply holds up no other."""
        # This pool's threads, unlike an executor's, do not keep an interrupted run waiting for a slow server.
        with ThreadPool(concurrency) as pool:
            yield from pool.imap_unordered(self._ask, ({key: prepared} for key, prepared in missing.items()))

    def _ask(self, batch: Mapping[str, Prepared]) -> Answers:
        answers: Answers = {}
        requests = {}
        for key, prepared in batch.items():
            try:
                images = list(map(_load_image, prepared.sample.images, prepared.media))
                requests[key] = Request(
                    prepared.sample.prompt,
                    images,
                    self.resolved["max_new_tokens"],
                    prepared.max_tiles,
                    prepared.seed,
                    self.resolved["convert_after_tiling"],
                )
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
