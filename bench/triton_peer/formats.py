"""E4M3 and f16 arithmetic for the Triton kernels.

Triton converts E4M3 in software on AMD, and sm_90's `mma.sync` has no E4M3 products. So each kernel
has four forms, and the sweep picks one:
- `cast` uses Triton's conversions, and E4M3 products.
- `wide` uses Triton's conversions, but keeps operands and weights as f16.
- `bits` converts with f16 and integer arithmetic of its own, and has E4M3 products.
- `half` rounds in the same way, but keeps operands and weights as f16.
"""

import triton
import triton.language as tl


@triton.jit
def half(value: tl.constexpr) -> tl.tensor:
    """A Python number would promote the other operands of a function to f32."""
    return tl.full((), value, tl.float16)


@triton.jit
def clamp(x: tl.tensor, low: tl.constexpr, high: tl.constexpr) -> tl.tensor:
    return tl.clamp(x, half(low), half(high))


@triton.jit
def widen(x: tl.tensor, FORM: tl.constexpr) -> tl.tensor:
    """E4M3 to f16."""
    if FORM == "cast" or FORM == "wide":
        wide = x.to(tl.float16)
    else:
        bits = (x.to(tl.int8, bitcast=True).to(tl.int16) << 7) & ~0x4000
        wide = bits.to(tl.float16, bitcast=True) * 256.0
    return wide


@triton.jit
def operand(x: tl.tensor, FORM: tl.constexpr) -> tl.tensor:
    """E4M3 from memory, as a product takes it."""
    if FORM == "half" or FORM == "wide":
        x = widen(x, FORM)
    return x


@triton.jit
def narrow(x: tl.tensor, FORM: tl.constexpr) -> tl.tensor:
    """Rounds to E4M3, and saturates."""
    if FORM == "cast" or FORM == "wide":
        code = x.to(tl.float8e4nv)
    else:
        # Scaled, E4M3's subnormals are f16's, and one integer sum rounds to the nearest even.
        scaled = clamp(x.to(tl.float16), -448.0, 448.0) * 0.00390625
        bits = scaled.to(tl.uint16, bitcast=True)
        rounded = (bits + 63 + ((bits >> 7) & 1)) >> 7
        code = (rounded | ((bits >> 8) & 0x80)).to(tl.uint8).to(tl.float8e4nv, bitcast=True)
    return code


@triton.jit
def quantise(x: tl.tensor, FORM: tl.constexpr) -> tl.tensor:
    """Rounds to E4M3's values, as a product takes them."""
    if FORM == "half":
        # Adding a number with the right last place rounds to that place.
        x = clamp(x.to(tl.float16), -448.0, 448.0)
        power = (x.to(tl.int16, bitcast=True) & 0x7C00).to(tl.float16, bitcast=True)
        large = tl.maximum(power, half(0.015625))
        rounded = tl.fma(large, half(-192.0), tl.fma(large, half(192.0), x))
    else:
        rounded = operand(narrow(x, FORM), FORM)
    return rounded


@triton.jit
def matrix(
    weights: tl.tensor, STRIDE: tl.constexpr, DEPTH: tl.constexpr, COLUMNS: tl.constexpr
) -> tl.tensor:
    """Part of a weight, which is stored transposed: matrix units read along K."""
    return tl.load(weights + tl.arange(0, DEPTH)[:, None] + tl.arange(0, COLUMNS)[None, :] * STRIDE)
