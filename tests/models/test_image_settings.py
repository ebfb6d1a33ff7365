"""Tile and pixel settings reach the network, and `seen` says what it was given."""

import math

import pytest

from tests.models.support import CHAT_ARCHITECTURES, PlainLoop, edit_json, facts, load, picture
from tests.support.tiny import PATCH, TILE
from vlmtools.core.errors import UsageError
from vlmtools.core.reply import Request

WIDE, TALL = picture(192, 64, 1), picture(70, 100, 2)


def ask(model, image, max_tiles=None):
    return model.generate([Request("What?", [image], 6, max_tiles)])[0]


@pytest.mark.parametrize("architecture", CHAT_ARCHITECTURES)
def test_seen_matches_the_tensors_of_a_plain_loop(tiny, architecture):
    plain, samples = PlainLoop(tiny(architecture)), [[WIDE], [TALL], [WIDE, TALL], []]
    replies = load(tiny(architecture)).generate([Request("?", images, 1) for images in samples])

    assert [len(reply.seen) for reply in replies] == list(map(len, samples))
    for images, reply in zip(samples[:-1], replies, strict=False):
        inputs = plain.encode([*images, "?"])
        if "image_grid_thw" in inputs:
            grids = inputs["image_grid_thw"].tolist()
            assert reply.seen == [{"width": w * PATCH, "height": h * PATCH, "tiles": 1} for _, h, w in grids]
        else:
            assert sum(each["tiles"] for each in reply.seen) == math.prod(inputs["pixel_values"].shape[:-3])
            assert {(each["width"], each["height"]) for each in reply.seen} == {(TILE, TILE)}


@pytest.mark.parametrize(
    ("architecture", "views"),
    [("smolvlm", [1, 3, 9]), ("internvl", [1, 3, 13]), ("llava_onevision", [2, 3, 4])],
)
def test_samples_with_different_tile_limits_share_a_call(tiny, architecture, views):
    model = load(tiny(architecture))
    requests = [Request("What?", [WIDE], 6, limit) for limit in (1, 2, 12)]
    replies = model.generate(requests)

    assert [reply.seen[0]["tiles"] for reply in replies] == views
    assert replies == [load(tiny(architecture)).generate([request])[0] for request in requests]


def test_a_capped_llava_answers_as_one_saved_with_fewer_grids(tiny, tiny_copy):
    folder, grids = tiny_copy("llava_onevision"), [[TILE, TILE], [TILE, 2 * TILE], [2 * TILE, TILE]]
    edit_json(folder / "config.json", image_grid_pinpoints=grids)
    plain = PlainLoop(folder)
    plain.processor.image_processor.image_grid_pinpoints = grids

    assert facts(ask(load(tiny("llava_onevision")), WIDE, 2)) == plain.answer(plain.encode([WIDE, "What?"]), 6)


def test_internvl_may_have_more_tiles_than_it_was_saved_with(tiny):
    assert ask(load(tiny("internvl")), picture(600, 300), 18).seen[0]["tiles"] == 18 + 1


def test_gemma_pans_and_scans_within_both_its_own_limit_and_ours(tiny):
    model = load(tiny("gemma3"), processor_arg=("do_pan_and_scan=true", "pan_and_scan_min_crop_size=16"))

    assert [ask(model, picture(320, 32), limit).seen[0]["tiles"] for limit in (1, 2, 12, None)] == [1, 3, 5, 5]


@pytest.mark.parametrize(
    ("architecture", "assignment", "views"),
    [
        ("smolvlm", "do_image_splitting=False", 1),
        ("smolvlm", 'size={"longest_edge": 64}', 3),
        ("internvl", "crop_to_patches=false", 1),
        ("internvl", "max_patches=3", 4),
        ("llava_onevision", "image_grid_pinpoints=[[32, 64]]", 3),
    ],
)
def test_a_processor_arg_holds_with_or_without_a_wider_tile_limit(tiny, architecture, assignment, views):
    model = load(tiny(architecture), processor_arg=(assignment,))

    assert [ask(model, WIDE, limit).seen[0]["tiles"] for limit in (None, 12)] == [views, views]


@pytest.mark.parametrize("architecture", ["qwen2_5_vl", "qwen3_vl"])
@pytest.mark.parametrize(
    ("settings", "least", "most"),
    [({"max_pixels": 800}, 1, 800), ({"min_pixels": 40_000}, 40_000, 50_000)],
)
def test_pixel_bounds_reach_the_processor(tiny, architecture, settings, least, most):
    (seen,) = ask(load(tiny(architecture), **settings), WIDE).seen

    assert least <= seen["width"] * seen["height"] <= most


@pytest.mark.parametrize(
    ("architecture", "settings", "message"),
    [
        ("smolvlm", {"processor_arg": ("do_image_spliting=false",)}, 'Did you mean "do_image_splitting"'),
        ("smolvlm", {"processor_arg": ("zzz=1",)}, "It has: .*do_image_splitting"),
        ("smolvlm", {"processor_arg": ("do_image_splitting=no",)}, "cannot work with do_image_splitting=no"),
        ("smolvlm", {"processor_arg": ("size=big",), "max_num": 4}, "cannot work with size=big"),
        ("smolvlm", {"processor_arg": ('size={"edge": 64}',)}, "cannot work with size="),
        ("smolvlm", {"processor_arg": ("max_image_size=64",), "max_num": 1}, "cannot work with max_image_size=64"),
        ("internvl", {"processor_arg": ("max_patches=six",)}, "cannot work with max_patches=six"),
        ("internvl", {"processor_arg": ("max_patches=2.5",), "max_num": 1}, "cannot work with max_patches=2.5"),
        ("internvl", {"processor_arg": ("max_patches=-1",)}, "max_patches must be at least 1"),
        ("llava_onevision", {"processor_arg": ("image_grid_pinpoints=3",)}, "cannot work with image_grid"),
        ("gemma3", {"processor_arg": ("image_mean=[1, 2]",)}, "cannot work with image_mean"),
        ("smolvlm", {"max_pixels": 5000}, "no meaning for Idefics3ImageProcessor"),
        ("qwen2_5_vl", {"min_pixels": 9000, "max_pixels": 5000}, "--min-pixels 9000 is above --max-pixels 5000"),
        ("qwen2_5_vl", {"max_pixels": 5000, "processor_arg": ("max_pixels=9000",)}, "Give only one"),
    ],
)
def test_a_wrong_setting_is_refused_before_the_weights_load(tiny, request, architecture, settings, message):
    folder = tiny(architecture)
    request.getfixturevalue("weights_must_not_load")

    with pytest.raises(UsageError, match=message):
        load(folder, **settings)


def test_a_value_that_does_not_fit_the_network_is_refused_once(tiny):
    with pytest.raises(UsageError, match="cannot work with patch_size=7"):
        load(tiny("qwen2_5_vl"), processor_arg=("patch_size=7",))
