"""Answer requests in batches, with a network that has transformers' `generate`."""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch

from vlmtools.core.reply import Reply, Request
from vlmtools.core.settings import Settings
from vlmtools.models.checkpoint import Checkpoint
from vlmtools.models.decoding import Decoding
from vlmtools.models.encoder import Encoder, trial_request, unusable_processor_args
from vlmtools.models.loading import load_network
from vlmtools.models.placement import check_placement, choose_placement, input_device
from vlmtools.models.thinking import TAG_TOKENS, Allowance, TagReader


class TransformersModel:
    def __init__(self, network: Any, encoder: Encoder, decoding: Decoding | None = None) -> None:
        self._decoding = decoding or Decoding()
        self._tags = TagReader(encoder)
        self._network = network
        self._encoder = encoder
        stop = network.generation_config.eos_token_id
        stop = encoder.tokenizer.eos_token_id if stop is None else stop
        self._stop_ids = [stop] if isinstance(stop, int) else list(stop or ())
        self._grids = getattr(network.config, "image_grid_pinpoints", None)

    @classmethod
    def load(cls, checkpoint: Checkpoint, settings: Settings, *, dtype: str, on_gpu: bool) -> "TransformersModel":
        decoding = Decoding(settings.num_beams, settings.temperature, settings.thinking_budget)
        placement = choose_placement(settings, checkpoint.config, dtype=dtype, on_gpu=on_gpu)
        network, encoder = load_network(checkpoint, settings, placement)
        check_placement(network, settings, on_gpu=on_gpu)
        # Made before any trial, which may leave other image grids in the network's config.
        model = cls(network.eval(), encoder, decoding)
        # A trial needs only one token, so it neither thinks nor searches.
        trial = cls(network, encoder, Decoding(thinking_budget=0))
        if checkpoint.adapter:
            from vlmtools.models.adapters import apply_adapter

            apply_adapter(network, checkpoint.adapter, checkpoint.folder, lambda: trial.generate([trial_request(1)]))
        if settings.processor_arg:
            trial._check_processor_args(settings)
        return model

    def _check_processor_args(self, settings: Settings) -> None:
        """Only the network can tell that a well-formed value, such as another patch size, does not fit it."""
        try:
            self.generate([trial_request(settings.max_num)])
        except Exception as failure:
            raise unusable_processor_args(settings, type(self._network).__name__, failure) from failure

    def generate(self, requests: Sequence[Request]) -> list[Reply]:
        # One call of the processor and of the model takes one set of options.
        alike: dict[str, list[int]] = defaultdict(list)
        for index, request in enumerate(requests):
            self._encoder.check_image_count(request)
            kind = [self._encoder.options(request), request.max_new_tokens, bool(request.images)]
            alike[json.dumps(kind, sort_keys=True)].append(index)
        replies: dict[int, Reply] = {}
        for indices in alike.values():
            replies.update(zip(indices, self._generate_alike([requests[index] for index in indices]), strict=True))
        return [replies[index] for index in range(len(requests))]

    @torch.inference_mode()
    def _generate_alike(self, requests: Sequence[Request]) -> list[Reply]:
        options = self._encoder.options(requests[0])
        if self._grids:
            # LLaVA's models work out each image's grid again, from their own copy of the list.
            self._network.config.image_grid_pinpoints = options.get("image_grid_pinpoints", self._grids)
        inputs = self._encoder.encode(requests, options).to(input_device(self._network), dtype=self._network.dtype)
        allowances = [
            Allowance(self._tags, request.max_new_tokens, self._decoding.thinking_budget, self._tags.ends_open(prompt))
            for request, prompt in zip(requests, inputs["input_ids"][:, -TAG_TOKENS:].tolist(), strict=True)
        ]
        tokens = self._decoding.generate(
            self._network,
            inputs,
            [request.seed for request in requests],
            allowances,
            eos_token_id=self._stop_ids or None,
            pad_token_id=self._encoder.tokenizer.pad_token_id,
        )
        rows = zip(requests, allowances, tokens, inputs["attention_mask"].sum(dim=1).tolist(), strict=True)
        return [self._to_reply(*row) for row in rows]

    def _to_reply(self, request: Request, allowance: Allowance, tokens: list[int], prompt_tokens: int) -> Reply:
        end = next((index for index, token in enumerate(tokens) if token in self._stop_ids), None)
        said = tokens[:end]
        thinks = allowance.thinks(said)
        # Thinking that a stop token breaks off has no answer either.
        unfinished = end is None or (thinks and not self._tags.closes(said))
        return Reply(
            text=allowance.text(said),
            finish="length" if unfinished else "stop",
            seen=self._encoder.seen(request),
            prompt_tokens=prompt_tokens,
            new_tokens=len(tokens) if end is None else end + 1,
            thinks=thinks,
        )
