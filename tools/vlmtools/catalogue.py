"""Every dataset name, as plain data. A benchmark's code is imported only when it is loaded."""

import difflib
import importlib
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from vlmtools.core.benchmark import Benchmark
from vlmtools.core.errors import UsageError


@dataclass(frozen=True)
class Entry:
    """One set of samples, with one score."""

    name: str
    family: str
    # "<module>:<constant>" within the family's package.
    target: str
    about: str
    # What InternVL's `--datasets` calls it.
    internvl_set: str | None = None

    def load(self) -> Benchmark:
        if not self.target:
            raise UsageError(f"{self.name} is a plug-in's benchmark.", "Name its file with --plugin.")
        module, constant = self.target.split(":")
        benchmark: Benchmark = getattr(importlib.import_module(f"{package_of(self.family)}.{module}"), constant)
        return benchmark


@dataclass(frozen=True)
class Route:
    """A name for several sets of one family."""

    name: str
    family: str
    members: tuple[str, ...]
    about: str
    # Papers report the mean of the members, so it gets a result of its own.
    has_mean: bool = False


def _vqa(name: str, target: str, internvl_set: str, about: str) -> Entry:
    return Entry(f"vqa-{name}", "vqa", target, about, internvl_set)


UPLOAD = "no public answers; writes the upload file"

SETS = (
    Entry("sanity", "general", "sanity:SANITY", "built in: drawn colours, counts, text and comparisons"),
    Entry("mantis", "multi-image", "mantis:MANTIS", "Mantis-Eval: reasoning over 2 to 5 images", "Mantis-Eval"),
    Entry("pope", "hallucination", "pope:POPE", "POPE on COCO: mean F1 of three categories", "pope"),
    _vqa("ai2d-test", "ai2d:TEST", "ai2diagram_test", "AI2D diagrams, options in the question"),
    _vqa("chartqa-test-human", "chartqa:HUMAN", "chartqa_test_human", "ChartQA's half that people wrote"),
    _vqa("chartqa-test-augmented", "chartqa:AUGMENTED", "chartqa_test_augmented", "ChartQA's generated, easier half"),
    _vqa("docvqa-val", "docvqa:VAL", "docvqa_val", "DocVQA; papers report the test split"),
    _vqa("docvqa-test", "docvqa:TEST", "docvqa_test", f"DocVQA: {UPLOAD}"),
    _vqa("gqa-testdev", "gqa:TESTDEV", "gqa_testdev_llava", "GQA from LLaVA's question file, as papers report it"),
    _vqa("gqa-testdev-qwen", "gqa:TESTDEV_QWEN", "gqa_testdev", "GQA from Qwen-VL's question file"),
    _vqa("infovqa-val", "infovqa:VAL", "infographicsvqa_val", "InfographicVQA; papers report the test split"),
    _vqa("infovqa-test", "infovqa:TEST", "infographicsvqa_test", f"InfographicVQA: {UPLOAD}"),
    _vqa("mpdocvqa-val", "mpdocvqa:VAL", "mpdocvqa_val", "MP-DocVQA: documents of several pages"),
    _vqa("mpdocvqa-test", "mpdocvqa:TEST", "mpdocvqa_test", f"MP-DocVQA: {UPLOAD}"),
    _vqa("ocrvqa-val", "ocrvqa:VAL", "ocrvqa_val", "OCR-VQA book covers, validation split"),
    _vqa("ocrvqa-test", "ocrvqa:TEST", "ocrvqa_test", "OCR-VQA book covers, test split"),
    _vqa("okvqa-val", "okvqa:VAL", "okvqa_val", "OK-VQA: questions that need outside knowledge"),
    _vqa("textvqa-val", "textvqa:VAL", "textvqa_val", "TextVQA from the image alone, as InternVL's papers report it"),
    _vqa("textvqa-val-ocr", "textvqa:VAL_OCR", "textvqa_val_ocr", "TextVQA with OCR tokens in the prompt, as in LLaVA"),
    _vqa("vizwiz-val", "vizwiz:VAL", "vizwiz_val", "VizWiz: photos by blind people, some unanswerable"),
    _vqa("vizwiz-test", "vizwiz:TEST", "vizwiz_test", f"VizWiz: {UPLOAD}"),
    _vqa("vqav2-val", "vqav2:VAL", "vqav2_val", "VQAv2; papers report test-dev"),
    _vqa("vqav2-testdev", "vqav2:TESTDEV", "vqav2_testdev", f"VQAv2: {UPLOAD}"),
)

ROUTES = (
    Route(
        "vqa",
        "vqa",
        ("vqa-okvqa-val", "vqa-textvqa-val", "vqa-vizwiz-val", "vqa-ai2d-test", "vqa-gqa-testdev"),
        "InternVL's default five: OK-VQA, TextVQA, VizWiz, AI2D and GQA",
    ),
    Route(
        "vqa-chartqa-test",
        "vqa",
        ("vqa-chartqa-test-human", "vqa-chartqa-test-augmented"),
        "both halves of ChartQA and their mean, which papers report",
        has_mean=True,
    ),
)

_EVERYTHING: tuple[Entry | Route, ...] = (*SETS, *ROUTES)
CATALOGUE = {each.name: each for each in sorted(_EVERYTHING, key=lambda each: each.name)}
CUSTOM = "custom"  # the family of plug-ins' benchmarks
FAMILIES = tuple(sorted({CUSTOM, *(entry.family for entry in SETS)}))


def package_of(family: str) -> str:
    return f"vlmtools.families.{family.replace('-', '_')}"


def find(name: str, custom: Collection[str] = ()) -> Entry | Route:
    """`custom` has the names of the plug-ins' benchmarks, whose entries cannot be loaded from here."""
    if name in CATALOGUE:
        return CATALOGUE[name]
    if "/" in name:
        raise UsageError(f'no dataset named "{name}".', "For a sweep, quote the pattern: 'run/checkpoint-*'")
    if name in custom:
        return Entry(name, CUSTOM, "", "from a plug-in")
    spellings = {known: known for known in (*CATALOGUE, *custom)}
    spellings |= {entry.internvl_set.lower(): entry.name for entry in SETS if entry.internvl_set}
    typed = name.lower()
    containing = sorted((known for known in CATALOGUE if len(typed) > 3 and typed in known), key=len)
    close = [spellings[match] for match in difflib.get_close_matches(typed, spellings, n=1)]
    guess = spellings.get(typed) or next(iter(containing + close), None)
    hint = f' Did you mean "{guess}"?' if guess else ""
    raise UsageError(f'no dataset named "{name}".{hint} See all: vlmdock list')


def split_names(typed: Iterable[str]) -> list[str]:
    return " ".join(typed).replace(",", " ").split()


def select(typed: Iterable[str], custom: Collection[str] = ()) -> list[Entry | Route]:
    """What some typed names stand for, each once and in order. A route with a mean follows its members."""
    chosen: dict[str, Entry | Route] = {}
    for name in split_names(typed):
        found = find(name, custom)
        if isinstance(found, Route):
            chosen |= {member: CATALOGUE[member] for member in found.members}
        if isinstance(found, Entry) or found.has_mean:
            chosen[name] = found
    if not chosen:
        raise UsageError("no dataset was named. See all: vlmdock list")
    return list(chosen.values())
