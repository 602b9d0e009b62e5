"""Times a large f32 matrix product on all cores. Usage: gemm_rate.py numpy|torch"""

import importlib
import json
import sys

import repeat

SIDE = 2048


def main() -> None:
    library = importlib.import_module(sys.argv[1])
    a, b, c = (library.ones((SIDE, SIDE), dtype=library.float32) for _ in range(3))
    report = repeat.report(lambda: library.matmul(a, b, out=c))
    assert c.min() == c.max() == SIDE
    print(json.dumps(report | {"flops": 2 * SIDE**3}), flush=True)


if __name__ == "__main__":
    main()
