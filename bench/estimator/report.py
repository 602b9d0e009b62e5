"""Sums launches by kernel, as JSON or as a table."""

import math
from collections import Counter, defaultdict
from statistics import fmean

from .frame import Timed
from .gpus import Gpu
from .trace import SECTOR_BYTES
from .workload import Json

LEGEND = """\
µs: of all launches, with their gaps. regs, shared, spill: a lane's registers; bytes. res:
workgroups resident on a multiprocessor. grid: of the middle launch. fill: mean load over the
busiest multiprocessor's. tensor..dram: µs that each would take alone. w:: shares of warps' time
spent waiting. banks: shared cycles over those without conflicts. sect: sectors a load. ld, st:
used share of sectors. narrow: accesses under 4 bytes a workgroup. code: KiB run. guess: places
in the code with a guessed branch / an unknown address."""


def ratio(counts: Counter[str], part: str, whole: str) -> float:
    return counts[part] / max(counts[whole], 1)


def summarize_accesses(launches: list[Timed]) -> Json:
    findings = [timed.estimate.findings for timed in launches]
    counts = sum((found.counts for found in findings), Counter[str]())
    return {
        "bank_conflict_factor": ratio(counts, "shared_cycles", "least_shared_cycles"),
        "sectors_per_load": ratio(counts, "load_sectors", "load_requests"),
        "load_sector_use": ratio(counts, "load_bytes", "load_sectors") / SECTOR_BYTES,
        "store_sector_use": ratio(counts, "store_bytes", "store_sectors") / SECTOR_BYTES,
        "narrow_accesses": counts["narrow_accesses"] // len(launches),
        "guessed_branches": sorted(
            {address for found in findings for address in found.guessed_branches}
        ),
        "unknown_addresses": sorted(
            {address for found in findings for address in found.unknown_addresses}
        ),
    }


def summarize_kernel(launches: list[Timed]) -> Json:
    middle, estimates = launches[len(launches) // 2], [timed.estimate for timed in launches]
    pipes = {
        name: sum(estimate.pipes[name] for estimate in estimates) for name in middle.estimate.pipes
    }
    return {
        "name": middle.launch.entry,
        "launches": len(launches),
        "microseconds": sum(timed.microseconds for timed in launches),
        "registers": middle.estimate.registers,
        "shared_bytes": middle.estimate.shared_bytes,
        "spill_bytes": middle.estimate.spill_bytes,
        "warps": middle.launch.warps,
        "resident_workgroups": middle.estimate.resident_workgroups,
        "occupancy_limit": middle.estimate.occupancy_limit,
        "workgroups": math.prod(middle.launch.grid),
        "fill": fmean(estimate.fill for estimate in estimates),
        "pipe_microseconds": pipes | {"dram": sum(timed.dram_microseconds for timed in launches)},
        "waits": {
            name: fmean(estimate.waits[name] for estimate in estimates)
            for name in middle.estimate.waits
        },
        "l2_bytes": round(sum(estimate.l2_bytes for estimate in estimates)),
        "dram_bytes": sum(timed.dram_bytes for timed in launches),
        "code_bytes": max(estimate.code_bytes for estimate in estimates),
        **summarize_accesses(launches),
    }


def summarize(launches: list[Timed], transfer_bytes: int, gpu: Gpu) -> Json:
    by_kernel = defaultdict(list)
    for timed in launches:
        by_kernel[timed.launch.entry].append(timed)
    transfers_ms = transfer_bytes / gpu.host_bandwidth / 1e6
    return {
        "gpu": gpu.name,
        "total_ms": sum(timed.microseconds for timed in launches) / 1e3 + transfers_ms,
        "launch_gaps_ms": sum(timed.gap_microseconds for timed in launches) / 1e3,
        "host_transfers_ms": transfers_ms,
        "uneven_fill_ms": sum(
            timed.estimate.microseconds * (1 - timed.estimate.fill) for timed in launches
        )
        / 1e3,
        "launches": len(launches),
        "kernels": sorted(
            map(summarize_kernel, by_kernel.values()), key=lambda kernel: -kernel["microseconds"]
        ),
    }


def cells(kernel: Json) -> dict[str, str]:
    """By heading."""
    return {
        "kernel": kernel["name"],
        "n": str(kernel["launches"]),
        "µs": f"{kernel['microseconds']:.1f}",
        "regs": str(kernel["registers"]),
        "shared": str(kernel["shared_bytes"]),
        "spill": str(kernel["spill_bytes"]),
        "warps": str(kernel["warps"]),
        "res": str(kernel["resident_workgroups"]),
        "limit": kernel["occupancy_limit"],
        "grid": str(kernel["workgroups"]),
        "fill": f"{kernel['fill']:.2f}",
        **{name: f"{time:.0f}" for name, time in kernel["pipe_microseconds"].items()},
        "L2MB": f"{kernel['l2_bytes'] / 1e6:.0f}",
        **{f"w:{name[:3]}": f"{share:.2f}" for name, share in kernel["waits"].items()},
        "banks": f"{kernel['bank_conflict_factor']:.2f}",
        "sect": f"{kernel['sectors_per_load']:.1f}",
        "ld": f"{kernel['load_sector_use']:.2f}",
        "st": f"{kernel['store_sector_use']:.2f}",
        "narrow": str(kernel["narrow_accesses"]),
        "code": f"{kernel['code_bytes'] / 1024:.0f}",
        "guess": f"{len(kernel['guessed_branches'])}/{len(kernel['unknown_addresses'])}",
    }


def table(kernels: list[Json]) -> list[str]:
    rows = [list(cells(kernels[0])), *(list(cells(kernel).values()) for kernel in kernels)]
    name_width, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return [
        " ".join([name.ljust(name_width), *map(str.rjust, rest, widths)]) for name, *rest in rows
    ]


def guesses(kernels: list[Json]) -> list[str]:
    return [
        f"{kernel['name']}: {key.replace('_', ' ')} at {', '.join(map(hex, kernel[key][:8]))}"
        + (f" and {len(kernel[key]) - 8} more" if len(kernel[key]) > 8 else "")
        for kernel in kernels
        for key in ("guessed_branches", "unknown_addresses")
        if kernel[key]
    ]


def render(summary: Json) -> str:
    kernels = summary["kernels"]
    l2_bytes, dram_bytes = (
        sum(kernel[key] for kernel in kernels) for key in ("l2_bytes", "dram_bytes")
    )
    total = (
        f"ESTIMATE for {summary['gpu']}: {summary['total_ms']:.3f} ms "
        f"in {summary['launches']} launches, "
        f"of which gaps {summary['launch_gaps_ms']:.2f}, "
        f"uneven fill {summary['uneven_fill_ms']:.2f}, "
        f"host transfers {summary['host_transfers_ms']:.2f}; "
        f"L2 {l2_bytes / 1e9:.1f} GB, DRAM {dram_bytes / 1e6:.0f} MB"
    )
    return "\n".join([*table(kernels), "", LEGEND, "", *guesses(kernels), total])
