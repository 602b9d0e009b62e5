"""Descriptors, devices and a fresh process, for the tests."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

FOLDER = tempfile.TemporaryDirectory()
DEVICES = ["cpu", "vulkan", "emu:sm_89", "emu:gfx1201", "emu:spirv-xe2"]

AXPY = """version = 1
scalar = [{ name = "m" }, { name = "n" }, { name = "a", type = "f32" }]
grid = [{ name = "rows", over = "tiles(m, 4)" }, { name = "columns", over = "tiles(n, 8)" }]
tensor = [
    { name = "x", type = "element", shape = ["m", "n"] },
    { name = "y", type = "element", shape = ["m", "n"] },
    { name = "out", type = "element", shape = ["m", "n"], output = true },
]
parameters = { element = "f32" }
[[phase]]
name = "sum"
value = "a * x[rows, columns] + y[rows, columns]"
epilogue = ["element", "store(out[rows, columns])"]
"""
# It writes only where `places` says, and adds to `total`.
MARK = """version = 1
tensor = [
    { name = "places", type = "i32", shape = [2] },
    { name = "marks", type = "f32", shape = [8], output = true },
    { name = "total", type = "f32", shape = [4], output = true },
]
phase = [
    { name = "marked", value = "store(1, marks[places])" },
    { name = "counted", value = "store(total + 1, total)" },
]
"""
NETWORK = """version = 1
inputs = [{ name = "x", type = "f16", shape = ["batch", "tokens", 16] }]
outputs = { y = "sum", hidden = "layers.0" }
parameters = { batch = 1, tokens = 4 }
state.before = { type = "f16", shape = ["batch", "tokens", 16], from = "sum" }
step = [
    { name = "layers", kernel = "nn/linear", repeat = 2, parameters.activation = "relu" },
    { name = "sum", kernel = "nn/add", inputs = { x = "layers", y = "before" } },
]
"""


def saved(name, text):
    path = Path(FOLDER.name) / name
    path.write_text(text)
    return path


def integers(*shape, dtype="f4", seed=0):
    """Small ones, so that every sum is exact."""
    return np.random.default_rng([seed, *shape]).integers(-2, 3, shape).astype(dtype)


def network_weights():
    shapes = {"weight": (16, 16), "bias": (16,)}
    return {
        f"layers.{n}.{name}": integers(*shape, seed=n)
        for n in (0, 1)
        for name, shape in shapes.items()
    }


def network(x):
    """Its first layer's result, and its second's."""
    weights, results = network_weights(), []
    for n in (0, 1):
        x = np.maximum(x @ weights[f"layers.{n}.weight"].T + weights[f"layers.{n}.bias"], 0)
        results.append(x)
    return results


def in_new_process(*arguments, **variables):
    done = subprocess.run(
        [sys.executable, *arguments],
        env=os.environ | variables,
        cwd=Path(__file__).parent,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
