"""An adapter answers as peft's own model does, or is refused. Its bare base is never scored."""

import shutil

import pytest

from tests.models.support import CHAT_ARCHITECTURES, PlainLoop, edit_json, edit_weights, facts, load, picture
from vlmtools.core.errors import ModelError
from vlmtools.core.reply import Request

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

TOKENS = 6
PAIRS = [(picture(60, 30, 1), "Why?"), (picture(30, 40, 2), "Which bar is <new> and tall?")]
REQUESTS = [Request(f"<image>{text}", [image], TOKENS) for image, text in PAIRS]
WEIGHTS = "adapter_model.safetensors"


def answers(plain):
    return [plain.answer(plain.encode(pair), TOKENS) for pair in PAIRS]


def replies(base, adapter, **more):
    return list(map(facts, load(base, adapter, **more).generate(REQUESTS)))


def train(base, adapter, *, method="LoraConfig", new_token=False, save_embeddings=False, strength=0.3, **config):
    """Save an adapter whose weights are noise. Returns the answers of peft's own model."""
    import peft
    import torch

    torch.manual_seed(0)
    plain = PlainLoop(base)
    if new_token:
        plain.processor.tokenizer.add_tokens(["<new>"])
        plain.processor.save_pretrained(adapter)
        plain.network.resize_token_embeddings(len(plain.processor.tokenizer), mean_resizing=False)
    config = getattr(peft, method)(**{"target_modules": ["q_proj", "v_proj"]} | config)
    plain.network = peft.get_peft_model(plain.network, config).eval()
    for weight in plain.network.parameters():
        if weight.requires_grad:
            weight.data += strength * torch.randn_like(weight)
    plain.network.save_pretrained(adapter, save_embedding_layers=save_embeddings)
    return answers(plain)


def rename_weights(adapter, *changes):
    def rename(weights):
        for old, new in changes:
            for key in list(weights):
                weights[key.replace(old, new)] = weights.pop(key)

    edit_weights(adapter / WEIGHTS, rename)


@pytest.mark.parametrize("architecture", CHAT_ARCHITECTURES)
def test_lora_answers_as_peft_does(tiny, tmp_path, architecture):
    import peft

    base = tiny(architecture)
    train(base, tmp_path, target_modules="all-linear", task_type="CAUSAL_LM")
    plain = PlainLoop(base)
    bare = answers(plain)
    plain.network = peft.PeftModel.from_pretrained(plain.network, tmp_path)

    assert replies(base, tmp_path) == answers(plain) != bare


@pytest.mark.parametrize(
    "training",
    [
        {"use_dora": True},
        {"method": "IA3Config", "feedforward_modules": []},
        {"modules_to_save": ["connector", "lm_head"]},
        {"new_token": True, "modules_to_save": ["embed_tokens", "lm_head"]},
        {"new_token": True, "save_embeddings": True},
        {"new_token": True, "save_embeddings": True, "target_modules": ["embed_tokens", "lm_head"]},
    ],
    ids=["dora", "ia3", "whole modules", "new token, trained", "new token, frozen", "new token, lora"],
)
def test_other_kinds_of_adapter_answer_as_they_did_in_training(tiny, tmp_path, training):
    expected = train(tiny("smolvlm"), tmp_path, **training)

    assert replies(tiny("smolvlm"), tmp_path, processor=tmp_path if "new_token" in training else None) == expected


@pytest.mark.parametrize("training", [{}, {"trainable_token_indices": [5, 6]}], ids=["frozen", "trained"])
def test_new_tokens_on_a_base_whose_head_is_tied(tiny_copy, tmp_path, training):
    base, adapter = tiny_copy("qwen2_5_vl"), tmp_path / "adapter"
    edit_json(base / "config.json", tie_word_embeddings=True)
    edit_weights(base / "model.safetensors", drop("lm_head"))
    expected = train(base, adapter, new_token=True, save_embeddings=True, **training)

    assert replies(base, adapter, processor=adapter) == expected


QWEN_BEFORE = [("model.model.language_model.", "model.model."), ("model.model.visual.", "model.visual.")]
LLAVA_BEFORE = [
    ("model.model.language_model.", "model.language_model.model."),
    ("model.model.vision_tower.", "model.vision_tower.vision_model."),
    ("model.model.multi_modal_projector.", "model.multi_modal_projector."),
    ("model.lm_head.", "model.language_model.lm_head."),
]


