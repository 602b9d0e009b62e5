"""Attention with grouped heads."""

import triton
import triton.language as tl

LOG2_E = tl.constexpr(1.4426950408889634)
TAU = tl.constexpr(6.283185307179586)


@triton.jit
def attend(
    peak: tl.tensor, total: tl.tensor, attended: tl.tensor, scores: tl.tensor, values: tl.tensor
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    scale: tl.constexpr = LOG2_E / values.shape[1] ** 0.5
    next_peak = tl.maximum(peak, tl.max(scores, 1) * scale)
    shares = tl.exp2(scores * scale - next_peak[:, None])
    rescale = tl.exp2(peak - next_peak)
    attended = tl.dot(shares.to(values.dtype), values, attended * rescale[:, None])
    return next_peak, total * rescale + tl.sum(shares, 1), attended


@triton.jit
def flash_attention(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    out: tl.tensor,
    queries: tl.tensor,
    keys: tl.tensor,
    HEADS: tl.constexpr,
    KV_HEADS: tl.constexpr,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    STEP: tl.constexpr,
) -> None:
    first, head, channels = tl.program_id(0) * ROWS, tl.program_id(1), tl.arange(0, WIDTH)[None, :]
    rows, inner = first + tl.arange(0, ROWS)[:, None], tl.arange(0, STEP)
    own = (rows * HEADS + head) * WIDTH + channels
    query = tl.load(q + own, rows < queries, 0.0)
    at = (inner[:, None] * KV_HEADS + head // (HEADS // KV_HEADS)) * WIDTH + channels
    peak, total = tl.full((ROWS,), -1e30, tl.float32), tl.zeros((ROWS,), tl.float32)
    attended = tl.zeros((ROWS, WIDTH), tl.float32)
    seen_by_all = tl.maximum(first + keys - queries, 0) // STEP * STEP
    for start in range(0, seen_by_all, STEP):
        scores = tl.dot(query, tl.trans(tl.load(k + start * KV_HEADS * WIDTH + at)))
        values = tl.load(v + start * KV_HEADS * WIDTH + at)
        peak, total, attended = attend(peak, total, attended, scores, values)
    for start in range(seen_by_all, first + keys - queries + ROWS, STEP):
        is_key = start + inner[:, None] < keys
        scores = tl.dot(query, tl.trans(tl.load(k + start * KV_HEADS * WIDTH + at, is_key, 0.0)))
        scores = tl.where(start + inner[None, :] <= rows + keys - queries, scores, float("-inf"))
        values = tl.load(v + start * KV_HEADS * WIDTH + at, is_key, 0.0)
        peak, total, attended = attend(peak, total, attended, scores, values)
    tl.store(out + own, attended * (1.0 / tl.maximum(total, 0.5))[:, None], rows < queries)


@triton.jit
def paged_attention(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    table: tl.tensor,
    lengths: tl.tensor,
    out: tl.tensor,
    pages: tl.tensor,
    HEADS: tl.constexpr,
    KV_HEADS: tl.constexpr,
    WIDTH: tl.constexpr,
    PAGE: tl.constexpr,
    STEP: tl.constexpr,
) -> None:
    group, sequence = tl.program_id(0), tl.program_id(1)
    rows, channels = tl.arange(0, 16)[:, None], tl.arange(0, WIDTH)[None, :]
    own = (sequence * HEADS + group * (HEADS // KV_HEADS) + rows) * WIDTH + channels
    query, length = tl.load(q + own, rows < HEADS // KV_HEADS, 0.0), tl.load(lengths + sequence)
    peak, total = tl.full((16,), -1e30, tl.float32), tl.zeros((16,), tl.float32)
    attended = tl.zeros((16, WIDTH), tl.float32)
    for start in range(0, length, STEP):
        key = start + tl.arange(0, STEP)
        slot = tl.load(table + sequence * pages + key // PAGE, key < length, 0) * PAGE + key % PAGE
        at, is_key = (slot[:, None] * KV_HEADS + group) * WIDTH + channels, key[:, None] < length
        scores = tl.dot(query, tl.trans(tl.load(k + at, is_key, 0.0)))
        scores = tl.where(key[None, :] < length, scores, float("-inf"))
        peak, total, attended = attend(peak, total, attended, scores, tl.load(v + at, is_key, 0.0))
    attended *= (1.0 / tl.maximum(total, 0.5))[:, None]
    tl.store(out + own, attended, rows < HEADS // KV_HEADS)


@triton.jit
def turn(
    source: tl.tensor,
    to: tl.tensor,
    sin: tl.tensor,
    cos: tl.tensor,
    HEADS: tl.constexpr,
    WIDTH: tl.constexpr,
) -> None:
    at = tl.arange(0, HEADS)[:, None] * WIDTH + tl.arange(0, WIDTH // 2)[None, :]
    a, b = tl.load(source + at).to(tl.float32), tl.load(source + at + WIDTH // 2).to(tl.float32)
    tl.store(to + at, a * cos - b * sin)
    tl.store(to + at + WIDTH // 2, b * cos + a * sin)


@triton.jit
def rope(
    qkv: tl.tensor,
    positions: tl.tensor,
    places: tl.tensor,
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    HEADS: tl.constexpr,
    KV_HEADS: tl.constexpr,
    WIDTH: tl.constexpr,
    LOG2_THETA: tl.constexpr,
) -> None:
    token = tl.program_id(0)
    rate = tl.exp2(tl.arange(0, WIDTH // 2)[None, :] * (-LOG2_THETA / (WIDTH // 2)))
    turns = tl.load(positions + token).to(tl.int32) * (rate * (1.0 / TAU))
    angle = (turns - tl.floor(turns + 0.5)) * TAU
    sin, cos = sine(angle), sine(TAU / 4 - tl.abs(angle))
    qkv += token * (HEADS + 2 * KV_HEADS) * WIDTH
    slot = tl.load(places + token).to(tl.int32) * KV_HEADS * WIDTH
    turn(qkv, q + token * HEADS * WIDTH, sin, cos, HEADS, WIDTH)
    turn(qkv + HEADS * WIDTH, k + slot, sin, cos, KV_HEADS, WIDTH)
    at = tl.arange(0, KV_HEADS * WIDTH)
    tl.store(v + slot + at, tl.load(qkv + (HEADS + KV_HEADS) * WIDTH + at))


@triton.jit
def sine(x: tl.tensor) -> tl.tensor:
    """For |x| up to π. `tl.sin` is longer, with loops for large angles."""
    square = x * x
    series = (square * 2.173257e-06 - 1.931627e-04) * square + 8.312388e-03
    return x * ((series * square - 0.1666326) * square + 0.9999846)
