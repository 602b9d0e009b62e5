"""`attention` in Triton: FlashAttention-2, for sizes that are multiples of its tiles."""

import triton
import triton.language as tl

LOG2_E_OVER_8 = tl.constexpr(0.18033688011112042)


@triton.jit
def flash_attention(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    out: tl.tensor,
    queries: tl.tensor,
    keys: tl.tensor,
    ROWS: tl.constexpr,
    STEP: tl.constexpr,
) -> None:
    head, channels = tl.program_id(1), tl.arange(0, 64)[None, :]
    rows = head * queries + tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    query = tl.load(q + rows * 64 + channels)
    at = (head * keys + tl.arange(0, STEP)[:, None]) * 64 + channels
    k += at
    v += at
    peak = tl.full((ROWS,), -1e30, tl.float32)
    total = tl.zeros((ROWS,), tl.float32)
    attended = tl.zeros((ROWS, 64), tl.float32)
    for _ in range(0, keys, STEP):
        products = tl.dot(query, tl.trans(tl.load(k)))
        next_peak = tl.maximum(peak, tl.max(products, 1) * LOG2_E_OVER_8)
        probabilities = tl.exp2(products * LOG2_E_OVER_8 - next_peak[:, None])
        rescale = tl.exp2(peak - next_peak)
        total = total * rescale + tl.sum(probabilities, 1)
        attended = tl.dot(probabilities.to(tl.float16), tl.load(v), attended * rescale[:, None])
        peak = next_peak
        k += STEP * 64
        v += STEP * 64
    tl.store(out + rows * 64 + channels, (attended * tl.fdiv(1.0, total)[:, None]).to(tl.float16))
