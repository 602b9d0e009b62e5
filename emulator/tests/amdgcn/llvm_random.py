"""Compiles random LLVM IR with the Rust toolchain's LLVM, and evaluates the same IR with NumPy.

Usage: llvm_random.py DIRECTORY SEEDS PROCESSOR...
Seed N gives `N.in`, `N.expected` and a `N-PROCESSOR.hsaco` for one workgroup of 128 lanes.
This reaches the fused forms that LLVM selects, on processors that Triton does not support.
"""

import ctypes
import random
import subprocess
import sys
from collections import namedtuple
from pathlib import Path

import numpy as np

LANES = 128
INTEGERS = {"i8": np.uint8, "i16": np.uint16, "i32": np.uint32, "i64": np.uint64}
FLOATS = {"half": np.float16, "float": np.float32}
TYPES = INTEGERS | FLOATS
Value = namedtuple("Value", "kind name data")


def signed(x):
    return x.view(f"i{x.itemsize}")


def fused(a, b, c):
    return (a.astype(np.longdouble) * b + c).astype(np.float64)


OPERATORS = {"add": np.add, "sub": np.subtract, "mul": np.multiply}
OPERATORS |= {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}
SHIFTS = {"shl": np.left_shift, "lshr": np.right_shift, "ashr": lambda a, b: signed(a) >> signed(b)}
DIVISIONS = {"udiv": np.floor_divide, "urem": np.remainder}
DIVISIONS["srem"] = lambda a, b: np.fmod(signed(a), signed(b))
FLOAT_OPERATORS = {"fadd": np.add, "fsub": np.subtract, "fmul": np.multiply, "fdiv": np.divide}
INTEGER_CALLS = {
    "umin": (2, np.minimum),
    "umax": (2, np.maximum),
    "smin": (2, lambda a, b: np.minimum(signed(a), signed(b))),
    "smax": (2, lambda a, b: np.maximum(signed(a), signed(b))),
    "usub.sat": (2, lambda a, b: a - np.minimum(a, b)),
    "uadd.sat": (2, lambda a, b: a + np.minimum(~a, b)),
    "ctpop": (1, np.bitwise_count),
}
FLOAT_CALLS = {
    "fabs": (1, np.abs),
    "floor": (1, np.floor),
    "trunc": (1, np.trunc),
    "roundeven": (1, np.rint),
    "sqrt": (1, np.sqrt),
    "minnum": (2, np.fmin),
    "maxnum": (2, np.fmax),
    "maximum": (2, np.maximum),
    "fma": (3, fused),
}
INTEGER_TESTS = {"eq": np.equal, "ult": np.less, "sge": lambda a, b: signed(a) >= signed(b)}
FLOAT_TESTS = {"olt": np.less, "une": np.not_equal, "ule": lambda a, b: ~(a > b)}


