"""Any image-text-to-text checkpoint that transformers can load."""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch

from vlmtools.core.reply import Reply, Request
from vlmtools.core.settings import Settings
from vlmtools.models.checkpoint import Checkpoint
from vlmtools.models.encoder import Encoder, trial_request, unusable_processor_args
from vlmtools.models.loading import load_network
from vlmtools.models.placement import check_placement, choose_placement, input_device

# Many checkpoints ship settings for sampling. A score needs the same reply every time, and one per request.
GREEDY = {
    "do_sample": False,
    "num_beams": 1,
    "num_return_sequences": 1,
    "return_dict_in_generate": False,
    **dict.fromkeys(["temperature", "top_p", "top_k", "max_time", "stop_strings", "prompt_lookup_num_tokens"]),
}


class TransformersModel:
    def __init__(self, network: Any, encoder: Encoder) -> None:
        self._network = network
        self._encoder = encoder
        stop = network.generation_config.eos_token_id
        stop = encoder.tokenizer.eos_token_id if stop is None else stop
        self._stop_ids = [stop] if isinstance(stop, int) else list(stop or ())
        self._grids = getattr(network.config, "image_grid_pinpoints", None)

    @classmethod
    def load(cls, checkpoint: Checkpoint, settings: Settings, *, dtype: str, on_gpu: bool) -> "TransformersModel":
        placement = choose_placement(settings, checkpoint.config, dtype=dtype, on_gpu=on_gpu)
        network, encoder = load_network(checkpoint, settings, placement)
        check_placement(network, settings, on_gpu=on_gpu)
        model = cls(network.eval(), encoder)
        if settings.processor_arg:
            model._check_processor_args(settings)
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
        ids, mask = inputs["input_ids"], inputs["attention_mask"]
        output = self._network.generate(
            **inputs,
            **GREEDY,
            max_new_tokens=requests[0].max_new_tokens,
            min_new_tokens=1,
            eos_token_id=self._stop_ids or None,
            pad_token_id=self._encoder.tokenizer.pad_token_id,
            use_cache=True,
        )
        start = 1 if self._network.config.is_encoder_decoder else ids.shape[1]
        rows = zip(requests, output[:, start:].tolist(), mask.sum(dim=1).tolist(), strict=True)
        return [self._to_reply(*row) for row in rows]

    def _to_reply(self, request: Request, tokens: list[int], prompt_tokens: int) -> Reply:
        end = next((index for index, token in enumerate(tokens) if token in self._stop_ids), None)
        return Reply(
            text=self._encoder.decode(tokens[:end]),
            finish="length" if end is None else "stop",
            seen=self._encoder.seen(request),
            prompt_tokens=prompt_tokens,
            new_tokens=len(tokens) if end is None else end + 1,
        )
