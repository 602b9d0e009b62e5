"""What Mesa's compilers make of our SPIR-V with no GPU, by way of scripts/mesa-stats."""

import json
import math
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import estimates
from context import REPOSITORY, Context, Failure, digest, output
from listing import Counts, Listing
from trips import trips

FRAME_SIZE = (1920, 1080)
NOTE = "Mesa's counts are of offline compiles, and say nothing of stalls."


@dataclass(frozen=True)
class Compiled:
    # Its row of scripts/mesa-stats.
    row: dict[str, Any]
    listing: Listing


def stats(
    context: Context, chip: str, target: str, kernels: list[str], *options: str | Path
) -> Any:
    folder = context.scratch / "modules" / digest(target, kernels)
    if not folder.exists():
        output(context.program, "build", *kernels, "--target", target, "--out", folder)
    script = [sys.executable, str(REPOSITORY / "scripts/mesa-stats"), "--json"]
    where = ["--chip", chip, "--target", target, "--program", str(context.program)]
    return json.loads(output(*script, folder, *where, *options))


def compiled(context: Context, chip: str, target: str, kernels: list[str]) -> dict[str, Compiled]:
    context.say(f"compiling {len(kernels)} kernels of {target} for {chip}")
    folder = context.scratch / "assembly"
    rows = stats(context, chip, target, kernels, "--assembly", folder)
    texts = [(folder / f"{row['kernel']}.{chip}.{target}.fast.s").read_text() for row in rows]
    return {row["kernel"]: Compiled(row, Listing(it)) for row, it in zip(rows, texts, strict=True)}


class Frame:
    """The launches of an NR frame at 1080p."""

    def __init__(self, context: Context, target: str) -> None:
        folder: Path = estimates.exported_frame(context, FRAME_SIZE, target)
        self.context, self.target = context, target
        self.replay = json.loads((folder / "replay.json").read_text())
        self.kernels: list[str] = [kernel["entry"] for kernel in self.replay["kernels"]]

    def emitted(self, kernel: str, stage: str) -> str:
        options = ["--target", self.target, "--stage", stage]
        return output(self.context.program, "emit", kernel, *options)

    def executed(self, listing_of: Callable[[str], Listing], lanes: int) -> dict[str, Counts]:
        """By all launches of each kernel, as if every workgroup were the middle one."""
        return {name: self.of_kernel(name, listing_of(name), lanes) for name in self.kernels}

    def of_kernel(self, name: str, listing: Listing, lanes: int) -> Counts:
        number, lane_ir, total = self.kernels.index(name), self.emitted(name, "lane"), Counts()
        subgroups = self.replay["kernels"][number]["workgroup_lanes"] // lanes
        declared = self.context.signatures[name]["scalars"]
        for launch in (it for it in self.replay["launches"] if it["kernel"] == number):
            given = {argument["name"]: argument.get("bits") for argument in launch["arguments"]}
            place = {f"workgroup {axis}": extent // 2 for axis, extent in enumerate(launch["grid"])}
            scalars = {
                f"argument scalar{i}": given[it["name"]]
                for i, it in enumerate(declared)
                if it["name"] in given
            }
            try:
                each = listing.executed(trips(lane_ir, place | scalars))
            except Failure as failure:
                raise Failure(f"{name} on {self.target}: {failure}") from failure
            total += each * (subgroups * math.prod(launch["grid"]))
        return total


def total(counts: Iterable[Counts]) -> Counts:
    return sum(counts, Counts())
