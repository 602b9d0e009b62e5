"""Tokens a second of examples/llm on `cpu`, against `transformers` in f32."""

import json

from context import REPOSITORY, Context, output
from table import Row, Source

EXAMPLE = REPOSITORY / "examples/llm"
PROMPT, TOKENS = "Why is the sky blue?", "32"


def rows(context: Context) -> list[Row]:
    packages = ["python=3.13", "pytorch-cpu=2.14.1", "transformers=5.9.0"]
    python = context.conda_python_with("transformers", *packages)
    (theirs,) = json.loads(output(python, EXAMPLE / "tests/answers.py", "30", TOKENS, PROMPT))
    file, options = context.scratch / "llm.json", [PROMPT, "--device", "cpu", "--tokens", TOKENS]
    cargo = ["cargo", "run", "--release", "--quiet", "--manifest-path", f"{EXAMPLE}/Cargo.toml"]
    output(*cargo, "--", *options, "--report", file)
    ours = json.loads(file.read_text())
    speed, peer = ours["tokens_per_second"], theirs["tokens_per_second"]
    return [
        Row(
            "SmolLM2-135M on `cpu`, tokens a second",
            f"transformers: {peer:.1f}",
            "the same tokens",
            f"{speed:.1f} ({speed / peer:.2f}×)",
            ours["tokens"] == theirs["tokens"],
            Source.CPU,
        )
    ]
