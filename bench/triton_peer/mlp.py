"""`mlp` in Triton."""

import triton
import triton.language as tl

from .formats import half, matrix, narrow, operand, quantise, widen


@triton.jit
def mlp(
    x: tl.tensor,
    up: tl.tensor,
    bias: tl.tensor,
    down: tl.tensor,
    out: tl.tensor,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    STEP: tl.constexpr,
    FORM: tl.constexpr,
    SUM: tl.constexpr,
) -> None:
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    at = rows * WIDTH + tl.arange(0, WIDTH)[None, :]
    stored = tl.load(x + at)
    tokens = operand(stored, FORM)
    total = widen(stored, FORM).to(SUM)
    for start in range(0, 4 * WIDTH, STEP):
        seed = tl.load(bias + start + tl.arange(0, STEP)).to(SUM)[None, :].broadcast_to(ROWS, STEP)
        hidden = tl.dot(tokens, matrix(up + start * WIDTH, WIDTH, WIDTH, STEP), seed, out_dtype=SUM)
        active = quantise(tl.maximum(hidden.to(tl.float16), half(0.0)), FORM)
        total = tl.dot(active, matrix(down + start, 4 * WIDTH, STEP, WIDTH), total, out_dtype=SUM)
    tl.store(out + at, narrow(total, FORM))
