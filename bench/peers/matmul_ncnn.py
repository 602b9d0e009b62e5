"""c = a × b by ncnn on Vulkan. Usage: matmul_ncnn.py FOLDER [OPTION...]

FOLDER holds in_a.npy and in_b.npy, and gains peer_c.npy. Of `OPTIONS`, only those given are on.
Python can time ncnn only with its transfers, so the time of a network that only transfers is taken
off. That needs `a` and `c` to have one size.
"""

import json
import sys
from pathlib import Path
from typing import Any

import ncnn
import numpy as np
import repeat

OPTIONS = ["fp16_storage", "fp16_packed", "fp16_arithmetic", "subgroup_ops"]
INPUTS = "Input a 0 1 a\nInput b 0 1 b"
PRODUCT = f"7767517\n3 3\n{INPUTS}\nGemm product 2 1 a b c\n"
TRANSFERS = f"7767517\n3 4\n{INPUTS}\nNoop nothing 2 2 a b c d\n"


def network(layers: str) -> Any:
    net = ncnn.Net()
    net.opt.use_vulkan_compute = True
    # Its idle threads would spin on the cores that the driver needs.
    net.opt.num_threads = 1
    for option in OPTIONS:
        setattr(net.opt, f"use_{option}", option in sys.argv[2:])
    assert net.load_param_mem(layers) == 0
    assert net.load_model(ncnn.DataReaderFromEmpty()) == 0
    return net


def main() -> None:
    folder = Path(sys.argv[1])
    inputs = {name: np.load(folder / f"in_{name}.npy").astype(np.float32) for name in "ab"}
    assert ncnn.get_gpu_count() > 0, "without a Vulkan device, ncnn would use the CPU"

    def run(net: Any) -> Any:
        with net.create_extractor() as extractor:
            for name, array in inputs.items():
                extractor.input(name, ncnn.Mat(array))
            status, result = extractor.extract("c")
        assert status == 0
        return result

    product, transfers = network(PRODUCT), network(TRANSFERS)
    c = np.array(run(product))
    assert c.size == inputs["a"].size
    np.save(folder / "peer_c.npy", c)
    overhead = min(repeat.times(lambda: run(transfers), 9, 0))
    report = repeat.report(lambda: run(product))
    report["median_seconds"] -= overhead
    print(json.dumps(report | {"transfer_seconds": overhead}), flush=True)


if __name__ == "__main__":
    main()
