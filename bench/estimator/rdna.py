"""Walks RDNA4 machine code for one wave, which waits on its counters and on the vector registers
that it reads.
"""

import functools
import re
from dataclasses import dataclass

from . import EstimateError
from .lanes import Unknown, Vector, signed, vector
from .loops import FlowGraph
from .rdna_values import Operation, State, registers_of
from .trace import MAX_STEPS, Findings, Kind, Pipe, Step, Workgroup, result_of

NARROW = (
    r"(_(num|nc|co|ci|rtz|mix|mixlo|mixhi|iflag|[biuf](4|8|16|24|32)|fp8|bf8|bf16|ubyte\d))*(_dpp)?"
)
VECTOR_VERBS = (
    "mov|cndmask|and|or|xor|xnor|not|and_or|or3|xor3|xad|bf[eim]|bfrev|alignbit|alignbyte|perm|"
    "pack|add|add3|sub|subrev|add_lshl|lshl_add|lshl_or|lshlrev|lshrrev|ashrrev|mul|mul_lo|mad|"
    "fma|fmac|fmaak|fmamk|ldexp|dot2|cvt|cvt_pk|floor|ceil|trunc|rndne|fract|frexp_(mant|exp)|"
    "(min|max|minimum|maximum){1,2}3?|med3|bcnt|clz|ctz|mbcnt_lo|div_(scale|fmas|fixup)|"
    "cmpx?_[a-z]+|readfirstlane|readlane|writelane|permlanex?16(_var)?"
)
SCALAR_VERBS = (
    "mov|movk|cmov|cselect|(and|or|xor|nand|nor|xnor)(_not[01])?(_saveexec)?|not|add|addk|sub|mul|"
    "mulk|mul_hi|fmac|fmaak|fmamk|abs|absdiff|min|max|minimum|maximum|lshl|lshr|ashr|"
    "lshl[1-4]_add|bfe|bfm|brev|bcnt[01]|ctz|clz|sext|pack_[lh]{2}|bitset[01]|bitcmp[01]|"
    "cmp_[a-z]+|cvt|trunc|floor|ceil|rndne"
)
# Every known arithmetic instruction: its pipe, the cycles for which it holds it, and its latency.
# The first match counts. A matrix instruction holds the vector unit: 8 cycles make AMD's rate for
# bytes, and 16 that for f16.
COSTS = (
    (r"v_wmma_f32_16x16x16_[fb][pf]8_[fb][pf]8", (Pipe.ALU, 8, 16)),
    (r"v_wmma_i32_16x16x16_iu8", (Pipe.ALU, 8, 16)),
    (r"v_wmma_(f32|f16|bf16)_16x16x16_b?f16", (Pipe.ALU, 16, 24)),
    (rf"v_(s_)?(exp|log|rcp|rsq|sqrt|sin|cos){NARROW}", (Pipe.SPECIAL, 4, 10)),
    (r"v_(mul_lo_u32|mul_hi_[iu]32|mad_co_[iu]64_[iu]32)", (Pipe.ALU, 4, 8)),
    (r"v_(lsh[lr]rev_b|ashrrev_i|cmpx?_[a-z]+_[iu])64", (Pipe.ALU, 2, 6)),
    (rf"v_(pk_)?({VECTOR_VERBS}){NARROW}", (Pipe.ALU, 1, 5)),
    (rf"s_({SCALAR_VERBS}){NARROW}(_[biu]64)?", (Pipe.UNIFORM, 1, 2)),
)
SHARED_ACCESS = re.compile(r"ds_(load|store)(_2addr)?(_stride64)?_[biu](\d+)(_d16|_d16_hi)?")
GLOBAL_ACCESS = re.compile(
    r"(buffer|global|scratch)_(load|store|atomic_[a-z]+)(?:_d16|_d16_hi|_tr)?_[biuf](\d+)"
)
NOT_ISSUED = {"s_delay_alu", "s_wait_alu", "s_clause", "s_nop", "s_sendmsg", "s_barrier_signal"}
# They change only how later instructions round or are scheduled, and issue as scalar ones do.
SETS_MODE = {"s_setreg_b32", "s_setreg_imm32_b32", "s_round_mode", "s_denorm_mode", "s_setprio"}
BRANCH_TESTS = {
    "s_cbranch_scc0": ("scc", False),
    "s_cbranch_scc1": ("scc", True),
    "s_cbranch_vccz": ("vcc_lo", False),
    "s_cbranch_vccnz": ("vcc_lo", True),
    "s_cbranch_execz": ("exec_lo", False),
    "s_cbranch_execnz": ("exec_lo", True),
    "s_branch": ("null", False),
}
TAKEN_BRANCH_CYCLES, SCALAR_LOAD_LATENCY, L0_BYTES_PER_CYCLE = 10, 60, 64


@dataclass(frozen=True)
class Instruction:
    address: int
    text: str
    operations: tuple[Operation, ...]


