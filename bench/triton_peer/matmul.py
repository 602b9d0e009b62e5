"""`matmul_f16` and `matmul_e4m3` in Triton."""

import triton
import triton.language as tl

from .formats import operand


@triton.jit
def matmul(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    STEP: tl.constexpr,
    FORM: tl.constexpr,
    RAGGED: tl.constexpr,
) -> None:
    """Only if RAGGED may a tile reach past an edge. Rows and columns that do so wrap around."""
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    columns = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    inner = tl.arange(0, STEP)
    a += (rows % m if RAGGED else rows) * k + inner[None, :]
    b += inner[:, None] * n + (columns % n if RAGGED else columns)
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for start in range(0, k, STEP):
        if RAGGED:
            left = tl.load(a, inner[None, :] < k - start, 0.0)
            right = tl.load(b, inner[:, None] < k - start, 0.0)
        else:
            left, right = tl.load(a), tl.load(b)
        total = tl.dot(operand(left, FORM), operand(right, FORM), total)
        a += STEP
        b += STEP * n
    inside = (rows < m) & (columns < n) if RAGGED else None
    tl.store(c + rows * n + columns, total.to(tl.float16), inside)
