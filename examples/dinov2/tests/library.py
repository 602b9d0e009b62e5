"""Fetches the real model, and writes what `transformers` makes of photographs with it.

Usage: library.py FOLDER SIZE BLOCKS PHOTOGRAPH...

FOLDER gets the model with its first BLOCKS blocks, and a folder for each photograph's answer.
"""

import sys
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from transformers import AutoModel, BitImageProcessorPil
from transformers.image_utils import load_image

MODEL = "facebook/dinov2-small"


def main(folder: Path, size: int, blocks: int, photographs: list[str]) -> None:
    model = AutoModel.from_pretrained(MODEL, num_hidden_layers=blocks).requires_grad_(False)
    if blocks == 12:
        (folder / "model.safetensors").symlink_to(hf_hub_download(MODEL, "model.safetensors"))
    else:
        model.save_pretrained(folder)
    sizes = {"size": {"shortest_edge": size * 256 // 224}, "crop_size": size}
    processor = BitImageProcessorPil.from_pretrained(MODEL, **({} if size == 224 else sizes))
    for photograph in photographs:
        result = model(**processor(images=load_image(photograph), return_tensors="pt"))
        answer, side = folder / Path(photograph).name, size // 14
        answer.mkdir()
        np.save(answer / "embedding.npy", result.pooler_output[0].numpy())
        np.save(
            answer / "patches.npy", result.last_hidden_state[0, 1:].view(side, side, -1).numpy()
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]), sys.argv[4:])
