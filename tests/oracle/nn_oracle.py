"""The descriptors of nn/ in NumPy, and one plan with a step for each of several forms of them.

`write(folder)` saves the plan and its inputs, and `check(folder, results)` compares a run's outputs.
"""

import json
import math
from pathlib import Path

import numpy as np

ACTIVATIONS = {
    "identity": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "clamp": lambda x: np.clip(x, 0, 6),
    "leaky_relu": lambda x: np.where(x < 0, 0.01 * x, x),
    "silu": lambda x: x / (1 + np.exp(-x)),
    "gelu": lambda x: x * (1 + np.vectorize(math.erf)(x / 2**0.5)) / 2,
}


def windows(x, size, stride, padding, dilation=1, fill=0.0):
    """[images, down, across, channels, size, size]"""
    padded = np.pad(x, [(0, 0), (padding,) * 2, (padding,) * 2, (0, 0)], constant_values=fill)
    reach = dilation * (size - 1) + 1
    view = np.lib.stride_tricks.sliding_window_view(padded, (reach, reach), (1, 2))
    return view[:, ::stride, ::stride, :, ::dilation, ::dilation]


def normed(x, axes, epsilon=1e-5):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon)


def softmax(x):
    shares = np.exp(x - x.max(-1, keepdims=True))
    return shares / shares.sum(-1, keepdims=True)


def attention(q, k, v, heads, bias=0.0):
    q, k, v = (np.stack(np.split(it, heads, -1), -3) for it in (q, k, v))
    mixed = softmax(q @ k.swapaxes(-1, -2) / q.shape[-1] ** 0.5 + bias) @ v
    return np.concatenate(list(np.moveaxis(mixed, -3, 0)), -1)


def batch_norm(x, get, prefix=""):
    shape = x.shape[-1:]
    mean, variance = get(prefix + "running_mean", shape), get(prefix + "running_var", shape, 2)
    scale = get(prefix + "weight", shape, 1) / np.sqrt(variance + 1e-5)
    return (x - mean) * scale + get(prefix + "bias", shape)


def linear(x, get, outputs, prefix="", bias=True):
    y = x @ get(prefix + "weight", (outputs, x.shape[-1])).T
    return y + get(prefix + "bias", (outputs,)) if bias else y


def affine(x, get, prefix=""):
    return x * get(prefix + "weight", x.shape[-1:], 1) + get(prefix + "bias", x.shape[-1:])