@dataclass(frozen=True)
class Program:
    code: list[Instruction]
    indices: dict[int, int]  # By address.

    def target(self, branch: Instruction) -> int:
        return self.indices[
            branch.address + 4 + 4 * signed(int(branch.operations[0].operands[0]), 16)
        ]

    @functools.cached_property
    def graph(self) -> FlowGraph:
        result = []
        for index, instruction in enumerate(self.code):
            name = instruction.operations[0].name
            targets = [self.target(instruction)] if name in BRANCH_TESTS else []
            result.append(targets if name in ("s_branch", "s_endpgm") else [*targets, index + 1])
        return FlowGraph(result)


@functools.cache
def parse(listing: str) -> Program:
    lines = re.findall(r"^\t(\S.*?)\s*// ([0-9A-F]+):", listing, re.MULTILINE)
    start = int(lines[0][1], 16)
    code = [
        Instruction(int(at, 16) - start, text, tuple(map(decode, text.split(" :: "))))
        for text, at in lines
    ]
    return Program(code, {instruction.address: index for index, instruction in enumerate(code)})


def decode(text: str) -> Operation:
    name, _, rest = text.partition(" ")
    *operands, last = rest.split(", ")
    last, _, modifiers = last.partition(" ")
    if re.search(r"\.[lh]\b", rest):  # The operands' own names already say which halves are meant.
        modifiers = re.sub(r"op_sel:\S+", "", modifiers).strip()
    name = re.sub(r"_e(32|64)", "", name).replace("v_dual_", "v_")
    return Operation(name, (*operands, last) if last else (), modifiers)


@functools.cache
def cost(name: str) -> tuple[Pipe, int, int]:
    for pattern, found in COSTS:
        if re.fullmatch(pattern, name):
            return found
    raise EstimateError("unknown instruction: give it a cost in rdna.py")


