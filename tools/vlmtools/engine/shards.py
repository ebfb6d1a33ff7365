"""Share a run among model replicas. Each is a process that writes its own replies and waits for no other."""

import os
import subprocess
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from dataclasses import dataclass

from vlmtools.core.benchmark import first_image
from vlmtools.core.processes import child_process, describe_exit
from vlmtools.core.progress import say
from vlmtools.core.sample import Prepared


@dataclass(frozen=True)
class Shard:
    index: int = 0
    count: int = 1

    def take(self, prepared: Sequence[Prepared]) -> list[Prepared]:
        """This shard's samples. Those that share an image stay together, and each group goes to the emptiest shard."""
        groups: dict[str, list[Prepared]] = {}
        for each in prepared:
            groups.setdefault(first_image(each), []).append(each)
        loads, taken = [0] * self.count, []
        for group in groups.values():
            emptiest = loads.index(min(loads))
            loads[emptiest] += len(group)
            if emptiest == self.index:
                taken += group
        return taken


def run_shards(command: Sequence[str], *, count: int, gpu_ids: Sequence[str]) -> None:
    """Run `command --shard i` for each shard, and return when all have ended."""
    with ThreadPoolExecutor(count) as waiting, ExitStack() as stack:
        shards: list[subprocess.Popen[bytes]] = []
        for index in range(count):
            environment = {"OMP_NUM_THREADS": str(max(1, _cores() // count)), **os.environ}
            if gpu_ids:
                environment["CUDA_VISIBLE_DEVICES"] = gpu_ids[index % len(gpu_ids)]
            shards.append(stack.enter_context(child_process([*command, "--shard", str(index)], environment)))
        endings = {waiting.submit(shard.wait): index for index, shard in enumerate(shards)}
        for ending in as_completed(endings):
            # A shard that fails in an orderly way has said why.
            if ending.result() < 0:
                say(f"error: shard {endings[ending] + 1}/{count} {describe_exit(ending.result())}. The others go on.")


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
