"""Find a checkpoint and check its files, without loading it or importing torch."""

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vlmtools.core.errors import DataError, UsageError
from vlmtools.sources.hub import HubError, hub_origin, snapshot
from vlmtools.sources.records import read_document

HUB_ID = re.compile(r"\w[\w.-]*/[\w.-]+")
# All that can change a reply. Optimiser states and logs cannot, and are often larger than the weights.
SETTING_FILES = ("*.json", "*.jinja", "*.model", "*.tiktoken", "*.py", "merges.txt", "vocab.txt")
TRAINER_LOGS = ("trainer_state.json", "*_results.json")
# In the order in which transformers looks for them.
WEIGHT_FILES = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
COPY_AGAIN = "If training or a download is still writing it, wait. Otherwise copy the checkpoint again."


@dataclass(frozen=True)
class Checkpoint:
    # Holds config.json and the whole model's weights. For an adapter, this is its base.
    folder: Path
    config: dict[str, Any]
    # Every file that can change a reply, those of the adapter and the processor included.
    files: tuple[Path, ...]
    # Holds the tokenizer, the image processor and the chat template.
    processor: Path
    adapter: Path | None = None

    @property
    def architecture(self) -> str:
        return str(self.config.get("model_type", "unknown"))


def locate(typed: str) -> Path:
    """The folder that `CKPT` stands for, downloaded first if it is a Hub id."""
    path = Path(typed).expanduser()
    if typed and path.is_dir():
        return path.resolve()
    if path.is_file():
        raise UsageError(f"{typed} is a file, and a checkpoint is a folder.", f"Try: {path.parent}")
    missing = f"no checkpoint at {path.absolute()}."
    # Beside other checkpoints, "run/step-40" is a mistyped folder and nothing for the Hub to hear about.
    if not HUB_ID.fullmatch(typed) or any(path.parent.glob("*/config.json")):
        raise UsageError(
            missing, "Give a folder that holds config.json and the weights, or a Hub id such as owner/model."
        )
    try:
        return download(typed)
    except HubError as failure:
        raise UsageError(
            f"{missing} The Hub did not give {typed} either.",
            str(failure),
            "Check the name. A private or gated model needs HF_TOKEN.",
        ) from failure


def download(repository: str) -> Path:
    # Subfolders hold other formats, such as ONNX. Many repositories hold the same weights as pickles too.
    def fetch(weights: str) -> Path:
        return snapshot(repository, "model", wanted=[*SETTING_FILES, weights], unwanted=["*/*"], is_usable=_is_whole)

    folder = fetch("*.safetensors")
    return folder if any(folder.glob("*.safetensors")) or _is_whole(folder) else fetch("pytorch_model*.bin")


def model_name(typed: str, given: str | None) -> str:
    """A folder name. By default it is the last two parts of the path as typed, so that a link keeps its own name."""
    if given is not None:
        if not given.strip(". "):
            raise UsageError(f'--name "{given}" cannot be the name of a folder.')
        return given.replace("/", "_")
    path = Path(os.path.normpath(Path(typed).expanduser().absolute()))
    origin = hub_origin(path)
    return "_".join(part for part in (Path(origin[0]) if origin else path).parts[-2:] if part != "/")


def open_checkpoint(folder: Path) -> Checkpoint:
    try:
        config = _read_config(folder)
        weights = _weight_files(folder)
    except DataError as failure:
        raise UsageError(failure.problem, COPY_AGAIN) from failure
    for file in weights:
        _check_weights(file)
    settings = {file for pattern in SETTING_FILES for file in folder.glob(pattern) if file.is_file()}
    logs = {file for pattern in TRAINER_LOGS for file in folder.glob(pattern)}
    return Checkpoint(folder, config, tuple(sorted((settings - logs).union(weights))), processor=folder)


def _is_whole(folder: Path) -> bool:
    try:
        open_checkpoint(folder)
    except UsageError:
        return False
    return True


def _read_config(folder: Path) -> dict[str, Any]:
    if (folder / "adapter_config.json").is_file():
        raise UsageError(f"{folder} holds an adapter, not a whole model.", "Merge it into its base model first.")
    if not (folder / "config.json").is_file():
        inner = sorted(folder.glob("*/config.json"))
        advice = f"Did you mean {inner[-1].parent}?" if inner else "Give the folder that save_pretrained() wrote."
        raise UsageError(f"{folder} has no config.json, so it is not a checkpoint.", advice)
    return dict(read_document(folder / "config.json").fields)


def _weight_files(folder: Path) -> list[Path]:
    first = next((folder / name for name in WEIGHT_FILES if (folder / name).is_file()), None)
    if first is None:
        raise UsageError(f"{folder} holds no weights: expected model.safetensors, or shards with an index.", COPY_AGAIN)
    if first.suffix != ".json":
        return [first]
    return [folder / name for name in sorted(set(read_document(first).value("weight_map").values()))]


def _check_weights(file: Path) -> None:
    if not file.is_file():
        raise UsageError(f"{file} is missing, although the checkpoint's index names it.", COPY_AGAIN)
    if file.suffix == ".safetensors" and _declared_size(file) != file.stat().st_size:
        raise UsageError(f"{file} is cut short or corrupt. A clone without Git LFS holds only pointers.", COPY_AGAIN)


def _declared_size(file: Path) -> int | None:
    """A safetensors file starts with the length of its JSON header, which says where each tensor ends."""
    with file.open("rb") as reader:
        header_bytes = int.from_bytes(reader.read(8), "little")
        if header_bytes > 100_000_000:  # the format's own limit
            return None
        try:
            tensors = json.loads(reader.read(header_bytes))
            ends = [tensor["data_offsets"][1] for name, tensor in tensors.items() if name != "__metadata__"]
        except (ValueError, LookupError, AttributeError, TypeError):
            return None
    return 8 + header_bytes + int(max(ends, default=0))
