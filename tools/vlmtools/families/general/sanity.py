"""`sanity`: a few questions about pictures that we draw. It shows that a checkpoint loads, sees and answers."""

from collections.abc import Sequence
from pathlib import Path
from random import Random

from vlmtools.core.benchmark import Benchmark, Tiling
from vlmtools.core.prompts import LETTER, SHORT, numbered_images
from vlmtools.core.reply import Reply
from vlmtools.core.sample import Sample
from vlmtools.core.verdict import Verdict
from vlmtools.families.general import pictures
from vlmtools.scoring.aggregates import Mean
from vlmtools.scoring.reader import read_choice
from vlmtools.scoring.short_answers import on_stated_answer
from vlmtools.scoring.vqa_normalise import normalise
from vlmtools.sources.images import ImageInMemory
from vlmtools.sources.locations import BuiltIn

COLOURS = list(pictures.COLOURS)
SHAPES = list(pictures.SHAPE_SIDES)
WORDS = ("river", "piano", "tiger", "candle", "window", "pepper")
ROUNDS = 6


def colour(turn: int, random: Random) -> Sample:
    shape = SHAPES[turn % len(SHAPES)]
    picture = pictures.one_shape(shape, COLOURS[turn], radius=random.randint(90, 150))
    return to_sample("colour", turn, f"What colour is the {shape}? {SHORT}", COLOURS[turn], [picture])


def count(turn: int, random: Random) -> Sample:
    picture = pictures.circles(random.sample(pictures.CELLS, turn + 1), random.choice(COLOURS))
    return to_sample("count", turn, f"How many circles are there? {SHORT}", str(turn + 1), [picture])


def text(turn: int, random: Random) -> Sample:
    picture = pictures.word(WORDS[turn].upper())
    return to_sample("text", turn, f"What word is written in the image? {SHORT}", WORDS[turn], [picture])


def compare(turn: int, random: Random) -> Sample:
    shape, pair, wanted = random.choice(SHAPES), random.sample(COLOURS, 2), turn % 2
    prompt = f"{numbered_images(2)}Which image shows a {pair[wanted]} {shape}?\nA. Image-1\nB. Image-2\n{LETTER}"
    drawn = [pictures.one_shape(shape, each, radius=random.randint(90, 150)) for each in pair]
    return to_sample("compare", turn, prompt, "AB"[wanted], drawn)


def to_sample(kind: str, turn: int, prompt: str, answer: str, drawn: list[bytes]) -> Sample:
    name = f"{kind}-{turn + 1}"
    return Sample(
        id=name,
        prompt=prompt,
        images=tuple(ImageInMemory(f"{name}-{number}.png", content) for number, content in enumerate(drawn, start=1)),
        answers=(answer,),
        choices={"A": "Image-1", "B": "Image-2"} if len(drawn) == 2 else {},
        groups={"kind": kind},
    )


def load(data_root: Path) -> list[Sample]:
    # The kinds take turns, so that a small `--limit` meets each of them.
    kinds = (colour, count, text, compare)
    return [make(turn, Random(f"{make.__name__}:{turn}")) for turn in range(ROUNDS) for make in kinds]


def normalised_match(text: str, answers: Sequence[str]) -> Verdict:
    said = normalise(text)
    return Verdict(float(said in answers), said)


def mark(sample: Sample, reply: Reply) -> Verdict:
    """There is no reference to follow, so the careful reader gives the headline too."""
    if not sample.choices:
        return on_stated_answer(normalised_match)(sample, reply)
    letter = read_choice(reply, sample.choices)
    return Verdict(float(letter in sample.answers), letter)


SANITY = Benchmark(
    name="sanity",
    version=1,
    source=BuiltIn(),
    load=load,
    max_new_tokens=16,
    mark=mark,
    mark_corrected=mark,
    aggregate=Mean("accuracy"),
    tiling=Tiling(published_max_num=1, script_max_num=1, for_all_models=True),
)