@pytest.mark.parametrize(
    ("architecture", "renamings", "now", "before"),
    [
        ("qwen2_5_vl", QWEN_BEFORE, {"target_modules": ["q_proj", "qkv"], "modules_to_save": ["merger"]}, {}),
        ("qwen2_5_vl", QWEN_BEFORE, {}, {"target_modules": r"model\.layers\..*\.[qv]_proj"}),
        (
            "qwen2_5_vl",
            QWEN_BEFORE,
            {"alpha_pattern": {"model.language_model.layers.0.self_attn.v_proj": 64}},
            {"alpha_pattern": {"model.layers.0.self_attn.v_proj": 64}},
        ),
        (
            "llava_onevision",
            LLAVA_BEFORE,
            {"modules_to_save": ["multi_modal_projector", "lm_head"]},
            {"modules_to_save": ["multi_modal_projector", "language_model.lm_head"]},
        ),
    ],
    ids=["whole modules", "regular expression", "alpha by name", "llava"],
)
def test_names_from_older_transformers_find_their_place(tiny, tmp_path, architecture, renamings, now, before):
    expected = train(tiny(architecture), tmp_path, **now)
    rename_weights(tmp_path, *renamings)
    edit_json(tmp_path / "adapter_config.json", **before)

    assert replies(tiny(architecture), tmp_path) == expected


def test_an_adapter_may_hold_its_bases_config(tiny, tmp_path):
    expected = train(tiny("smolvlm"), tmp_path)
    shutil.copy(tiny("smolvlm") / "config.json", tmp_path)

    assert replies(tiny("smolvlm"), tmp_path) == expected


def test_an_adapter_beside_its_base_is_applied_once_and_the_base_is_still_checked(tiny_copy):
    folder = tiny_copy("smolvlm")
    expected = train(folder, folder)
    assert replies(folder, folder) == expected

    edit_weights(folder / "model.safetensors", lambda weights: weights.pop("lm_head.weight"))
    with pytest.raises(ModelError, match="lacks 1 of the model's weights"):
        load(folder, folder)


@pytest.mark.parametrize("setting", ["load_in_8bit", "load_in_4bit"])
def test_an_adapter_acts_on_a_quantised_base(tiny, tmp_path, setting):
    train(tiny("smolvlm"), tmp_path)

    assert replies(tiny("smolvlm"), tmp_path, **{setting: True}) != replies(tiny("smolvlm"), None, **{setting: True})


def drop(part):
    return lambda weights: [weights.pop(key) for key in list(weights) if part in key]


def empty_all(weights):
    weights.update({key: weight.flatten()[:0].clone() for key, weight in weights.items()})


@pytest.mark.parametrize(
    ("training", "damage", "message"),
    [
        ({"strength": 0}, None, "changes nothing"),
        ({"strength": 0, "modules_to_save": ["lm_head"]}, None, "changes nothing"),
        ({"lora_alpha": 0}, None, "changes nothing"),
        ({}, drop("text_model.layers.1."), r"lacks 4 weights for its targets, such as .*text_model\.layers\.1"),
        ({}, drop("lora"), "weights for its targets"),
        ({}, empty_all, "size mismatch"),
        ({"modules_to_save": ["lm_head"]}, drop("lm_head"), r"lacks .*lm_head\.weight"),
        ({"new_token": True, "modules_to_save": ["embed_tokens"]}, None, "does not hold lm_head"),
    ],
)
def test_an_adapter_that_is_untrained_or_incomplete_is_refused(tiny, tmp_path, training, damage, message):
    train(tiny("smolvlm"), tmp_path, **training)
    if damage:
        edit_weights(tmp_path / WEIGHTS, damage)

    with pytest.raises(ModelError, match=message):
        load(tiny("smolvlm"), tmp_path)


def test_an_adapter_of_another_base_is_refused(tiny, tmp_path):
    train(tiny("smolvlm"), tmp_path)

    with pytest.raises(ModelError, match=r"(?s)have no place in .*--base"):
        load(tiny("qwen2_5_vl"), tmp_path)


def test_a_learnt_prompt_is_refused(tiny, tmp_path):
    import peft

    peft.PromptTuningConfig(num_virtual_tokens=2, task_type="CAUSAL_LM").save_pretrained(tmp_path)

    with pytest.raises(ModelError, match="learns a prompt"):
        load(tiny("smolvlm"), tmp_path)