class Kernel:
    """Writes the IR, and keeps each value for every lane and vector element."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.width = [1, 2, 1, 4][seed % 4]
        self.lines, self.globals, self.values = [], [], []
        self.inputs, self.expected = b"", b""

    def type(self, kind):
        return kind if self.width == 1 else f"<{self.width} x {kind}>"

    def typed(self, value):
        return f"{self.type(value.kind)} {value.name}"

    def emit(self, text):
        self.lines.append(f"%v{len(self.lines)} = {text}")
        return f"%v{len(self.lines) - 1}"

    def value(self, kind, text, data):
        return Value(kind, self.emit(text), data.astype(TYPES.get(kind, bool)))

    def constant(self, kind, number):
        data = np.full((LANES, self.width), np.array(number).astype(TYPES[kind]))
        text = str(data[0, 0]) if kind in INTEGERS else f"{float(data[0, 0]):.20e}"
        return Value(kind, text if self.width == 1 else f"splat ({kind} {text})", data)

    def pick(self, kind):
        if self.random.random() < 0.2:
            integers = [1, 2, 3, 8, 15, 16, 255, 0xFFFF, 0xFF00, 0xFFFFFF, -1, -7, 12345]
            floats = [0.0, 0.5, 1.0, -1.0, 2.0, 4.0, 448.0, -0.375]
            return self.constant(kind, self.random.choice(integers if kind in INTEGERS else floats))
        known = [value for value in self.values if value.kind == kind]
        return self.random.choice(self.random.choice([known[-1:], known[-3:], known[:3]]))

    def address(self, kind, space, base, index):
        pointer = f"ptr addrspace({space})"
        element = f"getelementptr inbounds {self.type(kind)}, {pointer} {base}, i32 {index}"
        return f"{pointer} {self.emit(element)}"

    def load(self, kind, address, data):
        return self.value(kind, f"load {self.type(kind)}, {address}", data)

    def noise(self, kind):
        shape = (LANES, self.width)
        if kind in FLOATS:
            return (self.numbers.standard_normal(shape) * 8).astype(TYPES[kind])
        return np.frombuffer(self.numbers.bytes(8 * LANES * self.width), TYPES[kind])[
            : LANES * self.width
        ].reshape(shape)

    def input(self, kind, uniform):
        data = self.noise(kind)
        base = self.emit(f"getelementptr i8, ptr addrspace(1) %in, i32 {len(self.inputs)}")
        self.inputs += data.tobytes()
        address = self.address(kind, 1, base, "0" if uniform else "%lane")
        return self.load(kind, address, data[[0] * LANES] if uniform else data)

    def output(self, value):
        if value.kind in FLOATS:
            # LLVM promises neither the bits of a NaN nor the sign of the least zero.
            is_number = self.compare("ord", value, value, lambda a, _: ~np.isnan(a))
            value = self.select(is_number, value, self.constant(value.kind, 77.0))
            value = self.binary("fadd", value, self.constant(value.kind, 0.0), np.add)
        base = self.emit(f"getelementptr i8, ptr addrspace(1) %out, i32 {len(self.expected)}")
        self.lines.append(
            f"store {self.typed(value)}, {self.address(value.kind, 1, base, '%lane')}"
        )
        self.expected += value.data.tobytes()

    def binary(self, name, a, b, function):
        return self.value(a.kind, f"{name} {self.typed(a)}, {b.name}", function(a.data, b.data))

    def compare(self, name, a, b, function):
        text = f"{'i' if a.kind in INTEGERS else 'f'}cmp {name} {self.typed(a)}, {b.name}"
        return self.value("i1", text, function(a.data, b.data))

    def select(self, test, a, b):
        text = f"select {self.typed(test)}, {self.typed(a)}, {self.typed(b)}"
        return self.value(a.kind, text, np.where(test.data, a.data, b.data))

    def choose(self, table):
        return self.random.choice(list(table.items()))

    def arithmetic(self, kind):
        name, function = self.choose(OPERATORS if kind in INTEGERS else FLOAT_OPERATORS)
        a, b = self.pick(kind), self.pick(kind)
        if name == "fdiv":
            # Hides the sign of a zero: LLVM 22 narrows a * b with `v_fma_mixlo_f16 a, b, +0`.
            b = self.binary("fadd", b, self.constant(kind, 0.0), np.add)
        return self.binary(name, a, b, function)

    def shift_or_divide(self, kind):
        if kind in FLOATS:
            a = self.pick(kind)
            return self.value(kind, f"fneg {self.typed(a)}", -a.data)
        mask = self.constant(kind, int(kind[1:]) - 1)
        b = self.binary("and", self.pick(kind), mask, np.bitwise_and)
        name, function = self.choose(SHIFTS if self.random.random() < 0.85 else DIVISIONS)
        if name in DIVISIONS:
            b = self.binary("add", b, self.constant(kind, 1), np.add)
        return self.binary(name, self.pick(kind), b, function)

    def call(self, kind):
        name, (count, function) = self.choose(INTEGER_CALLS if kind in INTEGERS else FLOAT_CALLS)
        arguments = [self.pick(kind) for _ in range(count)]
        text = f"call {self.type(kind)} @llvm.{name}({', '.join(map(self.typed, arguments))})"
        return self.value(kind, text, function(*(argument.data for argument in arguments)))

    def choice(self, kind):
        other = self.random.choice(list(TYPES))
        name, function = self.choose(INTEGER_TESTS if other in INTEGERS else FLOAT_TESTS)
        test = self.compare(name, self.pick(other), self.pick(other), function)
        return self.select(test, self.pick(kind), self.pick(kind))

    def convert(self, kind):
        a = self.pick(self.random.choice([other for other in TYPES if other not in (kind, "i64")]))
        grows, data = np.dtype(TYPES[kind]).itemsize > a.data.itemsize, a.data
        if a.kind in FLOATS and kind in INTEGERS:
            limit = 2.0 ** (int(kind[1:]) - 1)
            wide = np.nan_to_num(data.astype(np.longdouble))
            data = np.clip(wide, -limit, np.longdouble(limit) - 1).astype(np.int64)
            text = f"call {self.type(kind)} @llvm.fptosi.sat({self.typed(a)})"
            return self.value(kind, text, data)
        if a.kind in FLOATS:
            name = "fpext" if grows else "fptrunc"
        elif kind in FLOATS:
            name = self.random.choice(["sitofp", "uitofp"])
        else:
            name = self.random.choice(["sext", "zext"]) if grows else "trunc"
        data = signed(data) if name.startswith("s") else data
        return self.value(kind, f"{name} {self.typed(a)} to {self.type(kind)}", data)

    def shuffle(self, kind):
        a, b = self.pick(kind), self.pick(kind)
        if self.width == 1:
            return a
        picks = [self.random.randrange(2 * self.width) for _ in range(self.width)]
        mask = f"{self.type('i32')} <{', '.join(f'i32 {pick}' for pick in picks)}>"
        text = f"shufflevector {self.typed(a)}, {self.typed(b)}, {mask}"
        return self.value(kind, text, np.hstack([a.data, b.data])[:, picks])

    def through_shared(self, kind):
        a, name, flip = self.pick(kind), f"@g{len(self.globals)}", self.random.randrange(LANES)
        self.globals.append(f"{name} = addrspace(3) global [{LANES} x {self.type(kind)}] poison")
        self.lines += [
            f"store {self.typed(a)}, {self.address(kind, 3, name, '%lane')}",
            'fence syncscope("workgroup") release',
            "call void @llvm.amdgcn.s.barrier()",
            'fence syncscope("workgroup") acquire',
        ]
        address = self.address(kind, 3, name, self.emit(f"xor i32 %lane, {flip}"))
        return self.load(kind, address, a.data[np.arange(LANES) ^ flip])

    def through_private(self, kind):
        """A short array stays in registers, and a long one goes to scratch."""
        values = [self.pick(kind) for _ in range(16)]
        array, length = f"%array{len(self.lines)}", self.random.choice([16, 200])
        self.lines.insert(0, f"{array} = alloca [{length} x {self.type(kind)}], addrspace(5)")
        for index, value in enumerate(values):
            self.lines.append(f"store {self.typed(value)}, {self.address(kind, 5, array, index)}")
        data = np.array([values[lane % 16].data[lane] for lane in range(LANES)])
        return self.load(kind, self.address(kind, 5, array, self.emit("and i32 %lane, 15")), data)

    def from_table(self, kind):
        data, name = self.noise(kind), f"@g{len(self.globals)}"
        text = "".join(f"\\{byte:02x}" for byte in data.tobytes())
        array = f'[{data.nbytes} x i8] c"{text}"'
        self.globals.append(f"{name} = private addrspace(4) constant {array}, align 32")
        return self.load(kind, self.address(kind, 4, name, "%lane"), data)

    def loop(self, kind):
        """Repeats an addition a different number of times in each lane."""
        start, step, n = self.pick(kind), self.pick(kind), len(self.lines)
        self.lines += [
            f"br label %before{n}\nbefore{n}: br label %loop{n}\nloop{n}:",
            f"%i{n} = phi i32 [%lane, %before{n}], [%next{n}, %loop{n}]",
            f"%sum{n} = phi {self.type(kind)} [{start.name}, %before{n}], [%new{n}, %loop{n}]",
            f"%new{n} = {'add' if kind in INTEGERS else 'fadd'} {self.typed(step)}, %sum{n}",
            f"%next{n} = lshr i32 %i{n}, 1\n%more{n} = icmp ne i32 %next{n}, 0",
            f"br i1 %more{n}, label %loop{n}, label %after{n}\nafter{n}:",
        ]
        data = start.data + step.data
        for bit in range(1, 7):
            data = np.where(np.arange(LANES)[:, None] >> bit != 0, data + step.data, data)
        return Value(kind, f"%new{n}", data)

    def build(self):
        for kind in TYPES:
            self.values += [self.input(kind, self.random.random() < 0.4) for _ in range(3)]
        common = [self.arithmetic] * 3 + [self.call] * 2
        common += [self.shift_or_divide, self.choice, self.convert, self.shuffle]
        rare = [self.through_shared, self.through_private, self.from_table, self.loop]
        for _ in range(30):
            kind = self.random.choice([*TYPES, "i32", "half", "float"])
            for _ in range(4):
                self.values.append(self.random.choice(common * 8 + rare)(kind))
            self.output(self.values[-1])
        parameters = "ptr addrspace(1) noalias readonly %in, ptr addrspace(1) noalias %out"
        head = [
            f"define protected amdgpu_kernel void @random({parameters}) #0 {{",
            "%lane = call i32 @llvm.amdgcn.workitem.id.x()",
        ]
        tail = ["ret void }", f'attributes #0 = {{ "amdgpu-flat-work-group-size"="1,{LANES}" }}']
        return "\n".join(self.globals + head + self.lines + tail)


class Compiler:
    """LLVM's C interface and lld, from the Rust toolchain."""

    def __init__(self):
        root = Path(subprocess.check_output(["rustc", "--print", "sysroot"], text=True).strip())
        self.linker = next(root.glob("lib/rustlib/*/bin/rust-lld"))
        self.library = ctypes.CDLL(next(root.glob("lib/libLLVM.so.*")))
        for part in ["TargetInfo", "Target", "TargetMC", "AsmPrinter"]:
            self.call(f"InitializeAMDGPU{part}")

    def call(self, name, *arguments):
        function = getattr(self.library, f"LLVM{name}")
        function.restype = ctypes.c_void_p
        return ctypes.c_void_p(function(*arguments))

    def compile(self, text, processor, path):
        triple, source = b"amdgcn-amd-amdhsa", text.encode()
        target, module, error = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_char_p()
        message = ctypes.byref(error)
        self.call("GetTargetFromTriple", triple, ctypes.byref(target), message)
        machine = self.call("CreateTargetMachine", target, triple, processor.encode(), b"", 3, 2, 0)
        size = ctypes.c_size_t(len(source))
        buffer = self.call("CreateMemoryBufferWithMemoryRangeCopy", source, size, b"random")
        context = self.call("ContextCreate")
        self.call("ParseIRInContext", context, buffer, ctypes.byref(module), message)
        assert not error.value, error.value.decode()
        self.call("SetTarget", module, triple)
        self.call("SetModuleDataLayout", module, self.call("CreateTargetDataLayout", machine))
        options = self.call("CreatePassBuilderOptions")
        self.call("RunPasses", module, b"default<O3>", machine, options)
        unlinked = path.with_suffix(".o")
        self.call("TargetMachineEmitToFile", machine, module, bytes(unlinked), 1, message)
        subprocess.run([self.linker, "-flavor", "gnu", "-shared", unlinked, "-o", path], check=True)


def main():
    directory, compiler = Path(sys.argv[1]), Compiler()
    np.seterr(all="ignore")
    for seed in range(int(sys.argv[2])):
        kernel = Kernel(seed)
        text = kernel.build()
        (directory / f"{seed}.in").write_bytes(kernel.inputs)
        (directory / f"{seed}.expected").write_bytes(kernel.expected)
        for processor in sys.argv[3:]:
            compiler.compile(text, processor, directory / f"{seed}-{processor}.hsaco")


if __name__ == "__main__":
    main()
