"""Any image-text-to-text checkpoint that transformers can load."""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
import transformers

from vlmtools.core.errors import ModelError, VlmError, one_line
from vlmtools.core.progress import say
from vlmtools.core.reply import Reply, Request
from vlmtools.core.settings import Settings
from vlmtools.models.checkpoint import Checkpoint
from vlmtools.models.encoder import ProcessorEncoder, trial_request, unusable_processor_args

# Many checkpoints ship settings for sampling. A score needs the same reply every time, and one per request.
GREEDY = {
    "do_sample": False,
    "num_beams": 1,
    "num_return_sequences": 1,
    "return_dict_in_generate": False,
    **dict.fromkeys(["temperature", "top_p", "top_k", "max_time", "stop_strings", "prompt_lookup_num_tokens"]),
}
COPY_PROCESSOR = "Copy the processor and tokenizer files from its base model."


class TransformersModel:
    def __init__(self, network: Any, encoder: ProcessorEncoder) -> None:
        self._network = network
        self._encoder = encoder
        stop = network.generation_config.eos_token_id
        stop = encoder.tokenizer.eos_token_id if stop is None else stop
        self._stop_ids = [stop] if isinstance(stop, int) else list(stop or ())
        self._grids = getattr(network.config, "image_grid_pinpoints", None)

    @classmethod
    def load(cls, checkpoint: Checkpoint, settings: Settings, *, dtype: str, on_gpu: bool) -> "TransformersModel":
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        _check_device(dtype, on_gpu=on_gpu)
        source = {"trust_remote_code": settings.trust_remote_code, "local_files_only": True}
        try:
            _check_architecture(checkpoint, source)
            # The processor comes first, so that a wrong setting is refused before any weights load.
            encoder = ProcessorEncoder(_load_processor(checkpoint, source), settings)
            loaded: Any = transformers.AutoModelForImageTextToText.from_pretrained(
                checkpoint.folder,
                dtype=dtype,
                device_map="cuda" if on_gpu else "cpu",
                output_loading_info=True,
                # Its own error for these names no weight. `_check_weights` refuses them.
                ignore_mismatched_sizes=True,
                **source,
            )
        except VlmError:
            raise
        except Exception as failure:  # transformers has no one kind of error for a checkpoint that it cannot use
            raise _cannot_load(checkpoint, failure) from failure
        network, loading = loaded
        _check_weights(checkpoint, loading)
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
        inputs = self._encoder.encode(requests, options).to(self._network.device, dtype=self._network.dtype)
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
            text=self._encoder.tokenizer.decode(tokens[:end], skip_special_tokens=True).strip(),
            finish="length" if end is None else "stop",
            seen=self._encoder.seen(request),
            prompt_tokens=prompt_tokens,
            new_tokens=len(tokens) if end is None else end + 1,
        )


def _check_device(dtype: str, *, on_gpu: bool) -> None:
    if on_gpu and not torch.cuda.is_available():
        raise ModelError(
            f"there is a GPU, but torch {torch.__version__} cannot use it.",
            "Run `vlmdock doctor` to check the driver, or use the CPU with --gpus 0.",
        )
    if on_gpu:
        # TensorFloat-32 would quietly round float32 convolutions.
        torch.backends.cudnn.allow_tf32 = False
    elif dtype != "float32":
        say(f"warning: many CPUs only emulate {dtype}, several times slower than float32.")


def _check_architecture(checkpoint: Checkpoint, source: dict[str, Any]) -> None:
    if "auto_map" not in checkpoint.config and checkpoint.architecture not in transformers.CONFIG_MAPPING:
        raise ModelError(
            f'transformers {transformers.__version__} does not know the architecture "{checkpoint.architecture}".',
            f"Check model_type in {checkpoint.folder / 'config.json'}, or use a newer transformers.",
        )
    config = transformers.AutoConfig.from_pretrained(checkpoint.folder, **source)
    has_own_class = "AutoModelForImageTextToText" in checkpoint.config.get("auto_map", {})
    if type(config) not in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING and not has_own_class:
        raise ModelError(
            f"{checkpoint.folder} ({checkpoint.architecture}) is not an image-text-to-text model.",
            "Give a vision-language checkpoint that transformers' AutoModelForImageTextToText can load.",
        )


def _load_processor(checkpoint: Checkpoint, source: dict[str, Any]) -> Any:
    try:
        processor = transformers.AutoProcessor.from_pretrained(checkpoint.folder, **source)
    except (OSError, ValueError, AttributeError) as failure:
        if "trust_remote_code" in str(failure):
            raise
        problem = f"{checkpoint.folder} has no processor that can be loaded."
        raise ModelError(problem, one_line(failure), COPY_PROCESSOR) from failure
    if not hasattr(processor, "image_processor"):
        raise ModelError(f"{checkpoint.folder} has no image processor.", COPY_PROCESSOR)
    # Without its files a tokenizer still loads, with an empty vocabulary, and drops every word.
    if not set(processor.tokenizer.encode("a", add_special_tokens=False)) - {processor.tokenizer.unk_token_id}:
        raise ModelError(f"{checkpoint.folder} has no tokenizer vocabulary.", COPY_PROCESSOR)
    return processor


def _check_weights(checkpoint: Checkpoint, loading: dict[str, Any]) -> None:
    if misshapen := sorted(loading["mismatched_keys"]):
        name, found, expected = misshapen[0]
        raise ModelError(
            f"{checkpoint.folder} has the wrong shape for {len(misshapen)} of the model's weights.",
            f"{name} is {list(found)}, and config.json calls for {list(expected)}.",
            "Use the config.json that was saved with these weights.",
        )
    if missing := sorted(loading["missing_keys"]):
        raise ModelError(
            f"{checkpoint.folder} lacks {len(missing)} of the model's weights, such as {missing[0]}.",
            "They would be random. Save the whole model, gathered from all ranks.",
        )
    if unused := sorted(loading["unexpected_keys"]):
        say(
            f"warning: the model does not use {len(unused)} of the weights in {checkpoint.folder}, such as {unused[0]}."
        )


def _cannot_load(checkpoint: Checkpoint, failure: Exception) -> ModelError:
    if "trust_remote_code" in str(failure):
        return ModelError(
            f"{checkpoint.folder} needs to run Python code of its own.", "If you trust it, add --trust-remote-code."
        )
    return ModelError(
        f"transformers {transformers.__version__} cannot load {checkpoint.folder} ({checkpoint.architecture}).",
        one_line(failure),
        "Check that it is an image-text-to-text checkpoint, saved with its processor, and that it fits in memory.",
    )
