"""The work that both sides do, and the configurations that Triton may choose from."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import triton.language as tl
from case import Array, Case, Shapes, Sizes, decode
from context import Context

from .attention import attention
from .matmul import matmul
from .mlp import mlp
from .swin import swin

# A kernel's constants in capitals, and Triton's own options.
Config = dict[str, Any]


@dataclass(frozen=True)
class Workload:
    # Our kernel's name. Its arguments and weights have the same names in `function`.
    name: str
    function: Any
    sizes: Sizes
    shapes: Callable[[Sizes], Shapes]
    grid: Callable[[Sizes, Config], tuple[int, int, int]]
    configs: Callable[[str], list[Config]]
    is_fused: bool = True

    def at(self, **sizes: int) -> "Workload":
        return replace(self, sizes=self.sizes | sizes)

    def case(self, context: Context) -> Case:
        return Case(context, self.name, self.sizes, self.shapes(self.sizes))

    def arguments(self, case: Case, config: Config) -> dict[str, Array | int]:
        """What the Triton kernel takes. Like ours, it may have its weights packed beforehand."""
        arguments: dict[str, Array | int] = {}
        for name in self.function.arg_names:
            if name in self.sizes:
                arguments[name] = self.sizes[name]
            elif name in case.arrays:
                array = case.arrays[name]
                if name in case.weights and array.dtype == np.uint8:
                    array = array.swapaxes(-1, -2)
                    array = decode(array).astype(np.float16) if config["FORM"] == "half" else array
                arguments[name] = np.ascontiguousarray(array)
        return arguments


def describe(config: Config) -> str:
    return " ".join(f"{name.removeprefix('num_').lower()}={v}" for name, v in config.items())


def keywords(config: Config) -> Config:
    """A configuration, as Triton takes it."""
    return config | ({"SUM": tl.dtype(config["SUM"])} if "SUM" in config else {})


def sweep(names: str, values: list[tuple[int, ...]], forms: list[Config]) -> list[Config]:
    return [dict(zip(names.split(), row, strict=True)) | form for form in forms for row in values]


def fused_forms(target: str) -> list[Config]:
    """Each form of formats.py that can win on a target. NVIDIA can also sum in f16."""
    if target.startswith("sm_"):
        return [{"FORM": "cast", "SUM": "fp16"}, {"FORM": "cast", "SUM": "fp32"}]
    forms = ["half"] if target == "gfx1100" else ["half", "cast", "bits"]
    return [{"FORM": form, "SUM": "fp32"} for form in forms]


def matmul_workload(element: str) -> Workload:
    def configs(target: str) -> list[Config]:
        step = 32 if element == "f16" else 64
        stages = 3 if target.startswith("sm_") else 2
        tiles: list[tuple[int, ...]] = [
            (128, 128, step, 4, stages),
            (128, 128, step, 4, stages - 1),
            (128, 128, 2 * step, 4, 2),
            (128, 128, 2 * step, 4, 1),
            (128, 128, 2 * step, 8, 2),
            (128, 256, step, 8, stages),
            (256, 128, step, 8, 2),
            (64, 128, 2 * step, 4, 2),
        ]
        form = "half" if (element, target) == ("e4m3", "gfx1100") else "cast"
        return sweep("ROWS COLUMNS STEP num_warps num_stages", tiles, [{"FORM": form}])

    return Workload(
        f"matmul_{element}",
        matmul,
        {"m": 256, "n": 256, "k": 1024},
        lambda s: {"a": (s["m"], s["k"]), "b": (s["k"], s["n"]), "c": (s["m"], s["n"])},
        lambda s, c: (s["m"] // c["ROWS"], s["n"] // c["COLUMNS"], 1),
        configs,
        is_fused=False,
    )


def mlp_workload(width: int, tiles: list[tuple[int, ...]]) -> Workload:
    def configs(target: str) -> list[Config]:
        wide = [form for form in fused_forms(target) if form["SUM"] == "fp32"]
        forms: list[Config] = [{"FORM": form["FORM"], "WIDTH": width} for form in wide]
        return sweep("ROWS STEP num_warps num_stages", tiles[: 12 // len(forms)], forms)

    return Workload(
        f"mlp_{width}",
        mlp,
        {"tokens": 512},
        lambda s: dict.fromkeys(["x", "out"], (s["tokens"], width)),
        lambda s, c: (s["tokens"] // c["ROWS"], 1, 1),
        configs,
    )


def attention_configs(target: str) -> list[Config]:
    tiles: list[tuple[int, ...]] = [
        (128, 64, 4, 2),
        (64, 64, 4, 2),
        (128, 32, 2, 1),
        (64, 64, 2, 1),
    ]
    return sweep("ROWS STEP num_warps num_stages", tiles, fused_forms(target))


def swin_configs(target: str) -> list[Config]:
    tiles: list[tuple[int, ...]] = [(1, 4, 1), (4, 4, 1), (1, 2, 1), (4, 2, 1)]
    return sweep("WINDOWS num_warps num_stages", tiles, fused_forms(target))


def swin_grid(sizes: Sizes, config: Config) -> tuple[int, int, int]:
    across = -(-(sizes["width"] + sizes["shift_x"]) // (8 * config["WINDOWS"]))
    return across, -(-(sizes["height"] + sizes["shift_y"]) // 8), 1


SWIN = Workload(
    "k_swin_1h_32_fp8",
    swin,
    {"height": 64, "width": 64, "shift_y": 0, "shift_x": 0},
    lambda s: dict.fromkeys(["x", "out"], (s["height"], s["width"], 32)),
    swin_grid,
    swin_configs,
)
WORKLOADS = [
    matmul_workload("f16"),
    matmul_workload("e4m3"),
    mlp_workload(
        64, [(128, 64, 4, 2), (64, 64, 4, 2), (128, 32, 4, 1), (64, 32, 2, 1), (128, 128, 4, 1)]
    ),
    mlp_workload(
        256, [(64, 32, 4, 2), (64, 64, 4, 1), (128, 32, 8, 1), (32, 64, 4, 1), (128, 64, 8, 2)]
    ),
    Workload(
        "k_attention2",
        attention,
        # The bottleneck of a 1920×1080 frame.
        {"tokens": 640},
        lambda s: dict.fromkeys("qkv", (32, s["tokens"], 32)) | {"out": (s["tokens"], 1024)},
        lambda s, c: (s["tokens"] // c["ROWS"], 32, 1),
        attention_configs,
    ),
    SWIN,
]
