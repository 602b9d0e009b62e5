"""The library's kernels at the sizes of a model of 7 billion weights, and Triton's choices."""

import math
from collections.abc import Callable
from typing import Any

from case import Sizes

from ..workloads import Axis, Config, Workload, axis, stages
from . import attention, convolution, linear, quantise, rows, sampling

WIDTH, HIDDEN, TOKENS = 4096, 14336, 2048
HEADS = {"HEADS": 32, "KV_HEADS": 8, "WIDTH": 128}
TILES = "ROWS COLUMNS num_warps"
# The sizes that are timed, each with the one that is checked.
Pairs = dict[str, tuple[float, float]]


def twin(
    name: str,
    function: Any,
    sizes: Pairs,
    grid: Callable[[Sizes, Config], tuple[float, ...]],
    fixed: Config,
    *axes: Axis | Callable[[str], Axis],
    contents: dict[str, int] | None = None,
) -> Workload:
    """`grid` may have fractions, which are rounded up."""
    timed, checked = ({key: pair[side] for key, pair in sizes.items()} for side in (0, 1))

    def whole_grid(sizes: Sizes, config: Config) -> tuple[int, int, int]:
        x, y, z, *_ = (*map(math.ceil, grid(sizes, config)), 1, 1)
        return x, y, z

    def choices(target: str) -> list[Axis]:
        return [[fixed], *(it(target) if callable(it) else it for it in axes)]

    return Workload(name, function, timed, checked, whole_grid, choices, contents or {})


def by_rows(function: Any, **fixed: float) -> Workload:
    sizes, warps = {"rows": (TOKENS, 16)}, axis("num_warps", 4, 8, 16)
    config = {"WIDTH": WIDTH} | fixed
    return twin(function.__name__, function, dict(sizes), lambda s, _: (s["rows"],), config, warps)


def products(name: str, function: Any, sizes: Pairs, fixed: Config, *axes: Any) -> Workload:
    def grid(sizes: Sizes, config: Config) -> tuple[float, float]:
        return sizes["m"] / config["ROWS"], sizes["n"] / config["COLUMNS"]

    return twin(name, function, sizes, grid, fixed, *axes, stages)


def decoding(function: Any, *axes: Any) -> Workload:
    """A batch of 16 tokens through a layer of the MLP."""
    tiles = axis(TILES, (16, 64, 4), (16, 32, 4), (16, 32, 2), (16, 128, 4))
    sizes: Pairs = {"m": (16, 16), "n": (HIDDEN, 128)}
    steps = axis("STEP", 128, 64)
    return products(function.__name__, function, sizes, {"K": WIDTH}, *axes, tiles, steps)


def vector(function: Any) -> Workload:
    tiles = axis("COLUMNS STEP num_warps", (4, 1024, 4), (8, 512, 4), (1, 4096, 4), (16, 256, 4))
    sizes: Pairs = {"n": (HIDDEN, 16)}
    return twin(
        function.__name__,
        function,
        sizes,
        lambda s, c: (s["n"] / c["COLUMNS"],),
        {"K": WIDTH},
        tiles,
    )


def scaled(types: str, total: str) -> Workload:
    sizes: Pairs = {"m": (TOKENS, 32), "n": (WIDTH, 256), "k": (WIDTH, 256)}
    steps = axis("STEP", 64, 128)
    return products(
        f"scaled_matmul_{types}", linear.scaled_matmul, sizes, {"SUM": total}, LARGE, steps
    )


def quantising(bits: int) -> Workload:
    # A fused product would round once too few.
    fixed, sizes = {"BITS": bits, "enable_fp_fusion": False}, {"blocks": (WIDTH * 128, 128)}
    return twin(
        f"quantise_q{bits}_0",
        quantise.quantise,
        dict(sizes),
        lambda s, c: (s["blocks"] / c["ROWS"],),
        fixed,
        axis("ROWS num_warps", (64, 4), (32, 4), (128, 4)),
    )


