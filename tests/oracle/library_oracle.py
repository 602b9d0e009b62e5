"""The kernel library in NumPy. `library_oracle.py PROGRAM` compares its `cpu` device with that."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from rr_oracle import encode, q8

RANDOM, K = np.random.default_rng(1), 4096
FP4 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6])


def normal(*shape, kind="f2"):
    return RANDOM.standard_normal(shape).astype(kind)


def whole(least, end, *shape, kind="u1"):
    return RANDOM.integers(least, end, shape).astype(kind)


def to_bf16(x):
    return (x.astype("f4").view("u4") >> 16).astype("u2")


def wide(x):
    """A `uint16` holds the bits of a bf16."""
    return ((x.astype("u4") << 16).view("f4") if x.dtype == "u2" else x).astype("f8")


def run(kernel, settings="", **inputs):
    with tempfile.TemporaryDirectory() as folder:
        for name, array in inputs.items():
            np.save(f"{folder}/in_{name}.npy", array)
        options = ["--device", "cpu", "--in", folder, "--out", folder]
        options += ["--set", settings] if settings else []
        subprocess.run([sys.argv[1], "run", kernel, *options], check=True)
        return {file.stem[4:]: np.load(file) for file in Path(folder).glob("out_*.npy")}


def near(found, wanted, what):
    share = 0.008 if found.dtype == "u2" else 0.002
    error = np.abs(wide(found) - wanted) / (np.abs(wanted) + np.sqrt(np.mean(wanted**2)))
    assert found.shape == wanted.shape and error.max() < share, (what, error.max())


def check(kernel, wanted, **inputs):
    (found,) = run(kernel, **inputs).values()
    near(found, wanted, kernel)


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def rows():
    x, gain, bias = normal(3, K) + 1, normal(K), normal(K)
    y = wide(x)
    check("softmax", softmax(y), x=x)
    check("rms_norm", y / np.sqrt((y * y).mean(1, keepdims=True) + 1e-5) * gain, x=x, gain=gain)
    centred = (y - y.mean(1, keepdims=True)) / np.sqrt(y.var(1, keepdims=True) + 1e-5)
    check("layer_norm", centred * gain + bias, x=x, gain=gain, bias=bias)
    check("cumsum", y.cumsum(1), x=x.astype("f4"))
    table = to_bf16(y)
    wanted = wide(table)[[2, 0, 0]] * [[1], [1], [0]]
    check("embedding", wanted, ids=np.array([2, 0, 1 << 32]), table=table)
    both = normal(2, 2, 14336)
    check("swiglu", wide(both[:, 0]) / (1 + np.exp(-wide(both[:, 0]))) * both[:, 1], x=both)
    out = run("dropout", "p=0.25,seed=7", x=x)["out"]
    near(out, np.where(out == 0, 0, y / 0.75), "dropout")
    dropped = out == 0
    assert abs(dropped.mean() - 0.25) < 0.02 and abs(dropped[:2].all(0).mean() - 1 / 16) < 0.02


def attended(q, k, v):
    """Of one token's 32 heads."""
    k, v = (wide(it).repeat(4, 1) for it in (k, v))
    return np.einsum("hk,khc->hc", softmax(np.einsum("hc,khc->hk", wide(q), k) / 128**0.5), v)


def attention():
    q, k, v = normal(70, 32, 128), normal(144, 8, 128), normal(144, 8, 128)
    wanted = np.array([attended(q[n], k[: n + 75], v[: n + 75]) for n in range(70)])
    check("flash_attention", wanted, q=q, k=k, v=v)
    table, lengths = whole(0, 9, 3, 6, kind="i4"), np.array([81, 5, 0], "i4")
    slots = [(16 * table[n, :, None] + np.arange(16)).ravel()[: lengths[n]] for n in range(2)]
    wanted = [attended(q[n], k[slots[n]], v[slots[n]]) for n in range(2)] + [np.zeros((32, 128))]
    check("paged_attention", np.array(wanted), q=q[:3], k=k, v=v, table=table, lengths=lengths)
    qkv, positions = normal(2, 48, 128), np.array([3, 900])
    found = run("rope", "slots=2", qkv=qkv, positions=positions, places=np.array([1, 0]))
    angles = positions[:, None, None] * 10_000 ** -(np.arange(64) / 64)
    turned = (wide(qkv[..., :64]) + 1j * wide(qkv[..., 64:])) * np.exp(1j * angles)
    turned = np.concatenate([turned.real, turned.imag], -1)
    for name, wanted in {
        "q": turned[:, :32],
        "k": turned[::-1, 32:40],
        "v": qkv[::-1, 40:],
    }.items():
        near(found[name], wide(wanted), f"rope's {name}")


