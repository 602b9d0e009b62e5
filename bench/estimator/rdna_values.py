"""What RDNA4 instructions compute, as far as addresses and branches need it. Any other result is
unknown.
"""

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .lanes import (
    ALL,
    COMPARISONS,
    LANE,
    WORD,
    Mask,
    Registers,
    Unknown,
    Value,
    as_float,
    float_bits,
    signed,
    truncate,
    vector,
)
from .trace import Workgroup

ARGUMENTS_ADDRESS = 0xA5A5_0000  # Any value that tells loads of arguments from other scalar loads.


@dataclass(frozen=True)
class Operation:
    """An instruction, or one half of a dual-issue pair."""

    name: str
    operands: tuple[str, ...]
    modifiers: str

    @property
    def is_scalar(self) -> bool:
        return self.name.startswith("s_")

    @functools.cached_property
    def vector_registers(self) -> list[list[str]]:
        """For each operand."""
        names = [registers_of(operand.strip("-|")) for operand in self.operands]
        return [[name.split(".")[0] for name in group if re.match(r"v\d", name)] for group in names]

    @functools.cached_property
    def offsets(self) -> dict[str, int]:
        return {
            name: int(value, 0)
            for name, value in re.findall(r"(offset\d?):(-?\w+)", self.modifiers)
        }

    @functools.cached_property
    def results(self) -> list[str]:
        """Every register that an arithmetic operation writes."""
        if re.match("s_(bit)?cmp", self.name):
            return ["scc"]
        if self.name.startswith("v_cmpx"):
            return ["exec_lo"]
        results = registers_of(self.operands[0])
        if "saveexec" in self.name:
            results.append("exec_lo")
        if not self.is_scalar and ("_co_" in self.name or "div_scale" in self.name):
            results.append(self.operands[1])
        if self.is_scalar and not KEEPS_SCC.match(self.name):
            results.append("scc")
        return results


KEEPS_SCC = re.compile(
    r"s_(mov|cmov|cselect|mul|brev|cvt|pack|sext|bitset|bfm|ctz|clz|\w+_nc_u64|\w+_f(16|32))"
)
SETS_SCC_IF_NONZERO = re.compile(r"s_(and|or|xor|not|lsh[lr]_|ashr|bfe|abs)")


def registers_of(operand: str) -> list[str]:
    found = re.match(r"([sv])\[(\d+):(\d+)\]", operand)
    return (
        [f"{found[1]}{number}" for number in range(int(found[2]), int(found[3]) + 1)]
        if found
        else [operand]
    )


def to_lanes(bits: Value) -> Mask:
    return ALL if bits == WORD else np.asarray(bits >> LANE & 1, bool)


def to_bits(lanes: Value) -> int:
    return int((vector(lanes * 1) << LANE).sum())


@functools.cache
def literal(operand: str) -> int | None:
    if re.fullmatch(r"-?\d+\.\d+", operand):
        return int(float_bits(float(operand)))
    return int(operand, 0) & WORD if re.fullmatch(r"-?(0x[0-9a-f]+|\d+)", operand) else None


