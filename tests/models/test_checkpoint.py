import json

import pytest
from huggingface_hub.errors import IncompleteSnapshotError

from tests.support.checkpoints import write_checkpoint
from vlmtools.core.errors import UsageError
from vlmtools.models.checkpoint import locate, open_checkpoint
from vlmtools.models.naming import model_name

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
    (snapshot / "tokenizer_config.json").write_text("{}")
    assert locate("owner/model") == snapshot


def test_a_cached_copy_without_files_that_transformers_skips_works_offline(tmp_path, monkeypatch, capsys):
    def incomplete(*arguments, **options):
        raise IncompleteSnapshotError("lacks vocab.json", str(tmp_path))

    monkeypatch.setattr("huggingface_hub.snapshot_download", incomplete)
    with pytest.raises(UsageError, match="lacks vocab"):
        locate("owner/model")
    (write_checkpoint(tmp_path) / "tokenizer_config.json").write_text("{}")
    assert locate("owner/model") == tmp_path
    assert "lacks some of its files" in capsys.readouterr().err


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


def write_adapter(folder, base):
    (write_checkpoint(folder) / "model.safetensors").rename(folder / "adapter_model.safetensors")
    (folder / "config.json").unlink()
    (folder / "adapter_config.json").write_text(json.dumps({"base_model_name_or_path": base}))
    return folder


@pytest.mark.parametrize(("named", "flag"), [("{}/base", None), ("base", None), ("/train/gone", "{}/base")])
def test_an_adapters_base_is_found_or_named(tmp_path, named, flag):
    base = write_checkpoint(tmp_path / "base")
    adapter = write_adapter(tmp_path / "out/checkpoint-5", named.format(tmp_path))
    checkpoint = open_checkpoint(adapter, base=flag and flag.format(tmp_path))
    assert (checkpoint.folder, checkpoint.adapter, checkpoint.processor) == (base, adapter, base)
    assert {base / "model.safetensors", adapter / "adapter_model.safetensors"} <= set(checkpoint.files)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda adapter: None, r"names /train/gone, which cannot be found\.\n  Try: --base"),
        (lambda adapter: (adapter / "adapter_model.safetensors").unlink(), "holds no weights: expected adapter_model"),
        (write_checkpoint, "both a whole model and an adapter"),
    ],
)
def test_the_bare_base_is_never_scored_by_accident(tmp_path, change, message):
    change(write_adapter(tmp_path, "/train/gone"))
    with pytest.raises(UsageError, match=message):
        open_checkpoint(tmp_path)


def test_base_is_refused_for_a_whole_model(tmp_path):
    with pytest.raises(UsageError, match="--base is for adapters"):
        open_checkpoint(write_checkpoint(tmp_path), base=str(tmp_path))


def test_the_processor_is_the_named_one_else_the_adapters_own(tmp_path):
    adapter = write_adapter(tmp_path / "adapter", str(write_checkpoint(tmp_path / "base")))
    for folder in (adapter, write_checkpoint(tmp_path / "other")):
        (folder / "tokenizer_config.json").write_text("{}")
        (folder / "processor_config.json").write_text("{}")
    assert open_checkpoint(adapter).processor == adapter
    named = open_checkpoint(adapter, processor=str(tmp_path / "other"))
    assert tmp_path / "other/processor_config.json" in named.files
    assert tmp_path / "other/model.safetensors" not in named.files
    with pytest.raises(UsageError, match="has no tokenizer_config"):
        open_checkpoint(adapter, processor=str(tmp_path / "base"))
