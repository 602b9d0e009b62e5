"""`mlp` in Triton."""

import triton
import triton.language as tl

from .formats import matrix, narrow, operand, quantise, widen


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
) -> None:
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    at = rows * WIDTH + tl.arange(0, WIDTH)[None, :]
    stored = tl.load(x + at)
    tokens = operand(stored, FORM)
    total = widen(stored, FORM).to(tl.float32)
    for start in range(0, 4 * WIDTH, STEP):
        biases = tl.load(bias + start + tl.arange(0, STEP)).to(tl.float32)
        seed = biases[None, :].broadcast_to(ROWS, STEP)
        hidden = tl.dot(tokens, matrix(up + start * WIDTH, WIDTH, WIDTH, STEP), seed)
        active = quantise(tl.maximum(hidden, 0.0), FORM)
        total = tl.dot(active, matrix(down + start, 4 * WIDTH, STEP, WIDTH), total)
    tl.store(out + at, narrow(total, FORM))