class State:
    """One wave's registers. While the execution mask is unknown, every lane is taken to be active."""

    def __init__(self, workgroup: Workgroup, warp: int) -> None:
        x, y, z = workgroup.position
        self.registers = Registers(
            {"v0": LANE + 32 * warp, "ttmp9": x, "ttmp7": y | z << 16, "null": 0, "off": 0}
        )
        self.lanes = ALL
        # Scalars that are spilled to the lanes of vector registers: by register and lane.
        self.spilled: dict[str, dict[int, Value | None]] = {}
        self.write("ttmp8", warp << 25)  # The wave's number in its workgroup.
        self.write("s0", ARGUMENTS_ADDRESS)
        self.write("exec_lo", to_bits(LANE + 32 * warp < workgroup.lanes))
        self.argument_words, self.buffer_words = workgroup.argument_words, workgroup.buffer_words

    def read(self, operand: str) -> Value:
        if (value := literal(operand)) is not None:
            return value
        if operand.endswith((".l", ".h")):
            return self.read(operand[:-2]) >> (16 if operand[-1] == "h" else 0) & 0xFFFF
        return self.registers.read(operand, self.lanes)

    def read_pair(self, operand: str) -> Value:
        if "[" not in operand:
            return signed(self.read(operand))
        low, high = map(self.read, registers_of(operand))
        return low + (high << 32)

    def try_read(self, operand: str) -> Value | None:
        try:
            return self.read(operand)
        except Unknown:
            return None

    def write(self, name: str, value: Value | None) -> None:
        if name.endswith((".l", ".h")):
            old, shift = self.try_read(name[:-2]), 16 if name[-1] == "h" else 0
            kept = 0 if old is None else old & 0xFFFF_0000 >> shift
            self.write(name[:-2], None if value is None else kept | (value & 0xFFFF) << shift)
        elif name[0] == "v" and name[1].isdigit():
            self.spilled.pop(name, None)
            self.registers.write(name, None if value is None else value & WORD, self.lanes)
        elif name != "null":
            bits = None if value is None else int(vector(value & WORD)[self.lanes.argmax()])
            self.registers.write(name, bits)
            if name == "exec_lo":
                self.lanes = ALL if bits is None else to_lanes(bits)

    def load_scalars(self, load: Operation) -> None:
        base, offset = (
            self.try_read(registers_of(load.operands[1])[0]),
            self.try_read(load.operands[2]),
        )
        buffer = self.try_read(registers_of(load.operands[1])[1])
        for word, name in enumerate(registers_of(load.operands[0])):
            if base == ARGUMENTS_ADDRESS and offset is not None:
                self.write(
                    name, self.argument_words.get(offset + load.offsets.get("offset", 0) + 4 * word)
                )
            else:
                self.write(name, self.buffer_words.get(buffer or 0))

    def execute(self, operations: tuple[Operation, ...]) -> None:
        """Both halves of a pair read before either writes."""
        if operations[0].name == "v_writelane_b32":
            self.spill(*operations[0].operands)
            return
        outcomes = [(operation.results, self.try_compute(operation)) for operation in operations]
        for names, values in outcomes:
            for index, name in enumerate(names):
                self.write(name, values[index] if index < len(values) else None)

    def spill(self, register: str, source: str, lane: str) -> None:
        others, number = self.spilled.get(register, {}), self.try_read(lane)
        self.write(register, None)
        if number is not None:
            self.spilled[register] = others | {number & 31: self.try_read(source)}

    def try_compute(self, operation: Operation) -> list[Value | None]:
        """Values in the order of `Operation.results`; those left out become unknown."""
        name = operation.name[2:].removeprefix("s_")
        try:
            if name in FUNCTIONS and not operation.modifiers:
                return self.apply(FUNCTIONS[name], operation)
            if name.startswith("cmp"):
                return [self.compare(operation)]
            return self.compute_other(name, operation.operands)
        except Unknown:
            return []

    def apply(self, function: Callable[..., Value], operation: Operation) -> list[Value | None]:
        restores = operation.name == "s_or_b32" and operation.operands[:2] == ("exec_lo", "exec_lo")
        if restores and self.try_read("exec_lo") is None:
            # The end of a branch on data: the saved mask holds its lanes.
            return [self.read(operation.operands[2])]
        result = function(*map(self.read, operation.operands[1:]))
        return (
            [result, int(result & WORD != 0)]
            if SETS_SCC_IF_NONZERO.match(operation.name)
            else [result]
        )

    def compare(self, operation: Operation) -> Value:
        relation, kind = operation.name.split("_")[2:4]
        function = COMPARISONS.get("ne" if relation == "lg" else relation)
        if function is None or kind not in ("i32", "u32", "i16", "u16"):
            raise Unknown
        bits = int(kind[1:])
        x, y = (self.read(operand) & (1 << bits) - 1 for operand in operation.operands[-2:])
        result = function(signed(x, bits), signed(y, bits)) if kind[0] == "i" else function(x, y)
        return int(result) if operation.is_scalar else to_bits(result) & self.read("exec_lo")

    def compute_other(self, name: str, operands: tuple[str, ...]) -> list[Value | None]:
        read = self.read
        match name:
            case "bitcmp0_b32" | "bitcmp1_b32":
                return [int(read(operands[0]) >> (read(operands[1]) & 31) & 1 == int(name[6]))]
            case "cselect_b32":
                return [read(operands[1] if read("scc") else operands[2])]
            case "cndmask_b32" | "cndmask_b16":
                condition = to_lanes(read((*operands, "vcc_lo")[3]))
                return [np.where(condition, read(operands[2]), read(operands[1]))]
            case "mov_b64" if "[" in operands[1]:
                return [self.try_read(source) for source in registers_of(operands[1])]
            case "mov_b64":
                return [read(operands[1]), -1 if operands[1][0] == "-" else 0]
            case "add_nc_u64":
                total = self.read_pair(operands[1]) + self.read_pair(operands[2])
                return [total, total >> 32]
            case "lshl_b64":
                shifted = self.read_pair(operands[1]) << (read(operands[2]) & 63)
                return [shifted, shifted >> 32]
            case "lshlrev_b64":
                shifted = self.read_pair(operands[2]) << (read(operands[1]) & 63)
                return [shifted, shifted >> 32]
            case "addk_co_i32":
                return [read(operands[0]) + signed(read(operands[1]), 16)]
            case "mulk_i32":
                return [read(operands[0]) * signed(read(operands[1]), 16)]
            case "and_saveexec_b32":
                saved, chosen = read("exec_lo"), self.try_read(operands[1])
                return (
                    [saved] if chosen is None else [saved, saved & chosen, int(saved & chosen != 0)]
                )
            case "sub_co_u32" | "subrev_co_u32" if len(operands) == 4:
                x, y = map(read, operands[2:] if name == "sub_co_u32" else operands[:1:-1])
                return [x - y, to_bits(x < y) & read("exec_lo")]
            case "mad_co_u64_u32":
                return [read(operands[2]) * read(operands[3]) + read(registers_of(operands[4])[0])]
            case "readlane_b32" if operands[1] in self.spilled:
                return [self.spilled[operands[1]].get(read(operands[2]) & 31)]
            case "readlane_b32":
                return [vector(read(operands[1]))[read(operands[2]) & 31]]
        raise Unknown


