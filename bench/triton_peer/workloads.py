"""The work that both sides do, and the configurations that Triton may choose from."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import triton.language as tl
from case import Array, Case, Sizes, decode
from context import Context

from .attention import attention
from .flash_attention import flash_attention
from .matmul import matmul
from .mlp import mlp
from .swin import swin

# A kernel's constants in capitals, and Triton's own options.
Config = dict[str, Any]
# The choices for some keys of a configuration. A search starts from the first.
Axis = list[Config]


@dataclass(frozen=True)
class Workload:
    # Our kernel's name. Its arguments and weights have the same names in `function`.
    name: str
    function: Any
    sizes: Sizes
    # Few enough for the emulator, and with the same alignment, so that one binary serves both.
    check_sizes: Sizes
    grid: Callable[[Any, Config], tuple[int, int, int]]
    # For a target.
    axes: Callable[[str], list[Axis]]
    # For the estimator, the number that all of a tensor holds, where a loop depends on it.
    contents: dict[str, int] = field(default_factory=dict)

    def at(self, **sizes: int) -> "Workload":
        return replace(self, sizes={**self.sizes, **sizes})

    def case(self, context: Context, sizes: Sizes) -> Case:
        return Case(context, self.name, sizes)

    def all_configs(self, target: str) -> list[Config]:
        """The first is where a search starts."""
        return [
            {name: value for choice in choices for name, value in choice.items()}
            for choices in itertools.product(*self.axes(target))
        ]

    def arguments(self, case: Case, config: Config) -> dict[str, Array | float]:
        """What the Triton kernel takes. Like ours, it may have its weights packed beforehand."""
        arguments: dict[str, Array | float] = {}
        for name in self.function.arg_names:
            if name in case.sizes:
                arguments[name] = case.sizes[name]
            elif name in case.arrays:
                array = case.arrays[name]
                if name in case.weights and array.dtype == np.uint8:
                    array = array.swapaxes(-1, -2)
                    if config["FORM"] in ("half", "wide"):
                        array = decode(array, "e4m3").astype(np.float16)
                arguments[name] = np.ascontiguousarray(array)
        return arguments


def describe(config: Config) -> str:
    return " ".join(f"{name.removeprefix('num_').lower()}={v}" for name, v in config.items())


def keywords(config: Config) -> Config:
    """A configuration, as Triton takes it."""
    return config | ({"SUM": tl.dtype(config["SUM"])} if "SUM" in config else {})


def axis(names: str, *choices: object) -> Axis:
    """Each choice is a value for the one name, or a tuple with one for each."""
    rows = (choice if isinstance(choice, tuple) else (choice,) for choice in choices)
    return [dict(zip(names.split(), row, strict=True)) for row in rows]


def forms(target: str) -> Axis:
    """Each form of formats.py that can win on a target."""
    if target.startswith("sm_"):
        return axis("FORM", "wide", "cast") if target == "sm_90" else axis("FORM", "cast")
    return axis("FORM", "half") if target == "gfx1100" else axis("FORM", "bits", "half", "cast")


def sums(target: str) -> Axis:
    """For kernels of ours that may sum in f16, which is faster only on NVIDIA."""
    return axis("SUM", "fp16", "fp32") if target.startswith("sm_") else axis("SUM", "fp32")


def stages(target: str) -> Axis:
    return axis("num_stages", 3, 2, 4) if target.startswith("sm_") else axis("num_stages", 2, 1, 3)


def matmul_workloads(element: str) -> list[Workload]:
    def workload(
        sizes: tuple[int, ...], check: tuple[int, ...], tiles: Axis, steps: list[int]
    ) -> Workload:
        def axes(target: str) -> list[Axis]:
            form = "half" if (element, target) == ("e4m3", "gfx1100") else "cast"
            depths = (step_bytes // (2 if element == "f16" else 1) for step_bytes in steps)
            fixed = axis("FORM RAGGED", (form, sizes[2] % 256 != 0))
            return [tiles, axis("STEP", *depths), stages(target), fixed]

        return Workload(
            f"matmul_{element}",
            matmul,
            dict(zip("mnk", sizes, strict=True)),
            dict(zip("mnk", check, strict=True)),
            lambda s, c: (-(-s["m"] // c["ROWS"]), -(-s["n"] // c["COLUMNS"]), 1),
            axes,
        )

    names = "ROWS COLUMNS num_warps"
    large = axis(names, (128, 128, 4), (256, 128, 8), (128, 256, 8), (128, 128, 8))
    flat = axis(names, (16, 32, 2), (16, 32, 4), (16, 64, 4), (16, 128, 4))
    middling = axis(names, (128, 64, 4), (64, 64, 4), (64, 128, 4), (128, 128, 8))
    return [
        workload((4096, 4096, 4096), (256, 256, 512), large, [64, 128]),
        workload((16, 4096, 4096), (16, 256, 2048), flat, [256, 512, 128]),
        workload((1000, 1000, 1000), (136, 136, 328), middling, [64, 128]),
    ]


def mlp_workload(width: int, tokens: int, tiles: Axis) -> Workload:
    return Workload(
        f"mlp_{width}",
        mlp,
        {"tokens": tokens},
        {"tokens": 256},
        lambda s, c: (s["tokens"] // c["ROWS"], 1, 1),
        lambda target: [
            forms(target),
            tiles,
            axis("STEP", 32, 64),
            axis("num_stages", 2, 1, 3),
            axis("WIDTH", width),
        ],
    )


def attention_axes(target: str) -> list[Axis]:
    tiles = axis("ROWS num_warps", (128, 4), (64, 4), (128, 8))
    return [tiles, axis("STEP", 64, 32, 128), axis("num_stages", 2, 1, 3)]


def swin_axes(target: str) -> list[Axis]:
    runs = axis("WINDOWS num_stages", (4, 1), (1, 1), (4, 2), (8, 1))
    return [forms(target), sums(target), axis("num_warps", 4, 2), runs]


def swin_grid(sizes: dict[str, int], config: Config) -> tuple[int, int, int]:
    across = -(-(sizes["width"] + sizes["shift_x"]) // (8 * config["WINDOWS"]))
    return across, -(-(sizes["height"] + sizes["shift_y"]) // 8), 1


SWIN = Workload(
    "k_swin_1h_32_fp8",
    swin,
    # The first level of a 1920×1080 frame.
    {"height": 576, "width": 960, "shift_y": 0, "shift_x": 0},
    {"height": 16, "width": 64, "shift_y": 0, "shift_x": 0},
    swin_grid,
    swin_axes,
)
FUSED = [
    SWIN,
    mlp_workload(64, 262_144, axis("ROWS num_warps", (128, 4), (64, 4), (256, 8))),
    mlp_workload(256, 65_536, axis("ROWS num_warps", (64, 4), (128, 8), (64, 8))),
    Workload(
        "attention",
        flash_attention,
        {"heads": 64, "queries": 1024, "keys": 1024},
        {"heads": 2, "queries": 128, "keys": 384},
        lambda s, c: (s["queries"] // c["ROWS"], s["heads"], 1),
        attention_axes,
    ),
    Workload(
        "k_attention2",
        attention,
        # About the bottleneck of a 4K frame.
        {"tokens": 2048},
        {"tokens": 128},
        lambda s, c: (s["tokens"] // c["ROWS"], 32, 1),
        lambda target: [forms(target), sums(target), *attention_axes(target)],
    ),
]
MATMULS = [*matmul_workloads("f16"), *matmul_workloads("e4m3")]
