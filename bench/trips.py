"""How often each loop of a kernel's lane IR runs, in one workgroup."""

import operator
import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from context import Failure

WORD = 1 << 32

# Words are held as signed numbers.
OPERATIONS: dict[str, Callable[..., int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": lambda a, b: a % WORD // (b % WORD),
    "div_signed": lambda a, b: int(a / b),
    "min": lambda a, b: min(a % WORD, b % WORD),
    "min_signed": min,
    "max": lambda a, b: max(a % WORD, b % WORD),
    "max_signed": max,
    "and": operator.and_,
    "or": operator.or_,
    "shl": operator.lshift,
    "shr": lambda a, b: a % WORD >> b,
    "shr_signed": operator.rshift,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "less": lambda a, b: a % WORD < b % WORD,
    "less_signed": operator.lt,
    "less_equal_signed": operator.le,
    "select": lambda truth, a, b: a if truth else b,
}


class Loop(NamedTuple):
    trips: int
    # Its count, if that is a constant. A compiler may then unroll it.
    constant: int | None = None
    # The numbers of the loops around it.
    around: tuple[int, ...] = ()


def trips(lane_ir: str, given: Mapping[str, int]) -> list[Loop]:
    """`given` has scalars and the workgroup's place, named as `argument scalar0` and `workgroup 1`.

    A loop has none in a branch that is not taken in the first iteration of the loops around it.
    """
    known: dict[str, int] = {}
    # For each open block, whether it runs, if that is known.
    taken: list[bool | None] = []
    # The numbers of the open loops, by how many blocks are open around them.
    open_loops: dict[int, int] = {}
    found: list[Loop] = []

    def value(name: str) -> int | None:
        return int(name, 0) if re.fullmatch(r"-?(0x[\da-f]+|\d+)", name) else known.get(name)

    for line in map(str.strip, lane_ir.splitlines()):
        if defined := re.fullmatch(r"(%\d+): (?:b32|bool) = ((\S+) (.*))", line):
            name, whole, operation, rest = defined.groups()
            operands = [value(it) for it in rest.split(", ")]
            if operation in ("workgroup", "argument"):
                known[name] = given.get(whole, 0)
            elif operation in OPERATIONS and None not in operands:
                known[name] = (OPERATIONS[operation](*operands) + WORD // 2) % WORD - WORD // 2
        elif loop := re.fullmatch(r"loop (%\d+) below (\S+) {", line):
            if (count := value(loop[2])) is None:
                raise Failure(f"the count of `{line}` follows from no scalars")
            constant = None if loop[2].startswith("%") else count
            count = 0 if False in taken else max(count, 0)
            found.append(Loop(count, constant, tuple(open_loops.values())))
            known[loop[1]], open_loops[len(taken)] = 0, len(found) - 1
            taken.append(True)
        elif line == "} else {":
            taken[-1] = None if taken[-1] is None else not taken[-1]
        elif line == "}":
            taken.pop()
            open_loops.pop(len(taken), None)
        elif line.endswith("{"):
            truth = value(line.split()[1]) if line.startswith("if ") else None
            taken.append(None if truth is None else bool(truth))
    return found