def bit_field(value: Value, start: Value, width: Value | None = None) -> Value:
    """The scalar form packs the width into `start`."""
    return value >> (start & 31) & (1 << (start >> 16 & 127 if width is None else width & 31)) - 1


def signed_bit_field(value: Value, start: Value, width: Value | None = None) -> Value:
    return signed(
        bit_field(value, start, width),
        np.maximum(1, start >> 16 & 127 if width is None else width & 31),
    )


def reverse_bits(value: Value) -> Value:
    return sum((value >> bit & 1) << 31 - bit for bit in range(32))


# Functions of their source operands, by name without `s_` or `v_`.
FUNCTIONS: dict[str, Callable[..., Value]] = {
    **dict.fromkeys(("mov_b32", "mov_b16", "readfirstlane_b32"), lambda a: a),
    **dict.fromkeys(("and_b32", "and_b16"), lambda a, b: a & b),
    **dict.fromkeys(("or_b32", "or_b16"), lambda a, b: a | b),
    **dict.fromkeys(("xor_b32", "xor_b16"), lambda a, b: a ^ b),
    **dict.fromkeys(("add_co_i32", "add_nc_u32", "add_nc_u16"), lambda a, b: a + b),
    **dict.fromkeys(("sub_co_i32", "sub_nc_u32", "sub_nc_u16"), lambda a, b: a - b),
    **dict.fromkeys(("mul_i32", "mul_lo_u32", "mul_lo_u16"), lambda a, b: a * b),
    **dict.fromkeys(("lshlrev_b32", "lshlrev_b16"), lambda a, b: b << (a & 31)),
    **dict.fromkeys(("lshrrev_b32", "lshrrev_b16"), lambda a, b: b >> (a & 31)),
    **dict.fromkeys(("brev_b32", "bfrev_b32"), reverse_bits),
    **dict.fromkeys(("rcp_f32", "rcp_iflag_f32"), lambda a: float_bits(1 / as_float(a))),
    **{
        f"lshl{shift}_add_u32": lambda a, b, shift=shift: (a << shift) + b for shift in (1, 2, 3, 4)
    },
    "movk_i32": lambda a: signed(a, 16),
    "not_b32": lambda a: ~a,
    "and_not1_b32": lambda a, b: a & ~b,
    "or_not1_b32": lambda a, b: a | ~b,
    "and_or_b32": lambda a, b, c: a & b | c,
    "or3_b32": lambda a, b, c: a | b | c,
    "xor3_b32": lambda a, b, c: a ^ b ^ c,
    "xad_u32": lambda a, b, c: (a ^ b) + c,
    "subrev_nc_u32": lambda a, b: b - a,
    "add3_u32": lambda a, b, c: a + b + c,
    "lshl_b32": lambda a, b: a << (b & 31),
    "lshr_b32": lambda a, b: a >> (b & 31),
    "ashr_i32": lambda a, b: signed(a) >> (b & 31),
    "ashrrev_i32": lambda a, b: signed(b) >> (a & 31),
    "lshl_add_u32": lambda a, b, c: (a << (b & 31)) + c,
    "add_lshl_u32": lambda a, b, c: a + b << (c & 31),
    "lshl_or_b32": lambda a, b, c: a << (b & 31) | c,
    "mul_hi_u32": lambda a, b: a * b >> 32,
    "mul_hi_i32": lambda a, b: signed(a) * signed(b) >> 32,
    "mul_u32_u24": lambda a, b: (a & 0xFF_FFFF) * (b & 0xFF_FFFF),
    "mad_u32_u24": lambda a, b, c: (a & 0xFF_FFFF) * (b & 0xFF_FFFF) + c,
    "mul_i32_i24": lambda a, b: signed(a, 24) * signed(b, 24),
    "mad_i32_i24": lambda a, b, c: signed(a, 24) * signed(b, 24) + c,
    "bfe_u32": bit_field,
    "bfe_i32": signed_bit_field,
    "ctz_i32_b32": lambda a: (a & -a).bit_length() - 1 if isinstance(a, int) else None,
    "mbcnt_lo_u32_b32": lambda a, b: sum((a & (1 << LANE) - 1) >> bit & 1 for bit in range(32)) + b,
    "abs_i32": lambda a: abs(signed(a)),
    "absdiff_i32": lambda a, b: abs(signed(a - b)),
    "max_i32": lambda a, b: np.maximum(signed(a), signed(b)),
    "min_i32": lambda a, b: np.minimum(signed(a), signed(b)),
    "max_u32": lambda a, b: np.maximum(a, b),
    "min_u32": lambda a, b: np.minimum(a, b),
    "minmax_i32": lambda a, b, c: np.maximum(np.minimum(signed(a), signed(b)), signed(c)),
    "cvt_f32_u32": lambda a: float_bits(vector(a)),
    "cvt_u32_f32": lambda a: truncate(a, 0, WORD),
    "mul_f32": lambda a, b: float_bits(as_float(a) * as_float(b)),
}
