"""Fit an adapter that was trained under an older transformers to the names that modules have now."""

from collections.abc import Callable, Collection
from typing import Any

import torch
from transformers.conversion_mapping import get_model_conversion_mapping
from transformers.core_model_loading import WeightRenaming, rename_source_key

PEFT_PREFIX = "base_model.model."


def to_current_layout(network: Any, config: Any, weights: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """The weights under their present names. The module names in `config` are changed to match.

    peft renames LoRA's own weights, but neither whole saved modules nor the config.
    """
    renamings = [each for each in get_model_conversion_mapping(network) if isinstance(each, WeightRenaming)]
    modules = dict(network.named_modules())

    def rename(name: str) -> str:
        return rename_source_key(name, renamings, [])[0]

    def current_key(key: str) -> str:
        name = key.removeprefix(PEFT_PREFIX)
        return key if _has_place(name, modules) or name == key else PEFT_PREFIX + rename(name)

    renamed = {current_key(key): weight for key, weight in weights.items()}
    if renamed.keys() != weights.keys():
        _rename_in_config(config, rename, modules)
        if any(isinstance(getattr(config, name, None), str) for name in ("target_modules", "exclude_modules")):
            # A regular expression cannot be renamed, but the weights show what it matched.
            config.target_modules = {
                key.removeprefix(PEFT_PREFIX).partition(".lora_")[0] for key in renamed if ".lora_" in key
            }
            config.exclude_modules = None
    return renamed


def _has_place(name: str, modules: dict[str, Any]) -> bool:
    """Whether a weight lies in one of the network's innermost modules."""
    while name and name not in modules:
        name = name.rpartition(".")[0]
    return next(modules[name].children(), None) is None


def _rename_in_config(config: Any, rename: Callable[[str], str], modules: Collection[str]) -> None:
    def current(name: str) -> str:
        # peft matches the ends of names, and most of those have not changed.
        if any(f".{module}".endswith(f".{name}") for module in modules):
            return name
        return rename(f"{name}.weight").removesuffix(".weight")

    for field in ("target_modules", "exclude_modules", "modules_to_save", "rank_pattern", "alpha_pattern"):
        names = getattr(config, field, None)
        if isinstance(names, dict):
            setattr(config, field, {current(name): value for name, value in names.items()})
        elif isinstance(names, list | set):
            setattr(config, field, type(names)(map(current, names)))
