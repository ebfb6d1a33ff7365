from tests.support.scripted import ScriptedModel, evaluate
from vlmtools.families.general.pictures import COLOURS
from vlmtools.families.general.sanity import SANITY
from vlmtools.sources.images import decode

CENTRE = (192, 192)


def colour_at(image, point):
    return next((name for name, value in COLOURS.items() if image.convert("RGB").getpixel(point) == value), None)


def read_pixels(request):
    """Answers from the pictures alone, but cannot read."""
    first = request.images[0]
    if "What colour" in request.prompt:
        return f"{colour_at(first, CENTRE).title()}."
    if "How many" in request.prompt:
        count = sum(bool(colour_at(first, (x, y))) for x in (64, 192, 320) for y in (64, 192, 320))
        return ("one", "two", "three", "four", "five", "six")[count - 1]
    if "Which image" in request.prompt:
        return "Answer: A" if f" {colour_at(first, CENTRE)} " in request.prompt else "Image-2"
    return "I cannot tell."


def test_the_answers_are_what_the_pictures_show(tmp_path):
    model = ScriptedModel(read_pixels)
    (summary,), status = evaluate(model, "sanity", folder=tmp_path)
    assert (status, summary.total, summary.score, summary.metrics["unparsed"]) == (0, 24, 75, 6)
    assert [summary.metrics[f"kind/{kind}"] for kind in ("colour", "count", "compare", "text")] == [100, 100, 100, 0]
    assert {(request.max_tiles, request.max_new_tokens) for request in model.requests} == {(1, 16)}


def test_one_fixed_letter_earns_half_of_the_comparisons(tmp_path):
    (summary,), _ = evaluate(ScriptedModel(lambda request: "A"), "sanity", folder=tmp_path)
    assert (summary.score, summary.metrics["kind/compare"]) == (12.5, 50)


def test_the_samples_repeat_and_the_first_four_cover_every_kind(tmp_path):
    samples = SANITY.load(tmp_path)
    assert samples == SANITY.load(tmp_path)
    assert len({sample.groups["kind"] for sample in samples[:4]}) == 4


def test_each_word_is_drawn_inside_its_picture(tmp_path):
    for sample in SANITY.load(tmp_path)[2::4]:
        ink = decode(sample.images[0].read(), sample.id).convert("L").point(lambda shade: 255 - shade)
        left, _, right, _ = ink.getbbox()
        assert 0 < left < CENTRE[0] < right < ink.width
