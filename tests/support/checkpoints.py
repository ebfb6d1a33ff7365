"""Folders that pass for checkpoints until someone loads them."""

import json

import numpy
from safetensors.numpy import save_file


def write_checkpoint(folder, weight=1.0, **config):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps({"model_type": "idefics3", **config}))
    save_file({"weight": numpy.full(8, weight, dtype="float32")}, folder / "model.safetensors")
    return folder
