"""A checkpoint's own Python runs only when trusted, under whichever auto class it offers."""

import json
import sys

import pytest
from click.testing import CliRunner

from tests.models.support import edit_json, load, picture
from vlmtools.core.errors import ModelError
from vlmtools.core.reply import Request
from vlmtools.families.general.__main__ import main

OWN_CODE = """
from pathlib import Path

from transformers import Idefics3Config, Idefics3ForConditionalGeneration, Idefics3Model

Path({mark!r}).touch()


class OwnConfig(Idefics3Config):
    model_type = {model_type!r}


class Whole(Idefics3ForConditionalGeneration):
    config_class = OwnConfig


class NewTokensOnly(Whole):
    def generate(self, input_ids, logits_processor, **more):
        return super().generate(input_ids=input_ids, **more)[:, input_ids.shape[1] :]


class Headless(Idefics3Model):
    config_class = OwnConfig
"""
REQUESTS = [Request("What?", [picture(40, 40)], 4), Request("And what is this?", [picture(60, 30, 1)], 4)]


@pytest.fixture
def with_own_code(tiny_copy, tmp_path, monkeypatch):
    from transformers import dynamic_module_utils

    monkeypatch.setenv("HF_MODULES_CACHE", str(tmp_path / "modules"))
    monkeypatch.setattr(dynamic_module_utils, "HF_MODULES_CACHE", str(tmp_path / "modules"))
    monkeypatch.syspath_prepend(tmp_path / "modules")

    def build(auto_class, own_class="Whole"):
        # transformers remembers each model type for the life of the process.
        folder, model_type = tiny_copy("smolvlm"), f"own_{tmp_path.name}"
        (folder / "own.py").write_text(OWN_CODE.format(mark=str(tmp_path / "ran"), model_type=model_type))
        auto_map = {"AutoConfig": "own.OwnConfig", auto_class: f"own.{own_class}"}
        edit_json(folder / "config.json", model_type=model_type, auto_map=auto_map)
        return folder

    yield build
    for name in [name for name in sys.modules if name.startswith("transformers_modules")]:
        del sys.modules[name]


@pytest.mark.parametrize(
    "auto_class", ["AutoModelForImageTextToText", "AutoModelForVision2Seq", "AutoModelForCausalLM", "AutoModel"]
)
def test_remote_code_runs_only_when_trusted(tiny, with_own_code, tmp_path, auto_class):
    folder = with_own_code(auto_class)
    with pytest.raises(ModelError, match="add --trust-remote-code"):
        load(folder)
    assert not (tmp_path / "ran").exists()

    assert load(folder, trust_remote_code=True).generate(REQUESTS) == load(tiny("smolvlm")).generate(REQUESTS)
    assert (tmp_path / "ran").exists()


def test_a_known_config_does_not_let_untrusted_code_run(with_own_code, tmp_path):
    folder = with_own_code("AutoModelForVision2Seq")
    (folder / "config.json").write_text('{"model_type": "llama", "auto_map": {"AutoModelForVision2Seq": "own.Whole"}}')

    with pytest.raises(ModelError, match="add --trust-remote-code"):
        load(folder)
    assert not (tmp_path / "ran").exists()


def test_a_generate_of_its_own_may_leave_out_the_prompt_but_not_our_sampling(tiny, with_own_code):
    folder = with_own_code("AutoModel", "NewTokensOnly")

    assert load(folder, trust_remote_code=True).generate(REQUESTS) == load(tiny("smolvlm")).generate(REQUESTS)
    with pytest.raises(ModelError, match="Leave out --temperature"):
        load(folder, trust_remote_code=True, temperature=1.0).generate(REQUESTS)


def test_a_model_that_cannot_generate_is_refused(with_own_code):
    with pytest.raises(ModelError, match=r"has no generate\(\)"):
        load(with_own_code("AutoModel", "Headless"), trust_remote_code=True)


def test_a_whole_run_with_remote_code(with_own_code, tmp_path):
    arguments = ["run", str(with_own_code("AutoModelForCausalLM")), "sanity", "--limit", "2", "--json"]
    outcome = CliRunner().invoke(main, [*arguments, "--trust-remote-code", "--out-dir", str(tmp_path / "out")])

    assert outcome.exit_code == 0, outcome.output
    assert json.loads(outcome.stdout)[0]["scored"] == 2
