"""`k_swin_1h_32_fp8` in Triton. A program takes a run of windows, and loads the weights once."""

import triton
import triton.language as tl

from .formats import clamp, half, matrix, narrow, operand, quantise, widen

EPSILON = tl.constexpr(1040 / 2**24)


@triton.jit
def act(x: tl.tensor) -> tl.tensor:
    t = clamp(x, -4.0, 4.0)
    slope = tl.fma(tl.abs(t), half(-0.055908203125), half(0.447265625))
    return x * tl.fma(t, slope, half(0.89453125))


@triton.jit
def exp_window(s: tl.tensor) -> tl.tensor:
    a = clamp(tl.fma(s, half(0.044921875), half(1.30078125)), 1.03125, 1.5693359375)
    return ((a.to(tl.uint16, bitcast=True) << 5) + 0x8000).to(tl.float16, bitcast=True)


@triton.jit
def inverse_length(v: tl.tensor) -> tl.tensor:
    square = tl.sum(v * v, 1).to(tl.float32)
    return tl.rsqrt(tl.maximum(square, EPSILON)).to(tl.float16)[:, None]


@triton.jit
def swin(
    x: tl.tensor,
    w1: tl.tensor,
    w2: tl.tensor,
    ffn_skip: tl.tensor,
    qkv: tl.tensor,
    prior: tl.tensor,
    scale: tl.tensor,
    proj: tl.tensor,
    attn_skip: tl.tensor,
    out: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    shift_y: tl.tensor,
    shift_x: tl.tensor,
    WINDOWS: tl.constexpr,
    FORM: tl.constexpr,
    SUM: tl.constexpr,
) -> None:
    token, channels = tl.arange(0, 64)[:, None], tl.arange(0, 32)[None, :]
    up, down = matrix(w1, 32, 32, 128), matrix(w2, 128, 128, 32)
    to_q, to_k = matrix(qkv, 32, 32, 32), matrix(qkv + 32 * 32, 32, 32, 32)
    to_v, to_out = matrix(qkv + 64 * 32, 32, 32, 32), matrix(proj, 32, 32, 32)
    ffn_gain, attn_gain = tl.load(ffn_skip + channels), tl.load(attn_skip + channels)
    priors, sharpness = tl.load(prior + token * 64 + tl.arange(0, 64)[None, :]), tl.load(scale)
    row = tl.program_id(1) * 8 - shift_y + (token >> 5) * 4 + ((token >> 2) & 3)
    first = tl.program_id(0) * (8 * WINDOWS) - shift_x + ((token >> 4) & 1) * 4 + (token & 3)

    for window in range(WINDOWS):
        column = first + 8 * window
        inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
        at = (row * width + column) * 32 + channels
        stored = tl.load(x + at, inside, 0.0)

        hidden = act(tl.dot(operand(stored, FORM), up, out_dtype=SUM).to(tl.float16))
        seed = (widen(stored, FORM) * ffn_gain).to(tl.float32)
        y = tl.dot(quantise(hidden, FORM), down, seed).to(tl.float16)

        yq = quantise(y, FORM)
        q = tl.dot(yq, to_q, out_dtype=SUM).to(tl.float16)
        k = tl.dot(yq, to_k, out_dtype=SUM).to(tl.float16)
        v = quantise(tl.dot(yq, to_v, out_dtype=SUM), FORM)
        q = quantise(q * (inverse_length(q) * sharpness), FORM)
        k = quantise(k * inverse_length(k), FORM)
        e = exp_window(tl.dot(q, tl.trans(k), priors.to(SUM), out_dtype=SUM).to(tl.float16))
        share = tl.fdiv(1.0, tl.maximum(tl.sum(e, 1).to(tl.float32), EPSILON)).to(tl.float16)
        attended = tl.dot(quantise(e * share[:, None], FORM), v, out_dtype=SUM)
        z = tl.dot(quantise(attended, FORM), to_out, (y * attn_gain).to(SUM), out_dtype=SUM)
        tl.store(out + at, narrow(z, FORM), inside)
