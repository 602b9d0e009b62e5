"""Products with weights. Only the rows of x may be ragged.

A format's function gives the weights of `columns` at STEP values of K, as [columns, STEP].
"""

import triton
import triton.language as tl

from ..formats import widen


@triton.jit
def plain(
    w: tl.tensor, columns: tl.tensor, start: tl.tensor, K: tl.constexpr, STEP: tl.constexpr
) -> tl.tensor:
    return tl.load(w[0] + columns[:, None] * K + start + tl.arange(0, STEP)[None, :])


@triton.jit
def q4_0(
    w: tl.tensor, columns: tl.tensor, start: tl.tensor, K: tl.constexpr, STEP: tl.constexpr
) -> tl.tensor:
    block = (
        columns[:, None, None] * (K // 32) + start // 32 + tl.arange(0, STEP // 32)[None, :, None]
    )
    scale = tl.load(w[0].to(tl.pointer_type(tl.float16)) + block * 9)
    codes = tl.load(w[0] + block * 18 + 2 + tl.arange(0, 16)[None, None, :])
    low, high = ((codes & 15).to(tl.float16) - 8) * scale, ((codes >> 4).to(tl.float16) - 8) * scale
    return tl.join(low, high).permute(0, 1, 3, 2).reshape(columns.shape[0], STEP)


@triton.jit
def q8_0(
    w: tl.tensor, columns: tl.tensor, start: tl.tensor, K: tl.constexpr, STEP: tl.constexpr
) -> tl.tensor:
    block = (
        columns[:, None, None] * (K // 32) + start // 32 + tl.arange(0, STEP // 32)[None, :, None]
    )
    scale = tl.load(w[0].to(tl.pointer_type(tl.float16)) + block * 17)
    codes = tl.load(w[0] + block * 34 + 2 + tl.arange(0, 32)[None, None, :])
    weights = codes.to(tl.int8, bitcast=True).to(tl.float16) * scale
    return weights.reshape(columns.shape[0], STEP)


@triton.jit
def gptq(
    w: tl.tensor, columns: tl.tensor, start: tl.tensor, K: tl.constexpr, STEP: tl.constexpr
) -> tl.tensor:
    """STEP is at most a group of 128."""
    qweight, qzeros, scales, n = w
    words = tl.load(
        qweight + (start // 8 + tl.arange(0, STEP // 8)[None, :]) * n + columns[:, None]
    )
    codes = (words[:, :, None] >> (4 * tl.arange(0, 8))[None, None, :]) & 15
    zero = (
        (tl.load(qzeros + start // 128 * (n // 8) + columns // 8) >> (columns % 8 * 4)) + 1
    ) & 15
    steps = (codes.reshape(columns.shape[0], STEP) - zero[:, None]).to(tl.float16)
    return steps * tl.load(scales + start // 128 * n + columns)[:, None]


@triton.jit
def scaled(
    values: tl.tensor,
    scales: tl.tensor,
    columns: tl.tensor,
    start: tl.tensor,
    K: tl.constexpr,
    STEP: tl.constexpr,
) -> tl.tensor:
    at = columns[:, None] * (K // 32) + start // 32 + tl.arange(0, STEP // 32)[None, :]
    scale = (tl.load(scales + at).to(tl.uint32) << 23).to(tl.float32, bitcast=True)
    blocks = values.reshape(columns.shape[0], STEP // 32, 32) * scale[:, :, None]
    return blocks.to(tl.bfloat16).reshape(columns.shape[0], STEP)


@triton.jit
def mxfp4(
    w: tl.tensor, columns: tl.tensor, start: tl.tensor, K: tl.constexpr, STEP: tl.constexpr
) -> tl.tensor:
    pairs = tl.load(
        w[0] + columns[:, None] * (K // 2) + start // 2 + tl.arange(0, STEP // 2)[None, :]
    )
    codes = tl.interleave(pairs & 15, pairs >> 4).to(tl.uint16)
    values = (((codes & 7) << 9) | ((codes & 8) << 12)).to(tl.float16, bitcast=True) * 16384.0
    return scaled(values, w[1], columns, start, K, STEP)


@triton.jit
def mxfp8(
    w: tl.tensor, columns: tl.tensor, start: tl.tensor, K: tl.constexpr, STEP: tl.constexpr
) -> tl.tensor:
    return scaled(widen(plain(w, columns, start, K, STEP), w[2]), w[1], columns, start, K, STEP)


@triton.jit
def dot_rows(
    x: tl.tensor,
    w: tl.tensor,
    out: tl.tensor,
    K: tl.constexpr,
    COLUMNS: tl.constexpr,
    STEP: tl.constexpr,
    WEIGHTS: tl.constexpr,
) -> None:
    columns = tl.program_id(0) * COLUMNS + tl.arange(0, COLUMNS)
    total = tl.zeros((COLUMNS, STEP), tl.float32)
    for start in range(0, K, STEP):
        vector = tl.load(x + start + tl.arange(0, STEP)).to(tl.float32)
        total += WEIGHTS((w,), columns, start, K, STEP) * vector[None, :]
    tl.store(out + columns, tl.sum(total, 1))


@triton.jit
def gemv(
    x: tl.tensor,
    w: tl.tensor,
    out: tl.tensor,
    K: tl.constexpr,
    COLUMNS: tl.constexpr,
    STEP: tl.constexpr,
) -> None:
    dot_rows(x, w, out, K, COLUMNS, STEP, plain)


@triton.jit
def gemv_q4_0(
    x: tl.tensor,
    w: tl.tensor,
    out: tl.tensor,
    K: tl.constexpr,
    COLUMNS: tl.constexpr,
    STEP: tl.constexpr,
) -> None:
    dot_rows(x, w, out, K, COLUMNS, STEP, q4_0)


@triton.jit
def gemv_q8_0(
    x: tl.tensor,
    w: tl.tensor,
    out: tl.tensor,
    K: tl.constexpr,
    COLUMNS: tl.constexpr,
    STEP: tl.constexpr,
) -> None:
    dot_rows(x, w, out, K, COLUMNS, STEP, q8_0)


@triton.jit
def product(
    x: tl.tensor,
    w: tl.tensor,
    out: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    K: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    STEP: tl.constexpr,
    WEIGHTS: tl.constexpr,
) -> None:
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    columns = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    x += rows % m * K + tl.arange(0, STEP)[None, :]
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for start in range(0, K, STEP):
        total = tl.dot(tl.load(x + start), tl.trans(WEIGHTS(w, columns, start, K, STEP)), total)
    tl.store(out + rows * n + columns[None, :], total, rows < m)


@triton.jit
def linear(
    x: tl.tensor,
    w: tl.tensor,
    out: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    K: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    STEP: tl.constexpr,
) -> None:
    product(x, (w,), out, m, n, K, ROWS, COLUMNS, STEP, plain)


@triton.jit
def linear_q4_0(
    x: tl.tensor,
    w: tl.tensor,
    out: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    K: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    STEP: tl.constexpr,
) -> None:
    product(x, (w,), out, m, n, K, ROWS, COLUMNS, STEP, q4_0)


@triton.jit
def linear_q8_0(
    x: tl.tensor,
    w: tl.tensor,
    out: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    K: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    STEP: tl.constexpr,
) -> None:
    product(x, (w,), out, m, n, K, ROWS, COLUMNS, STEP, q8_0)


@triton.jit
def linear_gptq(
    x: tl.tensor,
    qweight: tl.tensor,
    qzeros: tl.tensor,
    scales: tl.tensor,
    out: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    K: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    STEP: tl.constexpr,
) -> None:
    product(x, (qweight, qzeros, scales, n), out, m, n, K, ROWS, COLUMNS, STEP, gptq)


@triton.jit
def linear_mxfp4(
    x: tl.tensor,
    w: tl.tensor,
    scales: tl.tensor,
    out: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    K: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    STEP: tl.constexpr,
) -> None:
    product(x, (w, scales), out, m, n, K, ROWS, COLUMNS, STEP, mxfp4)


@triton.jit
def linear_mxfp8(
    x: tl.tensor,
    w: tl.tensor,
    scales: tl.tensor,
    out: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    K: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    STEP: tl.constexpr,
    FORM: tl.constexpr,
) -> None:
    product(x, (w, scales, FORM), out, m, n, K, ROWS, COLUMNS, STEP, mxfp8)


@triton.jit
def grouped_linear(
    x: tl.tensor,
    w: tl.tensor,
    chosen: tl.tensor,
    out: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    K: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    STEP: tl.constexpr,
) -> None:
    w += tl.load(chosen + tl.program_id(0)) * n * K
    product(x, (w,), out, m, n, K, ROWS, COLUMNS, STEP, plain)


@triton.jit
def scaled_matmul(
    a: tl.tensor,
    b: tl.tensor,
    a_scales: tl.tensor,
    b_scales: tl.tensor,
    c: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    STEP: tl.constexpr,
    SUM: tl.constexpr,
) -> None:
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    columns = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    a += rows % m * k + tl.arange(0, STEP)[None, :]
    b += columns * k + tl.arange(0, STEP)[:, None]
    total = tl.zeros((ROWS, COLUMNS), SUM)
    for start in range(0, k, STEP):
        total = tl.dot(tl.load(a + start), tl.load(b + start), total, out_dtype=SUM)
    scaled = total.to(tl.float32) * tl.load(a_scales + rows % m) * tl.load(b_scales + columns)
    tl.store(c + rows * n + columns, scaled, rows < m)
