"""An evaluation, from what the user typed to the summaries."""

import json
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

from vlmdock.devices import choose_gpus
from vlmdock.gather import carry_out
from vlmdock.images.definitions import ImageNames
from vlmdock.inputs import find_checkpoint, find_data, with_usable_cache
from vlmdock.plan import Job, plan
from vlmdock.runners import Runner, choose_runner
from vlmtools import catalogue
from vlmtools.core.settings import Settings
from vlmtools.core.summary import Summary, exit_status
from vlmtools.models.checkpoint import HUB_ID, model_name


@dataclass(frozen=True)
class PlannedEvaluation:
    datasets: list[str]
    jobs: list[Job]
    runner: Runner
    # By dataset, why it has no job.
    missing: dict[str, str]

    def describe(self, *, as_json: bool) -> str:
        commands = [self.runner.command_line(job) for job in self.jobs]
        if not as_json:
            return "\n".join(commands)
        jobs = [asdict(job) | {"command": command} for job, command in zip(self.jobs, commands, strict=True)]
        return json.dumps(jobs, indent=2, default=str)

    def run(self) -> tuple[list[Summary], int]:
        gathered, status = carry_out(self.jobs, self.runner)
        by_name = {name: Summary(dataset=name, error=error) for name, error in self.missing.items()}
        by_name |= {summary.dataset: summary for summary in gathered}
        summaries = [by_name[name] for name in self.datasets]
        return summaries, max(status, exit_status(summaries))


def plan_evaluation(
    typed_checkpoint: str,
    names: Sequence[str],
    settings: Settings,
    *,
    runner: str | None,
    gpus: str | None,
    dry_run: bool,
) -> PlannedEvaluation:
    """The quick checks come first, then the downloads."""
    if dry_run:
        os.environ["HF_HUB_OFFLINE"] = "1"
    selection = catalogue.select(names)
    gpu_ids = choose_gpus(gpus, os.environ, check=not dry_run)
    settings = replace(with_usable_cache(settings, dry_run=dry_run), name=model_name(typed_checkpoint, settings.name))
    data, missing = find_data(selection, settings.data_root, dry_run=dry_run)
    runnable = [each for each in selection if each.name not in missing]
    # With no data there is no reason to download a model, but a mistyped folder is still worth telling.
    jobs = []
    if runnable or not HUB_ID.fullmatch(typed_checkpoint):
        checkpoint = find_checkpoint(typed_checkpoint, dry_run=dry_run)
        images = ImageNames.from_environment(os.environ)
        jobs = plan(runnable, checkpoint=checkpoint, data=data, settings=settings, gpus=gpu_ids, names=images)
    return PlannedEvaluation(
        [each.name for each in selection], jobs, choose_runner(runner if jobs else "local"), missing
    )