def convolution(get, x, residual=None, depthwise=False, **p):
    size, dilation, inputs = p.get("size", 3), p.get("dilation", 1), x.shape[-1]
    outputs, padding = p.get("outputs", inputs), p.get("padding", dilation * (size - 1) // 2)
    view = windows(x, size, p.get("stride", 1), padding, dilation)
    w = get("weight", (outputs, 1 if depthwise else inputs, size, size))
    if depthwise:
        y = (np.repeat(view, outputs // inputs, 3) * w[:, 0]).sum((-1, -2))
    else:
        y = np.einsum("nyxcij,ocij->nyxo", view, w)
    if p.get("bias", not p.get("batch_norm")):
        y = y + get("bias", (outputs,))
    y = batch_norm(y, get, "norm.") if p.get("batch_norm") else y
    y = ACTIVATIONS[p.get("activation", "identity")](y + (0 if residual is None else residual))
    return np.where(y < 0, y * get("prelu.weight", (outputs,)), y) if p.get("prelu") else y


def swin_block(get, x, heads, window, shift, hidden):
    images, height, width, channels = x.shape

    def split(it):
        parts = it.reshape(len(it), height // window, window, width // window, window, -1)
        return parts.swapaxes(2, 3).reshape(len(it), -1, window**2, it.shape[-1])

    regions = np.zeros((1, height, width, 1))
    regions[:, height - shift :] += 2
    regions[:, :, width - shift :] += 1
    regions = split(regions)
    ys, xs = np.divmod(np.arange(window**2), window)
    relative = (ys[:, None] - ys + window - 1) * (2 * window - 1) + xs[:, None] - xs + window - 1
    table = get("attn.relative_position_bias_table", ((2 * window - 1) ** 2, heads))
    mask = -100.0 * (regions != regions.swapaxes(-1, -2))
    tokens = split(np.roll(affine(normed(x, -1), get, "norm1."), (-shift, -shift), (1, 2)))
    q, k, v = np.split(linear(tokens, get, 3 * channels, "attn.qkv."), 3, -1)
    mixed = attention(q, k, v, heads, table[relative].transpose(2, 0, 1) + mask[:, :, None])
    y = linear(mixed, get, channels, "attn.proj.")
    y = y.reshape(images, height // window, width // window, window, window, channels)
    x = x + np.roll(y.swapaxes(2, 3).reshape(x.shape), (shift, shift), (1, 2))
    units = linear(affine(normed(x, -1), get, "norm2."), get, hidden, "mlp.fc1.")
    return x + linear(ACTIVATIONS["gelu"](units), get, channels, "mlp.fc2.")


def resize(get, x, to_height, to_width, filter="bilinear", antialias=False):
    def matrix(old, new):
        scale, a = old / new, -0.5 if antialias else -0.75
        if filter == "nearest":
            return np.eye(old)[(np.arange(new) * scale).astype(int)]
        places = np.arange(old) if antialias else np.arange(-2, old + 2)
        d = abs(places + 0.5 - (np.arange(new)[:, None] + 0.5) * scale)
        d = d / max(scale, 1) if antialias else d
        near, far = ((a + 2) * d - (a + 3)) * d * d + 1, (((d - 5) * d + 8) * d - 4) * a
        cubic = np.where(d < 1, near, np.where(d < 2, far, 0))
        shares = (cubic if filter == "bicubic" else np.maximum(1 - d, 0)) @ np.eye(old)[
            places.clip(0, old - 1)
        ]
        return shares / shares.sum(1, keepdims=True)

    down, across = matrix(x.shape[1], to_height), matrix(x.shape[2], to_width)
    return np.einsum("yh,xw,nhwc->nyxc", down, across, x)


def pixel_shuffle(get, x, factor):
    n, h, w, _ = x.shape
    parts = x.reshape(n, h, w, -1, factor, factor).transpose(0, 1, 4, 2, 5, 3)
    return parts.reshape(n, h * factor, w * factor, -1)


def group_norm(get, x, groups, activation):
    parts = normed(x.reshape(len(x), -1, groups, x.shape[-1] // groups), (1, 3))
    return ACTIVATIONS[activation](affine(parts.reshape(x.shape), get))


def position_embedding(get, x, positions, class_token):
    first = np.broadcast_to(get("class_token", (1, 1, x.shape[-1])), (len(x), 1, x.shape[-1]))
    return np.concatenate([first, x], 1) + get("weight", (positions, x.shape[-1]))[: x.shape[1] + 1]


def causal(count, keys):
    return np.where(np.arange(keys) <= np.arange(count)[:, None], 0, -np.inf)


REFERENCES = {
    "convolution": convolution,
    "depthwise_convolution": lambda get, **p: convolution(get, depthwise=True, **p),
    "max_pool": lambda get, x, **p: windows(x, **p, fill=-np.inf).max((-1, -2)),
    "average_pool": lambda get, x, **p: windows(x, **p).mean((-1, -2)),
    "global_average_pool": lambda get, x: x.mean((1, 2)),
    "linear": lambda get, x, outputs, residual=0, bias=True, activation="identity", result=0: (
        ACTIVATIONS[activation](linear(x, get, outputs, bias=bias) + residual)
    ),
    "layer_norm": lambda get, x: affine(normed(x, -1), get),
    "rms_norm": lambda get, x: (
        x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6) * get("weight", x.shape[-1:], 1)
    ),
    "batch_norm": lambda get, x, activation: ACTIVATIONS[activation](batch_norm(x, get)),
    "group_norm": group_norm,
    "attention": lambda get, mask, **p: attention(
        bias=np.where(mask[:, None, None], 0, -np.inf), **p
    ),
    "self_attention": lambda get, x, heads, **p: attention(
        *np.split(x, 3, -1), heads, causal(x.shape[1], x.shape[1])
    ),
    "swin_block": swin_block,
    "pixel_shuffle": pixel_shuffle,
    "resize": resize,
    "crop": lambda get, x, to_height, to_width: x[
        :, round((x.shape[1] - to_height) / 2) :, round((x.shape[2] - to_width) / 2) :
    ][:, :to_height, :to_width],
    "activation": lambda get, x, activation, result: ACTIVATIONS[activation](x),
    "normalise": lambda get, x, mean, deviation: (x / 255 - mean) / deviation,
    "add": lambda get, x, y, scale, activation: ACTIVATIONS[activation](x * scale + y),
    "concatenate": lambda get, x, y: np.concatenate([x, y], -1),
    "embedding": lambda get, x, entries, channels: get("weight", (entries, channels))[
        x.astype(int)
    ],
    "position_embedding": position_embedding,
    "token": lambda get, x, place: x[:, place],
    "top_k": lambda get, x, k: np.argsort(-x, kind="stable")[:, :k],
}
IMAGE, SMALL = {"x": (2, 7, 9, 40)}, {"x": (2, 11, 14, 3)}
# Each descriptor, its inputs' shapes, and its parameters and scalars. "type" is that of the inputs.
CASES = [
    (
        "convolution",
        SMALL,
        {"outputs": 20, "size": 5, "stride": 2, "batch_norm": True, "bias": True},
    ),
    (
        "convolution",
        IMAGE | {"residual": (2, 7, 9, 24)},
        {"outputs": 24, "dilation": 2, "prelu": True},
    ),
    (
        "convolution",
        IMAGE,
        {"outputs": 136, "size": 2, "stride": 2, "padding": 0, "activation": "clamp"},
    ),
    ("convolution", {"x": (1, 5, 4, 16)}, {"size": 1, "bias": False, "type": "f32"}),
    ("depthwise_convolution", IMAGE, {"stride": 2, "batch_norm": True, "activation": "silu"}),
    ("depthwise_convolution", SMALL, {"outputs": 6, "size": 5}),
    ("max_pool", IMAGE, {"size": 3, "stride": 2, "padding": 1}),
    ("average_pool", IMAGE, {"size": 2, "stride": 2, "padding": 0}),
    ("global_average_pool", {"x": (2, 9, 11, 72)}, {}),
    ("linear", IMAGE | {"residual": (2, 7, 9, 10)}, {"outputs": 10, "activation": "gelu"}),
    ("linear", {"x": (3, 72)}, {"outputs": 130, "bias": False, "result": "f32"}),
    ("layer_norm", IMAGE, {}),
    ("rms_norm", {"x": (5, 300)}, {}),
    ("batch_norm", IMAGE, {"activation": "leaky_relu"}),
    ("group_norm", IMAGE, {"groups": 4, "activation": "silu"}),
    (
        "attention",
        {"q": (2, 9, 48), "k": (2, 70, 48), "v": (2, 70, 48), "mask": (2, 70)},
        {"heads": 2},
    ),
    ("self_attention", {"x": (1, 70, 96)}, {"heads": 2, "causal": True}),
    ("swin_block", {"x": (2, 8, 12, 24)}, {"heads": 2, "window": 4, "shift": 2, "hidden": 40}),
    ("pixel_shuffle", {"x": (2, 3, 5, 27)}, {"factor": 3}),
    ("resize", SMALL, {"to_height": 5, "to_width": 28, "filter": "nearest"}),
    ("resize", SMALL, {"to_height": 25, "to_width": 6}),
    ("resize", SMALL, {"to_height": 25, "to_width": 6, "filter": "bicubic"}),
    ("resize", SMALL, {"to_height": 4, "to_width": 17, "filter": "bicubic", "antialias": True}),
    ("crop", SMALL, {"to_height": 6, "to_width": 7}),
    ("activation", IMAGE, {"activation": "relu", "result": "f32"}),
    ("normalise", SMALL, {"mean": [0.4, 0.5, 0], "deviation": [0.2, 1, 0.3], "type": "u8"}),
    ("add", IMAGE | {"y": (2, 7, 9, 40)}, {"scale": 0.25, "activation": "relu"}),
    ("concatenate", IMAGE | {"y": (2, 7, 9, 100)}, {}),
    ("embedding", {"x": (2, 9)}, {"entries": 256, "channels": 20, "type": "i64"}),
    ("position_embedding", {"x": (2, 19, 24)}, {"positions": 30, "class_token": True}),
    ("token", {"x": (2, 5, 24)}, {"place": -1}),
    ("top_k", {"x": (3, 100)}, {"k": 4, "type": "f32"}),
]
TYPES = {"f16": "f2", "f32": "f4", "u8": "u1", "i64": "i8"}


def table(entries):
    return "{" + ", ".join(f"{key} = {json.dumps(it)}" for key, it in entries.items()) + "}"


def write(folder):
    folder, random, inputs, steps, wanted = Path(folder), np.random.default_rng(1), [], [], {}
    for number, (kernel, shapes, settings) in enumerate(CASES):
        name, settings, arrays = f"{kernel}{number}", dict(settings), {}
        element = settings.pop("type", "f16")

        def get(key, shape, mean=0, name=name):
            spread = math.prod(shape[1:]) ** -0.5 if len(shape) > 1 else 0.3
            array = (mean + spread * random.standard_normal(shape)).astype("f4")
            np.save(folder / f"in_{name}.{key}.npy", array)
            return array.astype("f8")

        for tensor, shape in shapes.items():
            is_float = element.startswith("f")
            array = random.standard_normal(shape) if is_float else random.integers(0, 256, shape)
            if tensor == "mask":
                element, array = "i64", array > 0
            np.save(folder / f"in_{name}_{tensor}.npy", array.astype(TYPES[element]))
            arrays[tensor] = array.astype(TYPES[element]).astype("f8")
            inputs.append(table({"name": f"{name}_{tensor}", "type": element, "shape": shape}))
        wanted[name] = REFERENCES[kernel](get, **arrays, **settings)
        scalars = {key: settings.pop(key) for key in list(settings) if key.startswith("to_")}
        sources = table({tensor: f"{name}_{tensor}" for tensor in shapes})
        steps.append(
            f'[[step]]\nname = "{name}"\nkernel = "nn/{kernel}"\ninputs = {sources}\n'
            f"parameters = {table(settings)}\nscalars = {table(scalars)}\n"
        )
    head = f"version = 1\ninputs = [{', '.join(inputs)}]\noutputs = {json.dumps(list(wanted))}\n"
    (folder / "all.toml").write_text(head + "".join(steps))
    np.savez(folder / "wanted.npz", **wanted)


def check(folder, results):
    for name, wanted in np.load(Path(folder) / "wanted.npz").items():
        found = np.load(Path(results) / f"out_{name}.npy")
        assert found.shape == wanted.shape, (name, found.shape, wanted.shape)
        error = abs(found - wanted).max() / np.sqrt((wanted**2.0).mean())
        assert error < 0.006, (name, error)
