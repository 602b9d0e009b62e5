"""Runs examples/resnet with the program that it is given, and compares with timm and transformers.

It also checks the NumPy references of nn/ that no example covers against PyTorch.
"""

import subprocess
import sys
from pathlib import Path

import nn_oracle
import numpy as np
import skimage.data
import timm
import torch
import transformers
from huggingface_hub import snapshot_download
from PIL import Image

EXAMPLES = Path(__file__).parents[2] / "examples/resnet"
PHOTOGRAPHS = [
    Path(skimage.data.data_dir) / it for it in ("chelsea.png", "rocket.jpg", "camera.png")
]
torch.set_grad_enabled(False)


def compare(plan, model, photograph, device, output, wanted):
    weights = snapshot_download(model, allow_patterns=["*.safetensors", "*.json"])
    options = [
        "--in",
        photograph,
        "--weights",
        weights,
        "--out",
        "out",
        "--device",
        *device.split(),
    ]
    subprocess.run([sys.argv[1], "run", plan, *options], check=True, stdout=subprocess.DEVNULL)
    found, wanted = np.load(f"out/out_{output}.npy").astype("f8").ravel(), wanted.numpy().ravel()
    cosine = found @ wanted / np.linalg.norm(found) / np.linalg.norm(wanted)
    print(f"{model}, {output} of {photograph.name} on {device}: cosine {cosine:.6f}", flush=True)
    assert cosine >= 0.999
    assert output != "logits" or np.load("out/out_classes.npy")[0, 0] == wanted.argmax()


def resnet(depth):
    name, plan = f"timm/resnet{depth}.a1_in1k", EXAMPLES / f"resnet{depth}.toml"
    model = timm.create_model(f"hf-hub:{name}", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    for photograph in reversed(PHOTOGRAPHS):
        x = transform(Image.open(photograph).convert("RGB"))[None]
        compare(plan, name, photograph, "cpu", "logits", model(x))
    if depth == 18:
        compare(plan, name, photograph, "vulkan --target spirv-lavapipe", "logits", model(x))
        stage = model.layer1(model.maxpool(model.act1(model.bn1(model.conv1(x)))))
        before, after = plan.read_text().split('[[step]]\nname = "pool"')
        lines = (
            (before + after[after.index("[group") :])
            .replace("repeat = 4", "repeat = 1")
            .split("\n")
        )
        Path("stage.toml").write_text("\n".join(it for it in lines if not it.startswith("outputs")))
        for device in ("emu:sm_89", "emu:gfx1201"):
            compare("stage.toml", name, photograph, device, "layer.out", stage.permute(0, 2, 3, 1))


def vit():
    name = "google/vit-base-patch16-224"
    model = transformers.ViTForImageClassification.from_pretrained(name).eval()
    processor = transformers.AutoImageProcessor.from_pretrained(name)
    for photograph in PHOTOGRAPHS[:2]:
        logits = model(
            **processor(Image.open(photograph).convert("RGB"), return_tensors="pt")
        ).logits
        compare(EXAMPLES / "vit.toml", name, photograph, "cpu", "logits", logits)


def references():
    x = torch.randn(2, 8, 12, 24, dtype=torch.float64)
    swin = timm.models.swin_transformer.SwinTransformerBlock
    block = swin(24, (8, 12), num_heads=2, window_size=4, shift_size=2).double().eval()
    block.attn.relative_position_bias_table.normal_()
    state, planes = block.state_dict(), x.permute(0, 3, 1, 2)
    found = nn_oracle.swin_block(lambda key, *_: state[key].numpy(), x.numpy(), 2, 4, 2, 96)
    assert np.allclose(found, block(x), atol=1e-6)
    shuffled = torch.pixel_shuffle(planes, 2).permute(0, 2, 3, 1)
    assert np.array_equal(nn_oracle.pixel_shuffle(None, x.numpy(), 2), shuffled)
    for mode in ("nearest", "bilinear", "bicubic"):
        for antialias in {False, mode != "nearest"}:
            wanted = torch.nn.functional.interpolate(
                planes, (19, 5), mode=mode, antialias=antialias
            )
            found = nn_oracle.resize(None, x.numpy(), 19, 5, mode, antialias)
            assert np.allclose(found, wanted.permute(0, 2, 3, 1), atol=1e-6), (mode, antialias)


references()
resnet(18)
resnet(50)
vit()
