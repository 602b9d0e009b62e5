"""What all sides of an NR frame share: the seeded weights, the picture, and the check of a result."""

import hashlib
import json
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from context import REPOSITORY, Context, Failure, output

ORACLE_FOLDER = REPOSITORY / "tests/oracle"
sys.path.append(str(ORACLE_FOLDER))
import nr_oracle as oracle

Array = np.ndarray[Any, Any]

SEED = 1
# The end-to-end limit of tests/nr. The network amplifies single roundings, so ways of adding that
# are all correct still end about 0.2 apart.
LARGEST_ERROR = 0.30


def weights(context: Context) -> Path:
    """A folder with the seeded weights, as `manifest.json` and `model/` and as `weights.bin`."""
    source = hashlib.sha256(Path(oracle.__file__).read_bytes()).hexdigest()[:12]
    folder = context.tools / f"weights-{SEED}-{source}"
    if not folder.exists():
        context.say("writing the seeded weights")
        with tempfile.TemporaryDirectory(dir=context.tools) as parent:
            write_weights(Path(parent, "weights")).replace(folder)
    return folder


def write_weights(folder: Path) -> Path:
    (folder / "model").mkdir(parents=True)
    oracle.write_container(folder / "weights.bin", oracle.synth_payload(SEED))
    stages, tensors = [], []
    for name, record in oracle.read_container(folder / "weights.bin").items():
        record.tofile(folder / "model" / name)
        digest = hashlib.sha256(record.tobytes()).hexdigest()
        stages.append({"id": name, "file": name, "packedByteLength": record.size, "sha256": digest})
        block, layer, parameter = name.split(".")
        tensors.append(
            {
                "name": name,
                "block": int(block.removeprefix("block")),
                "layer": int(layer.removeprefix("layer")),
                "parameter": parameter,
                "stage": name,
                "stageOffset": 0,
                "byteLength": record.size,
            }
        )
    manifest = {"totals": {"blockCount": 71}, "stages": stages, "tensors": tensors}
    (folder / "manifest.json").write_text(json.dumps(manifest))
    return folder


@dataclass
class Frame:
    """A first frame of the square test card."""

    context: Context
    side: int

    @cached_property
    def pixels(self) -> Array:
        card: Array = np.rint(oracle.synth_frame((self.side, self.side)) * 255)
        return card.astype(np.uint8)

    @cached_property
    def field(self) -> str:
        return "{}x{}".format(*oracle.field_size(self.side, self.side))

    @cached_property
    def picture(self) -> Path:
        path = self.context.scratch / f"card-{self.side}.npy"
        np.save(path, self.pixels)
        return path

    @cached_property
    def reference(self) -> Array:
        """The tests hold the `cpu` device equal to the NumPy reference, which is much slower."""

        def compute() -> Any:
            return self.ours("--device", "cpu", "--numerics", "exact").tolist()

        key = [weights(self.context).name, "exact", str(self.side)]
        return np.array(self.context.peer_result(key, compute))

    def ours(self, *options: str, environment: Mapping[str, str] | None = None) -> Array:
        result = self.context.scratch / "ours.npy"
        files: list[str | Path] = [self.picture, "--weights", weights(self.context), "-o", result]
        output(self.context.program, "nr", *files, *options, environment=environment)
        pixels: Array = np.load(result)[..., :3]
        return pixels

    def check(self, who: str, result: Array) -> str:
        """Fails unless `result` is near the reference, and says how near it is."""
        picture = self.pixels / 255
        error = oracle.relative_error(self.reference - picture, result - picture)
        decibels = oracle.psnr(self.reference, result)
        verdict = f"{who}: {decibels:.1f} dB, and an error of {error:.2f} of the network's change"
        if not error <= LARGEST_ERROR:
            raise Failure(f"the output is wrong. {verdict}")
        return verdict
