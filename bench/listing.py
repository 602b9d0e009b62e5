"""The instructions and loops of Intel's or AMD's assembly, and how often each instruction runs.

The loops of a driver's listing are those of the lane IR, in the same order, and that gives their
trips. Both sides of a branch are counted as taken.
"""

import math
import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from context import Failure
from estimator.loops import FlowGraph

LABEL = re.compile(r"(LABEL\d+|BB\d+|\.LBB\w+):")
INTEL_INSTRUCTION = re.compile(r"(\([^)]*\) )?(?!sync nop)[a-z]")
AMD_INSTRUCTION = re.compile(r"\t(?!s_code_end)[a-z]")
JUMP = re.compile(r"(?:while\(\d+\)\s+JIP:|s_branch|s_cbranch_\w+)\s+(\S+)")
MATRIX = re.compile(r"\bdpas\.|\bv_wmma_")
# A message to Intel's scratch memory. Our kernels reach no other surface.
SCRATCH = re.compile(r"send.*a0\.2<0>UD")

OPERATIONS: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.floordiv,
    "div_signed": lambda a, b: int(a / b),
    "min": min,
    "min_signed": min,
    "max": max,
    "max_signed": max,
    "and": operator.and_,
    "shl": operator.lshift,
    "shr": operator.rshift,
    "shr_signed": operator.rshift,
}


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

    def executed(self, trips: list[int]) -> Counts:
        """By one subgroup."""
        if len(trips) != len(self.loops):
            raise Failure(f"the assembly has {len(self.loops)} loops, and the lane IR {len(trips)}")
        total = Counts()
        for number in range(len(self.lines)):
            around = (it for it, body in zip(trips, self.loops, strict=True) if number in body)
            total += self.count({number}) * math.prod(around)
        return total


def trips(lane_ir: str, scalars: Mapping[str, int]) -> list[int]:
    """Of each loop in the first workgroup. `scalars` are by their names there, as `scalar0`."""
    definitions = dict(re.findall(r"(%\d+): b32 = (.*)", lane_ir))

    def value(name: str) -> int:
        if not name.startswith("%"):
            return int(name, 0)
        operation, _, rest = definitions.get(name, "a counter").partition(" ")
        if operation in ("workgroup", "argument"):
            return scalars.get(rest, 0)
        if operation not in OPERATIONS:
            raise Failure(f"a loop's count depends on `{operation} {rest}`")
        return OPERATIONS[operation](*map(value, rest.split(", ")))

    return [value(count) for count in re.findall(r"loop %\d+ below (\S+) ", lane_ir)]
