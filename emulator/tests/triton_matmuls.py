"""Compiles matrix products with Triton, to calibrate the emulator on code that is not ours.

Needs no GPU. Each case, such as `sm_89-e4m3` or `gfx1100-f16`, gets a folder with the binary,
`launch.json`, the inputs `a.bin` and `b.bin`, and NumPy's answer `expected.bin` (f16).
The inputs are coarse enough that every partial sum is exact in f32, so there is one right answer.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

TARGETS = {
    "gfx1100": GPUTarget("hip", "gfx1100", 32),
    "gfx1201": GPUTarget("hip", "gfx1201", 32),
    "gfx90a": GPUTarget("hip", "gfx90a", 64),
    "gfx942": GPUTarget("hip", "gfx942", 64),
    "gfx950": GPUTarget("hip", "gfx950", 64),
    "sm_80": GPUTarget("cuda", 80, 32),
    "sm_89": GPUTarget("cuda", 89, 32),
}
CASES = [f"{target}-f16" for target in TARGETS] + ["gfx950-e4m3", "gfx1201-e4m3", "sm_89-e4m3"]
ROWS, COLUMNS, DEPTH = 128, 192, 160
TILE = {"TILE_M": 64, "TILE_N": 64, "TILE_K": 32}
SUBGROUPS = 4
# These ask for the instructions of 16 rows that our compiler uses. On gfx950 a single stage, and a
# B that is stored by columns, avoid shared-memory instructions that only Triton uses.
OPTIONS = {
    "gfx90a": {"matrix_instr_nonkdim": 16},
    "gfx950": {"matrix_instr_nonkdim": 16, "num_stages": 1},
}
BY_COLUMNS = {"gfx950"}


@triton.jit
def matmul(
    a,
    b,
    c,
    depth,
    a_stride,
    b_stride,
    c_stride,
    TILE_M: tl.constexpr,
    TILE_N: tl.constexpr,
    TILE_K: tl.constexpr,
    B_BY_COLUMNS: tl.constexpr,
):
    rows = tl.program_id(0) * TILE_M + tl.arange(0, TILE_M)
    columns = tl.program_id(1) * TILE_N + tl.arange(0, TILE_N)
    steps = tl.arange(0, TILE_K)
    a_tile = a + rows[:, None] * a_stride + steps[None, :]
    if B_BY_COLUMNS:
        b_tile, b_step = b + steps[:, None] + columns[None, :] * b_stride, TILE_K
    else:
        b_tile, b_step = b + steps[:, None] * b_stride + columns[None, :], TILE_K * b_stride
    total = tl.zeros((TILE_M, TILE_N), tl.float32)
    for _ in range(0, depth, TILE_K):
        total = tl.dot(tl.load(a_tile), tl.load(b_tile), total)
        a_tile += TILE_K
        b_tile += b_step
    tl.store(c + rows[:, None] * c_stride + columns[None, :], total.to(tl.float16))


def operand(generator, shape, element):
    """Returns a random matrix, as stored and as float64."""
    if element == "f16":
        values = generator.integers(-100, 128, shape) / 64
        return values.astype("<f2"), values
    sign, exponent, mantissa = (generator.integers(*r, shape) for r in [(0, 2), (4, 9), (0, 8)])
    values = (1 - 2 * sign) * (1 + mantissa / 8) * 2.0 ** (exponent - 7)
    return (sign << 7 | exponent << 3 | mantissa).astype(np.uint8), values


def compile_matmul(target, element):
    pointer = {"f16": "*fp16", "e4m3": "*fp8e4nv"}[element]
    signature = {"a": pointer, "b": pointer, "c": "*fp16"}
    signature |= dict.fromkeys(["depth", "a_stride", "b_stride", "c_stride"], "i32")
    hints = {(index,): [["tt.divisibility", 16]] for index in range(len(signature))}
    constants = TILE | {"B_BY_COLUMNS": target.arch in BY_COLUMNS}
    source = ASTSource(matmul, signature | dict.fromkeys(constants, "constexpr"), constants, hints)
    options = {"num_warps": SUBGROUPS} | OPTIONS.get(target.arch, {})
    return triton.compile(source, target=target, options=options)


def write_case(folder, case):
    name, element = case.split("-")
    target = TARGETS[name]
    kernel = compile_matmul(target, element)
    folder.mkdir(parents=True, exist_ok=True)
    if target.backend == "cuda":
        binary = "matmul.ptx"
        (folder / binary).write_text(kernel.asm["ptx"])
    else:
        binary = "matmul.hsaco"
        (folder / binary).write_bytes(kernel.asm["hsaco"])
        (folder / "matmul.s").write_text(kernel.asm["amdgcn"])
    generator = np.random.default_rng(1)
    a_stored, a = operand(generator, (ROWS, DEPTH), element)
    b_stored, b = operand(generator, (DEPTH, COLUMNS), element)
    a_stored.tofile(folder / "a.bin")
    b_stored = b_stored.T if name in BY_COLUMNS else b_stored
    b_stored.tofile(folder / "b.bin")
    (a @ b).astype("<f2").tofile(folder / "expected.bin")
    launch = {
        "binary": binary,
        "entry": kernel.metadata.name,
        "grid": [ROWS // TILE["TILE_M"], COLUMNS // TILE["TILE_N"], 1],
        "workgroup": [SUBGROUPS * target.warp_size, 1, 1],
        "dynamic_shared_bytes": kernel.metadata.shared,
        "integers": [DEPTH, DEPTH, b_stored.shape[1], COLUMNS],
    }
    (folder / "launch.json").write_text(json.dumps(launch))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("cases", nargs="+", choices=CASES)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as cache:
        triton.knobs.cache.dir = cache
        for case in arguments.cases:
            write_case(arguments.folder / case, case)


if __name__ == "__main__":
    main()