def nibbles(words):
    """Along the last axis."""
    pairs = np.ascontiguousarray(words).view("u1")
    return np.stack([pairs & 15, pairs >> 4], -1).reshape(*words.shape[:-1], -1).astype(int)


def products():
    x, w = normal(5, K), normal(24, K)
    check("linear", wide(x) @ wide(w).T, x=x, w=w)
    check("gemv", wide(x[:1]) @ wide(w).T, x=x[:1], w=w)
    for name, step in [("q4_0", 1 / 8), ("q8_0", 1 / 254)]:
        given = to_bf16(w).reshape(-1, 32)
        blocks = run(f"quantise_{name}", w=given)["out"].reshape(len(given), -1)
        codes = blocks[:, 2:]
        codes = np.hstack([codes & 15, codes >> 4]) - 8.0 if name == "q4_0" else codes.view("i1")
        weights = codes * wide(blocks[:, :2].copy().view("f2"))
        assert (
            abs(weights - wide(given)) <= (step + 0.001) * abs(wide(given)).max(1)[:, None]
        ).all()
        wanted, blocks = wide(x) @ weights.reshape(24, K).T, blocks.reshape(24, -1)
        check(f"linear_{name}", wanted, x=x, w=blocks)
        check(f"gemv_{name}", wanted[:1], x=x[:1], w=blocks)
    qweight, qzeros = (whole(0, 1 << 32, *it, kind="i4") for it in [(K // 8, 24), (32, 3)])
    scales = normal(32, 24)
    weights = (nibbles(qweight.T).T - (nibbles(qzeros) + 1).repeat(128, 0) % 16) * wide(
        scales
    ).repeat(128, 0)
    check("linear_gptq", wide(x) @ weights, x=x, qweight=qweight, qzeros=qzeros, scales=scales)
    scales, fp4, fp8, y = whole(120, 130, 24, K // 32), whole(0, 256, 24, K // 2), q8(w), to_bf16(x)
    for name, codes, values in [("mxfp4", fp4, FP4[nibbles(fp4)]), ("mxfp8", encode(fp8), fp8)]:
        weights = values * 2 ** (scales - 127.0).repeat(32, 1)
        check(f"linear_{name}", wide(y) @ weights.T, x=y, w=codes, scales=scales)
    x, w, chosen = normal(70, K), normal(3, 8, K), np.array([2, 1], "i4")
    wanted = np.einsum("mk,mnk->mn", wide(x), wide(w)[chosen.repeat(64)[:70]])
    check("grouped_linear", wanted, x=x, w=w, chosen=chosen)


def scaled_products():
    scales = {"a_scales": normal(5, kind="f4") / 64, "b_scales": normal(9, kind="f4")}
    outer = np.outer(*scales.values())
    a, b = q8(normal(5, 70)), q8(normal(9, 70))
    for output in ["f16", "bf16", "f32"]:
        wanted = wide(a) @ wide(b).T * outer
        check(f"scaled_matmul_e4m3_{output}", wanted, a=encode(a), b=encode(b), **scales)
    a, b = whole(-128, 128, 5, 70, kind="i1"), whole(-128, 128, 9, 70, kind="i1")
    check("scaled_matmul_i8_f16", wide(a) @ wide(b).T * outer, a=a, b=b, **scales)


def convolution():
    x, w = normal(2, 5, 7, 256), normal(256, 3, 3, 256)
    padded = np.pad(wide(x), [(0, 0), (1, 1), (1, 1), (0, 0)])
    taps = (padded[:, i : i + 5, j : j + 7] @ wide(w[:, i, j]).T for i, j in np.ndindex(3, 3))
    check("convolution", sum(taps), x=x, w=w)


def sampling():
    logits = normal(2100, kind="f4") - 20
    logits[[2050, 7, 1990, 8]] = 2 * np.log([0.4, 0.3, 0.2, 0.1])
    given = {"logits": np.tile(logits, (300, 1)), "positions": np.arange(300)}
    ids = run("sample", "temperature=2,top_p=0.8,seed=1", **given)["ids"]
    shares = [np.mean(ids == token) for token in (2050, 7, 1990)]
    assert np.isclose(sum(shares), 1) and np.allclose(shares, [4 / 9, 3 / 9, 2 / 9], atol=0.08), (
        shares
    )
    given = {"logits": np.array([logits, logits * np.nan]), "positions": np.arange(2)}
    assert list(run("sample", "temperature=0,top_p=1,seed=1", **given)["ids"]) == [2050, 0]


for group in [rows, attention, products, scaled_products, convolution, sampling]:
    group()
