"""What `evaluate.sh` runs: InternVL's command line, variables and defaults."""

import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import click

from vlmdock.cli.evaluate import evaluation_options, show_evaluation
from vlmdock.internvl_outputs import place_outputs
from vlmtools import catalogue
from vlmtools.core.errors import UsageError
from vlmtools.core.gpus import visible_gpus
from vlmtools.core.progress import say
from vlmtools.core.settings import Settings

REFERENCE_GPU_COUNT = "8"


@click.command("evaluate-sh", hidden=True)
@click.argument("checkpoint", metavar="CKPT")
@click.argument("route", metavar="DATASET")
@click.option("--datasets", "internvl_sets", metavar="SETS", help="InternVL's own set names, in place of the route's.")
@click.option("--few-shot", type=int, default=0, help="Has no effect, as in InternVL.")
@click.option("--num-workers", type=int, expose_value=False, help="Has no effect.")
@evaluation_options
def evaluate_sh(
    checkpoint: str, route: str, internvl_sets: str | None, few_shot: int, as_json: bool, **options: Any
) -> None:
    """Score a checkpoint as InternVL's evaluate.sh does, and leave its output files in the same places."""
    catalogue.find(route)
    names = [_name_of(each) for each in internvl_sets.split(",") if each] if internvl_sets else [route]
    settings = _with_reference_tiling(Settings.take_from(options), names)
    if few_shot:
        say("warning: --few-shot changes no prompt, here as in InternVL.")
    if settings.dynamic and settings.num_beams > 1:
        say("warning: with --dynamic there is one beam, here as in InternVL.")
        settings = replace(settings, num_beams=1)
    # With --auto, InternVL takes all visible GPUs whatever GPUS says.
    if not settings.auto:
        options["gpus"] = options["gpus"] or _gpus_that_there_are(os.environ.get("GPUS"))
    summaries, status = show_evaluation(checkpoint, names, settings, as_json=as_json, **options)
    place_outputs(summaries, settings, checkpoint=checkpoint)
    sys.exit(status)


def _name_of(internvl_set: str) -> str:
    known = {entry.internvl_set: entry.name for entry in catalogue.SETS if entry.internvl_set}
    if internvl_set not in known:
        raise UsageError(f'--datasets: InternVL has no set named "{internvl_set}".', f"It has: {', '.join(known)}")
    return known[internvl_set]


def _with_reference_tiling(settings: Settings, names: Sequence[str]) -> Settings:
    tilings = [each.load().tiling for each in catalogue.select(names) if isinstance(each, catalogue.Entry)]
    if settings.dynamic:
        return replace(settings, max_num=settings.max_num or tilings[0].script_max_num)
    if settings.dynamic is None and not tilings[0].for_all_models:
        say(
            "warning: without --dynamic each image is squashed into one tile, which can cost many points."
            f" InternVL's published scores use --dynamic --max-num {tilings[0].published_max_num}."
        )
    return replace(settings, dynamic=False, max_num=None)


def _gpus_that_there_are(asked: str | None) -> str:
    """InternVL's scripts set GPUS=8 as a matter of course, so a count is a ceiling here."""
    count = asked or REFERENCE_GPU_COUNT
    if not count.isdecimal():
        return count
    visible = len(visible_gpus(os.environ))
    if asked and int(count) > visible:
        say(f"warning: GPUS={count}, but {visible or 'none'} can be seen. Using {'those' if visible else 'the CPU'}.")
    return str(min(int(count), visible))
