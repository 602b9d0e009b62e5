"""c = a × b by IREE on Vulkan. Usage: matmul_iree.py FOLDER TARGET

FOLDER holds in_a.npy and in_b.npy, and gains peer_c.npy. It sums in f32.
"""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import repeat
from iree import runtime

SOURCE = """
func.func @main(%a: tensor<{m}x{k}xf16>, %b: tensor<{k}x{n}xf16>) -> tensor<{m}x{n}xf16> {{
  %zeros = arith.constant dense<0.0> : tensor<{m}x{n}xf32>
  %sum = linalg.matmul ins(%a, %b : tensor<{m}x{k}xf16>, tensor<{k}x{n}xf16>)
                       outs(%zeros : tensor<{m}x{n}xf32>) -> tensor<{m}x{n}xf32>
  %c = arith.truncf %sum : tensor<{m}x{n}xf32> to tensor<{m}x{n}xf16>
  return %c : tensor<{m}x{n}xf16>
}}
"""


def tool(name: str, *arguments: str) -> None:
    program = Path(sys.executable).with_name(name)
    subprocess.run([program, *arguments], stdout=sys.stderr, check=True)


def main() -> None:
    folder, target = Path(sys.argv[1]), sys.argv[2]
    inputs = [folder / "in_a.npy", folder / "in_b.npy"]
    a, b = map(np.load, inputs)
    source, module = folder / "matmul.mlir", folder / f"matmul-{target}.vmfb"
    if not module.exists():
        source.write_text(SOURCE.format(m=a.shape[0], k=a.shape[1], n=b.shape[1]))
        device = ["--iree-hal-target-device=vulkan", f"--iree-vulkan-target={target}"]
        tool("iree-compile", str(source), *device, "--iree-opt-level=O3", "-o", str(module))
    # The Python interface cannot read a result back from Vulkan.
    files = [*(f"--input=@{path}" for path in inputs), f"--output=@{folder / 'peer_c.npy'}"]
    tool("iree-run-module", "--device=vulkan", f"--module={module}", "--function=main", *files)

    config = runtime.Config("vulkan")
    loaded = runtime.VmModule.copy_buffer(config.vm_instance, module.read_bytes())
    product = runtime.load_vm_module(loaded, config).main
    operands = [runtime.asdevicearray(config.device, it) for it in (a, b)]
    print(json.dumps(repeat.report(lambda: product(*operands))), flush=True)


if __name__ == "__main__":
    main()
