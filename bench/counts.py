"""What a launch executes in the emulator."""

from dataclasses import dataclass
from typing import Any

CLASSES = ["matrix", "conversion", "vector", "scalar", "cross_lane", "shared", "global", "wait"]


@dataclass(frozen=True)
class Counts:
    # By class. An instruction counts once for each subgroup that executes it.
    instructions: dict[str, int]
    # Of the vector instructions, PTX's `mov`s. `ptxas` removes most of them.
    moves: int
    global_bytes: int

    @staticmethod
    def of(report: Any, times: int = 1) -> "Counts":
        """From the emulator's report, or from a `per_workgroup` of `tilekiln stats`."""
        executed = {name: round(report["instructions"].get(name, 0) * times) for name in CLASSES}
        moved = report["global_read_bytes"] + report["global_written_bytes"]
        return Counts(executed, round(report["moves"] * times), round(moved * times))

    def without_moves(self) -> "Counts":
        vector = self.instructions["vector"] - self.moves
        return Counts(self.instructions | {"vector": vector}, 0, self.global_bytes)

    @property
    def matrix(self) -> int:
        return self.instructions["matrix"]

    @property
    def total(self) -> int:
        return sum(self.instructions.values())

    @property
    def non_matrix(self) -> int:
        return self.total - self.matrix
