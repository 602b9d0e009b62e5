"""Times programs by their own clocks, and watches what they and the rest of the machine use.

A timed program prints its report right after its last run. So the runs are the last stretch of its
life before it prints, and that stretch gives their processor time and memory without the set-up's.
"""

import json
import os
import resource
import select
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from context import Failure
from table import grid

SAMPLE_SECONDS = 0.02
# The share of the processors that other programs may take before a row says so.
QUIET_SHARE = 0.1


@dataclass(frozen=True)
class Timing:
    # Of one run: by the clock, and summed over the program's threads.
    seconds: float
    processor_seconds: float
    # During the runs: the share of all processors that other programs took, and the peak memory.
    others_share: float
    resident_bytes: int
    report: Any


class Sample(NamedTuple):
    clock: float
    own_seconds: float
    machine_seconds: float
    resident_bytes: int


def sample(process: int) -> Sample:
    tick = 1 / os.sysconf("SC_CLK_TCK")
    own = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()
    user, nice, system, _, _, *interrupts_and_steal = map(int, machine_ticks())
    return Sample(
        time.monotonic(),
        (int(own[11]) + int(own[12])) * tick,
        (user + nice + system + sum(interrupts_and_steal)) * tick,
        int(own[21]) * os.sysconf("SC_PAGE_SIZE"),
    )


def cpu_seconds() -> float:
    """Of this process, and of its children that have ended."""
    used = map(resource.getrusage, [resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN])
    return sum(usage.ru_utime + usage.ru_stime for usage in used)


def machine_ticks() -> list[str]:
    return Path("/proc/stat").read_text().split()[1:9]


def timed(
    command: Sequence[str | Path],
    environment: Mapping[str, str] | None = None,
    read: Callable[[str], Any] = json.loads,
) -> Timing:
    """Runs a program. `read` turns what it prints into a report with `runs` and `median_seconds`."""
    words, variables = [str(word) for word in command], {**os.environ, **(environment or {})}
    with (
        tempfile.TemporaryFile("w+") as errors,
        subprocess.Popen(words, env=variables, stdout=subprocess.PIPE, stderr=errors) as process,
    ):
        assert process.stdout
        samples = [sample(process.pid)]
        while not select.select([process.stdout], [], [], SAMPLE_SECONDS)[0]:
            samples.append(sample(process.pid))
        samples.append(sample(process.pid))
        printed = process.stdout.read().decode()
        if process.wait() != 0:
            errors.seek(0)
            status = f"status {process.returncode} from {' '.join(words)}"
            raise Failure(f"{status}\n{errors.read()[-4000:]}")
    report, last = read(printed), samples[-1]
    seconds = report["median_seconds"]
    earlier = sum(it.clock <= last.clock - report["runs"] * seconds for it in samples[:-1])
    during = samples[max(earlier - 1, 0) :]
    elapsed = last.clock - during[0].clock
    own = (last.own_seconds - during[0].own_seconds) / elapsed
    machine = (last.machine_seconds - during[0].machine_seconds) / elapsed
    others = max(machine - own, 0) / (os.cpu_count() or 1)
    return Timing(seconds, own * seconds, others, max(it.resident_bytes for it in during), report)


def interleaved(rounds: int, sides: Mapping[str, Callable[[], Timing]]) -> dict[str, Timing]:
    """Times the sides in turn, and gives the fastest round of each."""
    turns = [{name: side() for name, side in sides.items()} for _ in range(rounds)]
    return {name: min((turn[name] for turn in turns), key=lambda it: it.seconds) for name in sides}


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1e3:.1f} ms"


def warning(timings: Iterable[Timing]) -> str:
    """What to add to a figure if other programs ran beside its timings."""
    share = max(timing.others_share for timing in timings)
    return f"; unreliable: other programs took {share:.0%} of the CPU" * (share > QUIET_SHARE)


def speed_up(ours: Timing, peer: Timing) -> str:
    times = f"{duration(ours.seconds)} against {duration(peer.seconds)}"
    by_processor = f"{peer.processor_seconds / ours.processor_seconds:.2f}× by CPU time"
    return f"{peer.seconds / ours.seconds:.2f}× ({times}; {by_processor}){warning([ours, peer])}"


def sides_table(timings: Mapping[str, Timing]) -> str:
    return grid(
        ["Side", "Wall time", "CPU time", "Other programs' share of the CPU"],
        (
            [name, duration(it.seconds), duration(it.processor_seconds), f"{it.others_share:.0%}"]
            for name, it in timings.items()
        ),
    )


def kernels_table(report: Any) -> str:
    """The kernels of a report of `tilekiln bench nr`."""
    return grid(
        ["Kernel", "Launches", "Time", "Share"],
        (
            [
                it["kernel"],
                it["launches"],
                duration(it["median_seconds"]),
                f"{it['median_seconds'] / report['median_seconds']:.0%}",
            ]
            for it in report["kernels"]
        ),
    )
