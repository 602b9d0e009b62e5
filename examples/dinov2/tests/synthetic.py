"""Writes a synthetic model, a photograph, and NumPy's answer for them in f64.

Usage: synthetic.py FOLDER SIZE
"""

import json
import math
import struct
import sys
import zlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
WIDTH, HEADS, PATCH, TRAINED_SIDE = 384, 6, 14, 37
BLOCK = "encoder.layer.0"


def synthetic_model(random: np.random.Generator) -> dict[str, Array]:
    """One block, in which every tensor matters to the result."""
    model = {
        "embeddings.cls_token": random.normal(size=(1, 1, WIDTH)),
        "embeddings.position_embeddings": random.normal(size=(1, 1 + TRAINED_SIDE**2, WIDTH)),
    }
    layers = {
        "embeddings.patch_embeddings.projection": (WIDTH, 3, PATCH, PATCH),
        f"{BLOCK}.mlp.fc1": (4 * WIDTH, WIDTH),
        f"{BLOCK}.mlp.fc2": (WIDTH, 4 * WIDTH),
    }
    for part in ["attention.query", "attention.key", "attention.value", "output.dense"]:
        layers[f"{BLOCK}.attention.{part}"] = (WIDTH, WIDTH)
    for name, shape in layers.items():
        model[f"{name}.weight"] = random.normal(0, 1.3 / math.sqrt(math.prod(shape[1:])), shape)
        model[f"{name}.bias"] = random.normal(0, 0.5, shape[0])
    for name in [f"{BLOCK}.norm1", f"{BLOCK}.norm2", "layernorm"]:
        model[f"{name}.weight"] = random.uniform(0.5, 1.5, WIDTH)
        model[f"{name}.bias"] = random.normal(0, 0.5, WIDTH)
    for number in [1, 2]:
        model[f"{BLOCK}.layer_scale{number}.lambda1"] = random.normal(size=WIDTH)
    return model


def safetensors(model: dict[str, Array]) -> bytes:
    header, data = {}, b""
    for name, tensor in model.items():
        offsets = [len(data), len(data) + 4 * tensor.size]
        header[name] = {"dtype": "F32", "shape": tensor.shape, "data_offsets": offsets}
        data += tensor.astype("<f4").tobytes()
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def png(rgb: NDArray[np.uint8]) -> bytes:
    header = b"IHDR" + struct.pack(">II5B", rgb.shape[1], rgb.shape[0], 8, 2, 0, 0, 0)
    data = b"IDAT" + zlib.compress(b"".join(b"\0" + row.tobytes() for row in rgb))
    chunks = [
        (len(it) - 4).to_bytes(4) + it + zlib.crc32(it).to_bytes(4)
        for it in [header, data, b"IEND"]
    ]
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunks)


def cubic(distance: Array, a: float) -> Array:
    x = np.abs(distance)
    near, far = np.polyval([a + 2, -a - 3, 0, 1], x), a * np.polyval([1, -5, 8, -4], x)
    return np.where(x < 1, near, np.where(x < 2, far, 0))


def middles(old: int, new: int) -> Array:
    return (np.arange(new)[:, None] + 0.5) * old / new - 0.5


def crop(rgb: Array, size: int) -> Array:
    """Scales and crops the columns, and then the rows."""
    shorter = min(rgb.shape[:2])
    for _ in range(2):
        old = rgb.shape[1]
        new = size * 256 // 224 * old // shorter
        shares = cubic((np.arange(old) - middles(old, new)) / max(old / new, 1), -0.5)
        shares = (shares / shares.sum(1, keepdims=True))[(new - size) // 2 :][:size]
        rgb = np.tensordot(shares, rgb, (1, 1)).round().clip(0, 255)
    return rgb


def network(model: dict[str, Array], rgb: Array, side: int) -> Array:
    def linear(x: Array, name: str) -> Array:
        weight = model[f"{name}.weight"]
        return x @ weight.reshape(len(weight), -1).T + model[f"{name}.bias"]

    def norm(x: Array, name: str) -> Array:
        unit: Array = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-6)
        return unit * model[f"{name}.weight"] + model[f"{name}.bias"]

    pixels = (rgb / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    patches = pixels.reshape(side, PATCH, side, PATCH, 3).transpose(0, 2, 4, 1, 3)
    x = linear(patches.reshape(side * side, -1), "embeddings.patch_embeddings.projection")
    positions = model["embeddings.position_embeddings"][0]
    grid = np.pad(
        positions[1:].reshape(TRAINED_SIDE, TRAINED_SIDE, -1), [(2, 2), (2, 2), (0, 0)], "edge"
    )
    shares = cubic(np.arange(-2, TRAINED_SIDE + 2) - middles(TRAINED_SIDE, side), -0.75)
    x += np.einsum("ya,xb,abc->yxc", shares, shares, grid, optimize=True).reshape(x.shape)
    x = np.vstack([model["embeddings.cls_token"][0] + positions[0], x])

    q, k, v = (
        linear(norm(x, f"{BLOCK}.norm1"), f"{BLOCK}.attention.attention.{part}")
        .reshape(len(x), HEADS, -1)
        .swapaxes(0, 1)
        for part in ["query", "key", "value"]
    )
    powers = np.exp(q @ k.swapaxes(1, 2) / 8)
    heads = (powers / powers.sum(2, keepdims=True) @ v).swapaxes(0, 1).reshape(x.shape)
    x += model[f"{BLOCK}.layer_scale1.lambda1"] * linear(heads, f"{BLOCK}.attention.output.dense")
    hidden = linear(norm(x, f"{BLOCK}.norm2"), f"{BLOCK}.mlp.fc1")
    hidden *= (1 + np.vectorize(math.erf)(hidden / math.sqrt(2))) / 2
    x += model[f"{BLOCK}.layer_scale2.lambda1"] * linear(hidden, f"{BLOCK}.mlp.fc2")
    return norm(x, "layernorm")


def main(folder: Path, size: int) -> None:
    random, side = np.random.default_rng(1), size // PATCH
    model = synthetic_model(random)
    # Squares of 9 pixels, in a picture that must be both shrunk and cropped.
    rgb = random.integers(0, 256, (23, 31, 3), np.uint8).repeat(9, 0).repeat(9, 1)
    tokens = network(model, crop(rgb.astype(np.float64), size), side)
    (folder / "model.safetensors").write_bytes(safetensors(model))
    (folder / "photograph.png").write_bytes(png(rgb))
    np.save(folder / "embedding.npy", tokens[0])
    np.save(folder / "patches.npy", tokens[1:].reshape(side, side, WIDTH))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