class Wave:
    def __init__(
        self, program: Program, workgroup: Workgroup, number: int, findings: Findings
    ) -> None:
        self.program, self.findings = program, findings
        self.workgroup, self.state = workgroup, State(workgroup, number)
        self.steps: list[Step] = []
        self.counters: dict[str, list[int]] = {
            "loadcnt": [],
            "storecnt": [],
            "dscnt": [],
            "kmcnt": [],
        }
        self.writers: dict[
            str, int
        ] = {}  # The arithmetic step that last wrote each vector register.

    def walk(self) -> list[Step]:
        index = 0
        while (instruction := self.program.code[index]).operations[0].name != "s_endpgm":
            try:
                if len(self.steps) > MAX_STEPS:
                    raise EstimateError(f"a wave runs more than {MAX_STEPS} instructions")
                index = self.execute(index)
            except EstimateError as error:
                raise EstimateError(
                    f"at {instruction.address:#x} `{instruction.text}`: {error}"
                ) from None
        return [*self.steps, Step(instruction.address)]

    def execute(self, index: int) -> int:
        """Returns the index of the next instruction."""
        instruction, following = self.program.code[index], index + 1
        operation, step = instruction.operations[0], Step(instruction.address)
        name = operation.name
        if name in NOT_ISSUED:
            return following
        if name in BRANCH_TESTS:
            if self.is_taken(index):
                following, step.gap = self.program.target(instruction), TAKEN_BRANCH_CYCLES
        elif name.startswith("s_wait_"):
            self.wait(operation, step)
        elif name == "v_nop":
            step.pipe, step.busy = Pipe.ALU, 1
        elif name in SETS_MODE:
            step.pipe, step.busy = Pipe.UNIFORM, 1
        elif name == "s_barrier_wait":
            step.kind = Kind.BARRIER
        elif name.startswith(("s_load_", "s_buffer_load_")):
            self.state.load_scalars(operation)
            step.pipe, step.busy, step.latency = Pipe.UNIFORM, 1, SCALAR_LOAD_LATENCY
            self.counters["kmcnt"].append(result_of(len(self.steps)))
        elif name.startswith(("ds_", "buffer_", "global_", "scratch_")):
            if name not in ("global_inv", "global_wb"):
                self.access_memory(operation, step)
        else:
            self.compute(instruction.operations, step)
        self.steps.append(step)
        return following

    def is_taken(self, index: int) -> bool:
        instruction = self.program.code[index]
        register, if_set = BRANCH_TESTS[instruction.operations[0].name]
        value = self.state.try_read(register)
        if value is not None:
            return bool(value) == if_set
        is_taken = register == "exec_lo" and if_set  # Some lane is assumed to be active.
        chosen = self.program.target(instruction) if is_taken else index + 1
        self.findings.guess_branch(self.program.graph, index, chosen, instruction.address)
        return is_taken

    def wait(self, operation: Operation, step: Step) -> None:
        names, count = operation.name.split("_")[2:], int(operation.operands[0], 0)
        for name, allowed in zip(
            names, [count] if len(names) == 1 else [count >> 8, count & 63], strict=True
        ):
            if name not in self.counters:
                raise EstimateError("unknown counter: add it in rdna.py")
            while len(self.counters[name]) > allowed:
                step.waits.append(self.counters[name].pop(0))
        step.gap = 0

    def writers_of(self, operands: list[list[str]]) -> set[int]:
        return {self.writers[name] for names in operands for name in names if name in self.writers}

    def compute(self, operations: tuple[Operation, ...], step: Step) -> None:
        writers: set[int] = set()
        for operation in operations:
            step.pipe, step.busy, step.latency = cost(operation.name)
            writers |= self.writers_of(
                operation.vector_registers[0 if "fmac" in operation.name else 1 :]
            )
        if "wmma" in operations[0].name:
            step.is_matrix, step.gap = True, step.busy
            writers = {
                writer for writer in writers if not self.steps[writer].is_matrix
            }  # Sums are forwarded.
        step.waits = [result_of(writer) for writer in sorted(writers)]
        self.state.execute(operations)
        for operation in operations:
            self.writers |= dict.fromkeys(operation.vector_registers[0], len(self.steps))

    def access_memory(self, operation: Operation, step: Step) -> None:
        name = operation.name
        has_result = "store" not in name and (
            "atomic" not in name or "RETURN" in operation.modifiers
        )
        step.pipe, step.busy, word = Pipe.MEMORY, 1, None
        step.waits = [
            result_of(writer)
            for writer in sorted(self.writers_of(operation.vector_registers[has_result:]))
        ]
        if found := SHARED_ACCESS.fullmatch(name):
            self.access_shared(operation, step, operation.operands[has_result], int(found[4]) // 8)
        elif name in ("ds_bpermute_b32", "ds_bpermute_fi_b32", "ds_permute_b32", "ds_swizzle_b32"):
            step.kind, step.unit_cycles = Kind.SHARED, 2
        elif found := GLOBAL_ACCESS.fullmatch(name):
            step.kind = Kind.LOAD if has_result else Kind.STORE
            word = self.access_global(operation, step, int(found[3]) // 8)
        else:
            raise EstimateError("unknown instruction: model it in rdna.py")
        counter = "dscnt" if step.kind == Kind.SHARED else "loadcnt" if has_result else "storecnt"
        self.counters[counter].append(result_of(len(self.steps)))
        for register in operation.vector_registers[0] if has_result else ():
            self.state.write(register, word)
            self.writers.pop(register, None)

    def access_shared(self, operation: Operation, step: Step, address: str, size: int) -> None:
        offsets = [operation.offsets.get("offset", 0)]
        if "2addr" in operation.name:
            scale = size * (64 if "stride64" in operation.name else 1)
            offsets = [operation.offsets.get(name, 0) * scale for name in ("offset0", "offset1")]
        base, step.kind = self.state.try_read(address), Kind.SHARED
        for offset in offsets:
            addresses = None if base is None else vector(base) + offset
            step.unit_cycles += self.findings.shared_access(step, addresses, self.state.lanes, size)

    def access_global(self, operation: Operation, step: Step, size: int) -> int | None:
        """Gives the word that is there, if it is known."""
        step.unit_cycles = max(1, 32 * size // L0_BYTES_PER_CYCLE)
        if operation.name.startswith("scratch"):  # Spills are taken to hit L0.
            return None
        try:
            is_buffer = operation.name.startswith("buffer")
            addresses = (
                self.buffer_addresses(operation)
                if is_buffer
                else self.global_addresses(operation, step)
            )
        except Unknown:
            addresses = None
        lines, _ = self.findings.global_access(step, len(self.steps), addresses, size)
        step.unit_cycles = max(step.unit_cycles, lines)
        if step.kind == Kind.LOAD:  # L0 fills whole lines.
            step.sectors = sorted(
                {sector & ~3 | part for sector in step.sectors for part in range(4)}
            )
        return self.workgroup.word_at(addresses)

    def buffer_addresses(self, operation: Operation) -> Vector:
        """Those of the lanes that are active and within the buffer."""
        if "idxen" in operation.modifiers:
            raise Unknown
        _, lane_offset, descriptor, scalar_offset = operation.operands
        low, high, size = map(self.state.read, registers_of(descriptor)[:3])
        offsets = vector(self.state.read(lane_offset)) + operation.offsets.get("offset", 0)
        addresses = low + ((high & 0xFFFF) << 32) + self.state.read(scalar_offset) + offsets
        return vector(addresses[self.state.lanes & (offsets < size)])

    def global_addresses(self, operation: Operation, step: Step) -> Vector:
        addresses = operation.offsets.get("offset", 0)
        for operand in operation.operands[step.kind == Kind.LOAD], operation.operands[-1]:
            for word, name in enumerate(registers_of(operand)):
                addresses = addresses + (self.state.read(name) << 32 * word)
        return vector(addresses)[self.state.lanes]


def walk(
    listing: str, target: str, workgroup: Workgroup, warp: int, findings: Findings
) -> list[Step]:
    return Wave(parse(listing), workgroup, warp, findings).walk()
