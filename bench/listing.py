"""The instructions and loops of Intel's or AMD's assembly, and how often each instruction runs.

The loops of a driver's listing are those of the lane IR, and that gives their trips.
Outside loops, both sides of a branch are counted as taken.
"""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from context import Failure
from estimator.loops import FlowGraph
from trips import Loop

T = TypeVar("T")

LABEL = re.compile(r"(LABEL\d+|BB\d+|\.LBB\w+):")
INTEL_INSTRUCTION = re.compile(r"(\([^)]*\) )?(?!sync nop)[a-z]")
AMD_INSTRUCTION = re.compile(r"\t(?!s_code_end)[a-z]")
JUMP = re.compile(r"(?:while\(\d+\)\s+JIP:|s_branch|s_cbranch_\w+)\s+(\S+)")
MATRIX = re.compile(r"\bdpas\.|\bv_wmma_")
# A message to Intel's scratch memory. Our kernels reach no other surface.
SCRATCH = re.compile(r"send.*a0\.2<0>UD")


@dataclass(frozen=True)
class Counts:
    instructions: float = 0
    matrix: float = 0

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(self.instructions + other.instructions, self.matrix + other.matrix)

    def __mul__(self, times: float) -> "Counts":
        return Counts(self.instructions * times, self.matrix * times)

    @property
    def others(self) -> float:
        return self.instructions - self.matrix


class Listing:
    """Intel's `sync nop` is left out: it only marks a wait."""

    def __init__(self, text: str) -> None:
        self.lines: list[str] = []
        labels = {}
        pattern = INTEL_INSTRUCTION if "{ align1" in text else AMD_INSTRUCTION
        for line in text.partition(".amdhsa_kernel")[0].splitlines():
            if label := LABEL.match(line):
                labels[label[1]] = len(self.lines)
            elif pattern.match(line):
                self.lines.append(line)
        successors = []
        for number, line in enumerate(self.lines):
            goes_on = not re.search("s_branch|s_endpgm", line) and number + 1 < len(self.lines)
            jump = JUMP.search(line)
            successors.append([number + 1] * goes_on + ([labels[jump[1]]] if jump else []))
        bodies: dict[int, set[int]] = {}
        for header, body in FlowGraph(successors).loops:
            bodies.setdefault(header, set()).update(body)
        self.loops = sorted(bodies.values(), key=lambda body: (min(body), -len(body)))

    def count(self, numbers: set[int]) -> Counts:
        return Counts(len(numbers), sum(bool(MATRIX.search(self.lines[n])) for n in numbers))

    @property
    def inner_loops(self) -> list[set[int]]:
        return [body for body in self.loops if not any(other < body for other in self.loops)]

    @property
    def spills_in_inner_loop(self) -> bool:
        return any(SCRATCH.search(self.lines[n]) for body in self.inner_loops for n in body)

    def executed(self, loops: list[Loop]) -> Counts:
        """By one subgroup. If it has fewer loops, the shortest constant ones were unrolled."""
        constants = sorted((it.constant, n) for n, it in enumerate(loops) if it.constant)
        unrolled = [number for _, number in constants[: max(len(loops) - len(self.loops), 0)]]
        kept = [number for number in range(len(loops)) if number not in unrolled]
        if len(kept) != len(self.loops):
            raise Failure(f"the assembly has {len(self.loops)} loops, and the lane IR {len(loops)}")
        # LLVM moves unlikely branches to the end, so order counts only among nests of one shape.
        numbers = by_shape(kept, lambda inner, outer: outer in loops[inner].around)
        bodies = by_shape(self.loops, lambda inner, outer: inner < outer)
        total = Counts()
        for line in range(len(self.lines)):
            pairs = zip(numbers, bodies, strict=True)
            total += self.count({line}) * math.prod(loops[n].trips for n, it in pairs if line in it)
        return total


def by_shape(loops: list[T], is_within: Callable[[T, T], bool]) -> list[T]:
    """Sorted by how many loops lie around each, and then within it."""

    def shape(own: T) -> tuple[int, int]:
        return sum(is_within(own, it) for it in loops), sum(is_within(it, own) for it in loops)

    return sorted(loops, key=shape)
