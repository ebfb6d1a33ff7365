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
from vlmtools.models.encoder import ProcessorEncoder

# Many checkpoints ship settings for sampling. A score needs the same reply every time.
GREEDY = {"do_sample": False, "num_beams": 1, "temperature": None, "top_p": None, "top_k": None}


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
            # The processor comes first, so that a wrong setting is refused before any weights load.
            processor = transformers.AutoProcessor.from_pretrained(checkpoint.folder, **source)
            if not hasattr(processor, "image_processor"):
                raise ModelError(
                    f"{checkpoint.folder} has no image processor.",
                    "If it is a vision-language model, copy the processor files from its base model.",
                )
            encoder = ProcessorEncoder(processor, settings)
            encoder.check_images_arrive()
            network, loading = transformers.AutoModelForImageTextToText.from_pretrained(
                checkpoint.folder,
                dtype=dtype,
                device_map="cuda" if on_gpu else "cpu",
                output_loading_info=True,
                **source,
            )
        except VlmError:
            raise
        except Exception as failure:  # transformers has no one kind of error for a checkpoint that it cannot use
            raise _cannot_load(checkpoint, failure) from failure
        if missing := sorted(loading["missing_keys"]):
            raise ModelError(
                f"{checkpoint.folder} lacks {len(missing)} of the model's weights, such as {missing[0]}.",
                "They would be random. Save the whole model, gathered from all ranks.",
            )
        return cls(network.eval(), encoder)

    def generate(self, requests: Sequence[Request]) -> list[Reply]:
        # One call of the processor and of the model takes one set of options.
        alike: dict[str, list[int]] = defaultdict(list)
        for index, request in enumerate(requests):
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
        if self._network.generation_config.repetition_penalty not in (None, 1.0):
            # The penalty counts padding as text. Padding with a token of the prompt makes that harmless.
            inputs["input_ids"] = torch.where(mask.bool(), ids, ids[:, -1:])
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
