"""`matmul_f16` and `matmul_e4m3` in Triton."""

import triton
import triton.language as tl

from .formats import operand


@triton.jit
def matmul(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    STEP: tl.constexpr,
    FORM: tl.constexpr,
) -> None:
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    columns = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    a += rows * k + tl.arange(0, STEP)[None, :]
    b += tl.arange(0, STEP)[:, None] * n + columns
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for _ in range(0, k, STEP):
        total = tl.dot(operand(tl.load(a), FORM), operand(tl.load(b), FORM), total)
        a += STEP
        b += STEP * n
    tl.store(c + rows * n + columns, total.to(tl.float16))
