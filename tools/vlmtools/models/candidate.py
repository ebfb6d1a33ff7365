"""The model that is to be scored: what identifies it, and how to load it if any reply is missing."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import metadata
from typing import Any

from vlmtools.core.errors import ModelError, UsageError
from vlmtools.core.file_facts import FileFacts, hash_file, in_parallel, stamp
from vlmtools.core.files import digest
from vlmtools.core.gpus import Gpu, visible_gpus
from vlmtools.core.reply import Model
from vlmtools.core.settings import Settings
from vlmtools.models.checkpoint import Checkpoint, locate, open_checkpoint
from vlmtools.sources.hub import hub_origin

# Raise it whenever a change to the code under models/ could change a reply.
MODEL_CODE_VERSION = 1
INTERNVL_ARCHITECTURES = ("internvl", "internvl_chat")


@dataclass(frozen=True, kw_only=True)
class Candidate:
    # What `CKPT` came to: a folder, for a Hub id too.
    location: str
    # Covers all that can change a reply, apart from the request.
    key: str
    record: dict[str, Any]
    dtype: str
    gpus: dict[str, Gpu]
    is_internvl: bool
    load: Callable[[], Model]


def describe(typed: str, settings: Settings) -> Candidate:
    checkpoint = open_checkpoint(locate(typed))
    stamps = [stamp(file) for file in checkpoint.files]
    gpus = visible_gpus(os.environ)
    dtype = choose_dtype(settings.dtype, checkpoint.config, list(gpus.values()))
    content = hash_checkpoint(checkpoint, settings)
    origin = hub_origin(checkpoint.folder) or (None, None)

    def load() -> Model:
        from vlmtools.models.transformers_model import TransformersModel

        model = TransformersModel.load(checkpoint, settings, dtype=dtype, on_gpu=bool(gpus))
        # A trainer may overwrite `checkpoint-last` at any time, and its replies must not get the old key.
        if stamps != [stamp(file) for file in checkpoint.files]:
            raise ModelError(f"{checkpoint.folder} changed while it was being loaded.", "Run the same command again.")
        return model

    return Candidate(
        location=str(checkpoint.folder),
        key=digest(
            {
                "checkpoint": content,
                "dtype": dtype,
                "processor": [settings.processor_values, settings.min_pixels, settings.max_pixels],
                "system_prompt": settings.system_prompt,
                "code": [MODEL_CODE_VERSION, _transformers_version()],
            }
        ),
        record={
            "path": str(checkpoint.folder),
            "hash": content,
            "architecture": checkpoint.architecture,
            "hub_id": origin[0],
            "hub_revision": origin[1],
        },
        dtype=dtype,
        gpus=gpus,
        is_internvl=checkpoint.architecture in INTERNVL_ARCHITECTURES,
        load=load,
    )


def choose_dtype(asked: str, config: dict[str, Any], gpus: list[Gpu]) -> str:
    if asked != "auto":
        return asked
    # Most CPUs only emulate half precision, several times slower, and float32 gives the same replies on all of them.
    if not gpus:
        return "float32"
    trained_in_float16 = (config.get("dtype") or config.get("torch_dtype")) == "float16"
    return "bfloat16" if all(gpu.has_bfloat16 for gpu in gpus) and not trained_in_float16 else "float16"


def hash_checkpoint(checkpoint: Checkpoint, settings: Settings) -> str:
    with FileFacts(settings.cache_folder, str(checkpoint.folder)) as facts:
        hashes = in_parallel(
            lambda file: facts.known(file.name, file) or facts.learn(file.name, file, partial(hash_file, file)),
            checkpoint.files,
        )
        return digest(dict(zip((file.name for file in checkpoint.files), hashes, strict=True)))


def _transformers_version() -> str:
    try:
        return metadata.version("transformers")
    except metadata.PackageNotFoundError as failure:
        raise UsageError(
            "the local runner needs torch and transformers, which are not installed.",
            "Install vlmdock with its `local` extra (`make install` does), or use --runner docker.",
        ) from failure
