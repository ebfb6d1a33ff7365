import json

import pytest

from tests.support.checkpoints import write_checkpoint
from vlmtools.core.errors import UsageError
from vlmtools.models.checkpoint import locate, model_name, open_checkpoint

REVISION = "0123456789" * 4


def cut_weights(folder):
    (folder / "model.safetensors").write_bytes((folder / "model.safetensors").read_bytes()[:-3])


def lose_a_shard(folder):
    (folder / "model.safetensors").rename(folder / "model-1.safetensors")
    index = {"weight_map": {"a": "model-1.safetensors", "b": "model-2.safetensors"}}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "config.json").unlink(), "has no config.json"),
        (lambda folder: (folder / "config.json").write_text("{"), "config.json: not valid JSON"),
        (lambda folder: (folder / "model.safetensors").unlink(), "holds no weights"),
        (lambda folder: (folder / "model.safetensors").write_text("version https://git-lfs"), "Git LFS"),
        (cut_weights, "model.safetensors is cut short"),
        (lose_a_shard, "model-2.safetensors is missing"),
    ],
)
def test_a_damaged_checkpoint_is_named(tmp_path, damage, message):
    damage(write_checkpoint(tmp_path))
    with pytest.raises(UsageError, match=message):
        open_checkpoint(tmp_path)


def test_a_training_folder_points_to_its_checkpoint(tmp_path):
    write_checkpoint(tmp_path / "checkpoint-40")
    with pytest.raises(UsageError, match=r"Did you mean .*checkpoint-40"):
        open_checkpoint(tmp_path)


def test_a_mistyped_folder_is_not_taken_for_a_hub_id(tmp_path, monkeypatch):
    monkeypatch.chdir(write_checkpoint(tmp_path / "run/step-4").parents[1])
    with pytest.raises(UsageError, match=r"no checkpoint at .*run/step-40\.\n"):
        locate("run/step-40")


def test_a_hub_id_is_found_in_the_cache_without_a_network(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(UsageError, match="The Hub did not give owner/model"):
        locate("owner/model")
    snapshot = write_checkpoint(tmp_path / "models--owner--model/snapshots" / REVISION)
    (tmp_path / "models--owner--model/refs").mkdir()
    (tmp_path / "models--owner--model/refs/main").write_text(REVISION)
    assert locate("owner/model") == snapshot


@pytest.mark.parametrize(
    ("typed", "given", "expected"),
    [
        ("OpenGVLab/InternVL3-1B", None, "OpenGVLab_InternVL3-1B"),
        ("/runs/my run/checkpoint-40/", None, "my run_checkpoint-40"),
        ("/ckpt", None, "ckpt"),
        (f"/hub/models--owner--model/snapshots/{REVISION}", None, "owner_model"),
        ("/ckpt", "../team/best", ".._team_best"),
    ],
)
def test_the_models_name(typed, given, expected):
    assert model_name(typed, given) == expected
