"""Prints what `transformers` answers in f32, greedily, as a JSON list of the program's reports.

Usage: answers.py LAYERS TOKENS PROMPT...
"""

import json
import sys
import time
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def main(layers: int, tokens: int, prompts: list[str]) -> None:
    model = AutoModelForCausalLM.from_pretrained(
        MODEL, dtype=torch.float32, num_hidden_layers=layers
    )
    tokenizer, reports = AutoTokenizer.from_pretrained(MODEL), []
    for prompt in prompts:
        messages = [{"role": "user", "content": prompt}]
        given = tokenizer.apply_chat_template(
            messages, add_generation_prompt=True, return_dict=True
        )["input_ids"]
        # As in the program, the prompt's last token is the first that is timed.
        cache = model(torch.tensor([given[:-1]])).past_key_values
        ids, logits, start = [given[-1]], [], time.perf_counter()
        for _ in range(tokens):
            logits.append(model(torch.tensor([ids[-1:]]), past_key_values=cache).logits[0, 0])
            ids.append(int(logits[-1].argmax()))
        speed = tokens / (time.perf_counter() - start)
        folder = str(Path(hf_hub_download(MODEL, "model.safetensors")).parent)
        reports.append(
            {
                "prompt": given,
                "tokens": ids[1:],
                "first_logits": logits[0].tolist(),
                "tokens_per_second": speed,
                "folder": folder,
            }
        )
    print(json.dumps(reports))


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:])
