"""Load a checkpoint's network and encoder, and refuse one that could not give true replies."""

from collections.abc import Mapping
from typing import Any

import transformers

from vlmtools.core.errors import ModelError, VlmError, one_line
from vlmtools.core.progress import say
from vlmtools.core.settings import Settings
from vlmtools.models.checkpoint import Checkpoint
from vlmtools.models.encoder import Encoder, ProcessorEncoder

COPY_PROCESSOR = (
    "Name a checkpoint that has the processor and tokenizer files, such as its base model, with --processor."
)


def load_network(checkpoint: Checkpoint, settings: Settings, placement: Mapping[str, Any]) -> tuple[Any, Encoder]:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        if checkpoint.architecture == "internvl_chat":
            from vlmtools.models.internvl.loader import load_internvl

            return load_internvl(checkpoint, settings, placement)
        return _load_pretrained(checkpoint, settings, placement)
    except VlmError:
        raise
    except Exception as failure:  # transformers has no one kind of error for a checkpoint that it cannot use
        raise _cannot_load(checkpoint, failure) from failure


def _load_pretrained(checkpoint: Checkpoint, settings: Settings, placement: Mapping[str, Any]) -> tuple[Any, Encoder]:
    source = {"trust_remote_code": settings.trust_remote_code, "local_files_only": True}
    _check_architecture(checkpoint, source)
    # The processor comes first, so that a wrong setting is refused before any weights load.
    encoder = ProcessorEncoder(_load_processor(checkpoint, source), settings)
    loaded: Any = transformers.AutoModelForImageTextToText.from_pretrained(
        checkpoint.folder,
        output_loading_info=True,
        # Its own error for these names no weight. `_check_weights` refuses them.
        ignore_mismatched_sizes=True,
        **placement,
        **source,
    )
    network, loading = loaded
    _check_weights(checkpoint, loading)
    return network, encoder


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
        processor = transformers.AutoProcessor.from_pretrained(checkpoint.processor, **source)
    except (OSError, ValueError, AttributeError) as failure:
        if "trust_remote_code" in str(failure):
            raise
        problem = f"{checkpoint.processor} has no processor that can be loaded."
        raise ModelError(problem, one_line(failure), COPY_PROCESSOR) from failure
    if not hasattr(processor, "image_processor"):
        raise ModelError(f"{checkpoint.processor} has no image processor.", COPY_PROCESSOR)
    # Without its files a tokenizer still loads, with an empty vocabulary, and drops every word.
    if not set(processor.tokenizer.encode("a", add_special_tokens=False)) - {processor.tokenizer.unk_token_id}:
        raise ModelError(f"{checkpoint.processor} has no tokenizer vocabulary.", COPY_PROCESSOR)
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
