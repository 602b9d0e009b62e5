"""Weights to GGUF's block formats."""

import triton
import triton.language as tl


@triton.jit
def quantise(
    w: tl.tensor, out: tl.tensor, blocks: tl.tensor, BITS: tl.constexpr, ROWS: tl.constexpr
) -> None:
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    values = tl.load(w + rows * 32 + tl.arange(0, 32)[None, :], rows < blocks, 0.0).to(tl.float32)
    low, high = tl.min(values, 1, keep_dims=True), tl.max(values, 1, keep_dims=True)
    peak = tl.where(high >= -low, high, low)
    scale = peak * -0.125 if BITS == 4 else tl.div_rn(tl.abs(peak), 127.0)
    steps = values * tl.where(scale == 0, 0.0, tl.div_rn(1.0, scale))
    # The sum rounds to the nearest whole number.
    codes = (steps + 12582912.0).to(tl.int32, bitcast=True) - 0x4B400000
    if BITS == 4:
        first, second = (tl.minimum(codes, 7) + 8).reshape(ROWS, 2, 16).permute(0, 2, 1).split()
        codes = first | (second << 4)
    out += rows * (2 + 4 * BITS)
    tl.store(out.to(tl.pointer_type(tl.float16)), scale.to(tl.float16), rows < blocks)
    tl.store(out + 2 + tl.arange(0, 4 * BITS)[None, :], codes.to(tl.uint8), rows < blocks)
