"""A frame's time. It is taken to repeat, so the last cache starts with what the previous frame
left.
"""

import math
import os
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from . import EstimateError
from .gpus import Gpu
from .launch import Estimate, Job, estimate, make_job
from .workload import Launch, Workload

USABLE_CACHE_SHARE = 0.75


@dataclass(frozen=True)
class Timed:
    launch: Launch
    estimate: Estimate
    dram_bytes: int
    dram_microseconds: float
    gap_microseconds: float

    @property
    def microseconds(self) -> float:
        return max(self.estimate.microseconds, self.dram_microseconds) + self.gap_microseconds


def cold_buffers(workload: Workload, gpu: Gpu) -> list[set[int]]:
    """For each launch, the buffers that cross to or from DRAM: those unused while a cache's worth
    went by.
    """
    capacity, traffic = USABLE_CACHE_SHARE * gpu.last_cache, 0
    last_use: dict[int, float] = defaultdict(lambda: -math.inf)
    result = []
    for launch in workload.launches * 2:
        footprint = sum(workload.buffers[buffer].size_bytes for buffer in launch.buffers)
        traffic += footprint
        evicted = {buffer for buffer in launch.buffers if traffic - last_use[buffer] > capacity}
        tables = {buffer for buffer in launch.buffers if workload.buffers[buffer].is_table}
        result.append(evicted - tables - (launch.written if footprint < capacity else set()))
        last_use.update(dict.fromkeys(launch.buffers, traffic))
    return result[len(workload.launches) :]


def estimate_each(jobs: list[Job], gpu: Gpu) -> dict[Job, Estimate]:
    return {job: estimate(job, gpu) for job in dict.fromkeys(jobs)}


def estimate_all(jobs: list[Job], gpu: Gpu) -> dict[Job, Estimate]:
    """In parallel; one process takes all jobs of a file, so that it is assembled and parsed once."""
    by_file: dict[Path, list[Job]] = defaultdict(list)
    for job in dict.fromkeys(jobs):
        by_file[job.launch.file].append(job)
    groups = sorted(
        by_file.values(), key=lambda group: -len(group) * group[0].launch.file.stat().st_size
    )
    workers = min(len(groups), len(os.sched_getaffinity(0)))
    if workers == 1:
        return estimate_each(jobs, gpu)
    with ProcessPoolExecutor(workers) as pool:
        parts = pool.map(estimate_each, groups, [gpu] * len(groups))
        return {job: result for part in parts for job, result in part.items()}


def check(workload: Workload) -> None:
    if not workload.launches:
        raise EstimateError("there are no launches")
    for launch in workload.launches:
        if min(*launch.grid, launch.lanes) < 1:
            raise EstimateError(
                f"{launch.entry}: the grid {launch.grid} of {launch.lanes} lanes is empty"
            )
    if any(buffer.size_bytes >> 32 for buffer in workload.buffers.values()):
        raise EstimateError("buffers of 4 GiB or more are not modelled")


def estimate_frame(workload: Workload, gpu: Gpu, is_graph: bool) -> list[Timed]:
    check(workload)
    colds = cold_buffers(workload, gpu)
    jobs = [
        make_job(launch, workload.buffers, cold)
        for launch, cold in zip(workload.launches, colds, strict=True)
    ]
    estimates, gap = estimate_all(jobs, gpu), gpu.graph_launch_gap if is_graph else gpu.launch_gap
    result = []
    for job, cold in zip(jobs, colds, strict=True):
        dram_bytes = sum(workload.buffers[buffer].size_bytes for buffer in cold)
        result.append(
            Timed(
                job.launch, estimates[job], dram_bytes, dram_bytes / gpu.dram_bandwidth / 1e3, gap
            )
        )
    return result