LARGE = axis(TILES, (128, 128, 4), (128, 128, 8), (128, 256, 8), (256, 128, 8))
BLOCKS = axis("BLOCK num_warps", (1024, 4), (2048, 4), (2048, 8))
DENSE: Pairs = {"m": (TOKENS, 32), "n": (WIDTH, 256)}
LIBRARY = [
    by_rows(rows.softmax),
    by_rows(rows.rms_norm, EPSILON=1e-5),
    by_rows(rows.layer_norm, EPSILON=1e-5),
    by_rows(rows.cumsum),
    twin(
        "dropout",
        rows.dropout,
        {"rows": (TOKENS, 16), "width": (WIDTH, 1040), "p": (0.1, 0.1), "seed": (7, 7)},
        lambda s, c: (s["width"] / c["BLOCK"], s["rows"]),
        {},
        BLOCKS,
    ),
    # The estimator takes all of a buffer to be read, so the table has as many rows as are used.
    twin(
        "embedding",
        rows.embedding,
        {"tokens": (TOKENS, 16), "vocabulary": (TOKENS, 16)},
        lambda s, _: (s["tokens"],),
        {"WIDTH": WIDTH},
        axis("num_warps", 4, 8),
    ),
    twin(
        "swiglu",
        rows.swiglu,
        {"rows": (512, 2)},
        lambda s, c: (HIDDEN / c["BLOCK"], s["rows"]),
        {"WIDTH": HIDDEN},
        BLOCKS,
    ),
    twin(
        "rope",
        attention.rope,
        {"tokens": (TOKENS, 1), "slots": (TOKENS, 1)},
        lambda s, _: (s["tokens"],),
        HEADS | {"LOG2_THETA": math.log2(10_000)},
        axis("num_warps", 4, 2, 8),
    ),
    twin(
        "flash_attention",
        attention.flash_attention,
        {"queries": (TOKENS, 48), "keys": (TOKENS, 208)},
        lambda s, c: (s["queries"] / c["ROWS"], 32),
        HEADS,
        axis("ROWS num_warps", (128, 8), (64, 4), (128, 4)),
        axis("STEP", 32, 64),
        axis("num_stages", 2, 1, 3),
    ),
    twin(
        "paged_attention",
        attention.paged_attention,
        {"sequences": (32, 2), "pages": (128, 16), "slots": (65536, 256)},
        lambda s, _: (8, s["sequences"]),
        HEADS | {"PAGE": 16, "num_warps": 4},
        axis("STEP", 64, 32, 128),
        axis("num_stages", 2, 1, 3),
        contents={"lengths": TOKENS},
    ),
    *map(vector, [linear.gemv, linear.gemv_q8_0, linear.gemv_q4_0]),
    products("linear", linear.linear, DENSE, {"K": WIDTH}, LARGE, axis("STEP", 32, 64)),
    *map(
        decoding, [linear.linear_q8_0, linear.linear_q4_0, linear.linear_gptq, linear.linear_mxfp4]
    ),
    decoding(linear.linear_mxfp8, axis("FORM", "cast", "bits")),
    products(
        "grouped_linear",
        linear.grouped_linear,
        DENSE | {"experts": (8, 2)},
        {"K": WIDTH},
        axis(TILES, (64, 128, 4), (64, 256, 4), (64, 256, 8)),
        axis("STEP", 32, 64),
    ),
    *(scaled(f"e4m3_{output}", "fp32") for output in ["f16", "bf16", "f32"]),
    scaled("i8_f16", "int32"),
    twin(
        "convolution",
        convolution.convolution,
        {"images": (8, 1), "height": (64, 16), "width": (64, 16)},
        lambda s, c: (s["height"] * s["width"] / c["ROWS"], 256 / c["COLUMNS"], s["images"]),
        {"SIDE": 3, "INPUTS": 256, "OUTPUTS": 256},
        LARGE,
        axis("STEP", 32, 64),
        stages,
    ),
    twin(
        "sample",
        sampling.sample,
        {
            "rows": (32, 4),
            "vocabulary": (32000, 2512),
            "temperature": (0.8, 0.8),
            "top_p": (0.9, 0.9),
            "seed": (7, 7),
        },
        lambda s, _: (s["rows"],),
        {"K": 64},
        axis("BLOCK num_warps", (2048, 8), (1024, 4), (4096, 16)),
    ),
    quantising(8),
    quantising(4),
]
