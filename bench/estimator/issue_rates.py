"""The source of the costs in sass.py: the stalls that ptxas encodes between copies of an operation.

Run `python -m estimator.issue_rates` in bench/. A mix that takes no longer than its slowest part
uses separate pipes.
"""

import tempfile
from collections import Counter
from pathlib import Path

from . import sass, toolchain

COPIES = 32
PACK = (
    "cvt.rn.satfinite.e4m3x2.f16x2 t, A; cvt.rn.satfinite.e4m3x2.f16x2 u, B; mov.b32 OUT, {t, u};"
)
PROBES = {  # From X and Y to OUT.
    "e4m3 from f16": PACK.replace("A", "X").replace("B", "Y"),
    "f16 from e4m3": "mov.b32 {t, u}, X; cvt.rn.f16x2.e4m3x2 OUT, t;",
    "f16 from f32": "cvt.rn.f16x2.f32 OUT, X, Y;",
    "f16 max": "max.f16x2 OUT, X, Y;",
    "f16 fma": "fma.rn.f16x2 OUT, X, Y, X;",
    "f32 fma": "fma.rn.f32 OUT, X, Y, X;",
    "permute": "prmt.b32 OUT, X, Y, 0x5140;",
    "f16 max, f16 fma": "max.f16x2 A, X, Y; fma.rn.f16x2 OUT, A, Y, X;",
    "f16 fma, e4m3": "mul.rn.f16x2 A, X, Y; fma.rn.f16x2 B, X, Y, X; " + PACK,
    "logic, e4m3": "xor.b32 A, X, Y; and.b32 B, X, Y; " + PACK,
}


def probe_ptx(probe: str, target: str) -> str:
    body = [
        probe.replace("OUT", f"%{to}{i}")
        .replace("X", f"%{source}{i}")
        .replace("Y", f"%{source}{(i + 7) % COPIES}")
        for source, to in (("r", "s"), ("s", "r"))
        for i in range(COPIES)
    ]
    return "\n".join(
        [
            f".version 8.7\n.target {target}\n.address_size 64",
            ".visible .entry probe(.param .u64 p, .param .u32 n) {",
            f".reg .b32 %r<{COPIES}>, %s<{COPIES}>, A, B, count;",
            ".reg .b16 t, u; .reg .b64 at; .reg .pred more;",
            "ld.param.u64 at, [p]; ld.param.u32 count, [n];",
            *(f"ld.volatile.global.b32 %r{i}, [at+{4 * i}];" for i in range(COPIES)),
            'again: .pragma "nounroll";',
            *body,
            "sub.u32 count, count, 1; setp.ne.u32 more, count, 0; @more bra again;",
            *(f"st.volatile.global.b32 [at+{4 * i}], %r{i};" for i in range(COPIES)),
            "}",
        ]
    )


def measure(probe: str, target: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "probe.ptx"
        file.write_text(probe_ptx(probe, target))
        program = sass.parse(toolchain.listing(file, "probe", target))
    end = next(
        index for index, instruction in enumerate(program.code) if instruction.opcode == "BRA"
    )
    loop = program.code[program.target(program.code[end]) : end]
    opcodes = Counter(instruction.opcode for instruction in loop).most_common(3)
    return f"{sum(instruction.stall for instruction in loop):4} cycles for {dict(opcodes)}"


if __name__ == "__main__":
    for target in sass.MATRIX_CYCLES:
        for name, probe in PROBES.items():
            print(f"{target} {name:17} {measure(probe, target)}")
