"""`k_attention2` in Triton."""

import triton
import triton.language as tl

from .formats import clamp, half, narrow, operand, quantise


@triton.jit
def exp_global(s: tl.tensor) -> tl.tensor:
    a = clamp(tl.fma(s, half(0.08953857421875), half(1.708984375)), 1.439453125, 1.9775390625)
    return ((a.to(tl.uint16, bitcast=True) << 4) + 0x4000).to(tl.float16, bitcast=True)


@triton.jit
def attention(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    out: tl.tensor,
    tokens: tl.tensor,
    ROWS: tl.constexpr,
    STEP: tl.constexpr,
    FORM: tl.constexpr,
    SUM: tl.constexpr,
) -> None:
    head = tl.program_id(1)
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    channels = tl.arange(0, 32)[None, :]
    queries = operand(tl.load(q + (head * tokens + rows) * 32 + channels), FORM)
    at = (head * tokens + tl.arange(0, STEP)[:, None]) * 32 + channels
    k += at
    v += at
    attended = tl.zeros((ROWS, 32), tl.float32)
    total = tl.zeros((ROWS,), tl.float16)
    for _ in range(0, tokens, STEP):
        scores = tl.dot(queries, tl.trans(operand(tl.load(k), FORM)), out_dtype=SUM)
        e = exp_global(scores.to(tl.float16))
        total += tl.sum(e, 1)
        attended = tl.dot(quantise(e, FORM), operand(tl.load(v), FORM), attended)
        k += STEP * 32
        v += STEP * 32
    share = tl.fdiv(1.0, tl.maximum(total.to(tl.float32), 6.2e-5))
    tl.store(out + rows * 1024 + head * 32 + channels, narrow(attended * share[:, None], FORM))
