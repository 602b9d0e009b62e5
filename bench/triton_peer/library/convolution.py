"""Convolution as an implicit matrix product, with a stride of 1."""

import triton
import triton.language as tl


@triton.jit
def convolution(
    x: tl.tensor,
    w: tl.tensor,
    out: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    SIDE: tl.constexpr,
    INPUTS: tl.constexpr,
    OUTPUTS: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    STEP: tl.constexpr,
) -> None:
    pixel = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    columns = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    first, inner = tl.program_id(2) * height * width, tl.arange(0, STEP)
    y, x0 = pixel // width, pixel % width
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for start in range(0, SIDE * SIDE * INPUTS, STEP):
        tap = start // INPUTS
        down, across = y + tap // SIDE - SIDE // 2, x0 + tap % SIDE - SIDE // 2
        is_inside = (down >= 0) & (down < height) & (across >= 0) & (across < width)
        at = (first + down * width + across) * INPUTS + start % INPUTS + inner[None, :]
        weights = tl.load(w + columns * SIDE * SIDE * INPUTS + start + inner[:, None])
        total = tl.dot(tl.load(x + at, is_inside, 0.0), weights, total)
    tl.store(out + (first + pixel) * OUTPUTS + columns, total, pixel < height * width)
