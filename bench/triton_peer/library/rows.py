"""Kernels that work on each row by itself. A width is a power of two, unless it is masked."""

import triton
import triton.language as tl


@triton.jit
def softmax(x: tl.tensor, out: tl.tensor, WIDTH: tl.constexpr) -> None:
    at = tl.program_id(0) * WIDTH + tl.arange(0, WIDTH)
    scores = tl.load(x + at).to(tl.float32)
    powers = tl.exp(scores - tl.max(scores, 0))
    tl.store(out + at, powers * (1.0 / tl.sum(powers, 0)))


@triton.jit
def rms_norm(
    x: tl.tensor, gain: tl.tensor, out: tl.tensor, WIDTH: tl.constexpr, EPSILON: tl.constexpr
) -> None:
    columns = tl.arange(0, WIDTH)
    at = tl.program_id(0) * WIDTH + columns
    row = tl.load(x + at).to(tl.float32)
    scale = tl.rsqrt(tl.sum(row * row, 0) * (1.0 / WIDTH) + EPSILON)
    tl.store(out + at, row * scale * tl.load(gain + columns))


@triton.jit
def layer_norm(
    x: tl.tensor,
    gain: tl.tensor,
    bias: tl.tensor,
    out: tl.tensor,
    WIDTH: tl.constexpr,
    EPSILON: tl.constexpr,
) -> None:
    columns = tl.arange(0, WIDTH)
    at = tl.program_id(0) * WIDTH + columns
    row = tl.load(x + at).to(tl.float32)
    row -= tl.sum(row, 0) * (1.0 / WIDTH)
    scale = tl.rsqrt(tl.sum(row * row, 0) * (1.0 / WIDTH) + EPSILON)
    tl.store(out + at, row * scale * tl.load(gain + columns) + tl.load(bias + columns))


@triton.jit
def cumsum(x: tl.tensor, out: tl.tensor, WIDTH: tl.constexpr) -> None:
    at = tl.program_id(0) * WIDTH + tl.arange(0, WIDTH)
    tl.store(out + at, tl.cumsum(tl.load(x + at), 0))


@triton.jit
def dropout(
    x: tl.tensor,
    out: tl.tensor,
    width: tl.tensor,
    p: tl.tensor,
    seed: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    """Four elements share a counter, as with `tl.rand4x`."""
    counter = tl.program_id(0) * (BLOCK // 4) + tl.arange(0, BLOCK // 4)
    row, zero = tl.program_id(1), tl.zeros_like(counter)
    a, b, c, d = tl.philox(seed, counter, zero + row, zero, zero)
    words = tl.interleave(tl.interleave(a, c), tl.interleave(b, d))
    is_kept = (words >> 8).to(tl.float32) * 2.0**-24 >= p
    columns = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    kept = tl.load(x + row * width + columns, columns < width) * (1.0 / (1.0 - p))
    tl.store(out + row * width + columns, tl.where(is_kept, kept, 0.0), columns < width)


@triton.jit
def embedding(
    ids: tl.tensor, table: tl.tensor, out: tl.tensor, vocabulary: tl.tensor, WIDTH: tl.constexpr
) -> None:
    token, columns = tl.program_id(0), tl.arange(0, WIDTH)
    row = tl.load(ids + token)
    values = tl.load(table + row * WIDTH + columns, (row >= 0) & (row < vocabulary), 0.0)
    tl.store(out + token * WIDTH + columns, values)


@triton.jit
def swiglu(x: tl.tensor, out: tl.tensor, WIDTH: tl.constexpr, BLOCK: tl.constexpr) -> None:
    row, columns = tl.program_id(1), tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    gate = tl.load(x + 2 * row * WIDTH + columns, columns < WIDTH).to(tl.float32)
    up = tl.load(x + (2 * row + 1) * WIDTH + columns, columns < WIDTH)
    tl.store(out + row * WIDTH + columns, gate * tl.sigmoid(gate) * up, columns < WIDTH)
