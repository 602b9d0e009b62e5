"""The choice of the next token. `tl.topk` has no indices, so they are packed with the keys."""

import triton
import triton.language as tl


@triton.jit
def flipped(bits: tl.tensor) -> tl.tensor:
    return bits ^ ((bits >> 31) & 0x7FFFFFFF)


@triton.jit
def sample(
    logits: tl.tensor,
    positions: tl.tensor,
    ids: tl.tensor,
    vocabulary: tl.tensor,
    temperature: tl.tensor,
    top_p: tl.tensor,
    seed: tl.tensor,
    K: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    row = tl.program_id(0)
    best = tl.full((K,), -(2**63), tl.int64)
    for start in range(0, vocabulary, BLOCK):
        tokens = start + tl.arange(0, BLOCK)
        more = tl.load(logits + row * vocabulary + tokens, tokens < vocabulary, float("-inf"))
        keys = (flipped(more.to(tl.int32, bitcast=True)).to(tl.int64) << 32) | (0x7FFFFFFF - tokens)
        best = tl.topk(tl.join(best, tl.topk(keys, K)).reshape(2 * K), K)
    values = flipped((best >> 32).to(tl.int32)).to(tl.float32, bitcast=True)
    sums = tl.cumsum(tl.exp((values - tl.max(values, 0)) / temperature), 0)
    total = tl.min(tl.where(sums >= tl.max(sums, 0) * top_p, sums, float("inf")), 0)
    position = tl.load(positions + row).to(tl.int32)
    a, b, c, d = tl.philox(seed, position >> 2, row, row * 0, row * 0)
    is_odd = position & 1 == 1
    word = tl.where(position & 2 == 2, tl.where(is_odd, d, c), tl.where(is_odd, b, a))
    draw = (word >> 8).to(tl.float32) * 2.0**-24 * total
    chosen = tl.where(temperature > 0, tl.sum((sums <= draw).to(tl.int32), 0), 0)
    token = tl.sum(tl.where(tl.arange(0, K) == chosen, 0x7FFFFFFF - best.to(tl.int32), 0), 0)
    tl.store(ids + row, token)
