"""The lines of each library kernel and of its twin, with the functions of its file that it names.

Both are formatted to 100 columns. Blank lines and comments do not count. Nor do signatures: ours
state shapes, which in Triton are left to the host's code, as the grid is.
"""

import inspect
import re
from pathlib import Path

from context import REPOSITORY
from triton_peer.library.workloads import LIBRARY

RUST = re.compile(r"^(?:pub )?fn (\w+)(?s:.*?) {\n((?s:.*?))^}", re.MULTILINE)
PYTHON = re.compile(r"^@triton.jit\ndef (\w+)(?s:.*?):\n((?s:.*?))(?=\n\n\n|\Z)", re.MULTILINE)
UNCOUNTED = re.compile(r'\s*($|//|# |""")')
# One function of ours serves several formats or types.
FUNCTIONS = {r"quantise_.*": "quantise", r"_q\d_0": "_gguf", r"(?<=scaled_matmul).*": ""}


def lines(file: Path, pattern: re.Pattern[str], name: str) -> int:
    functions = {found[1]: found[2] for found in pattern.finditer(file.read_text())}
    used = [name]
    for caller in used:
        named = set(re.findall(r"(?<![\w.:])\w+(?=[(:,)])", functions[caller]))
        used += sorted(named & functions.keys() - set(used))
    return sum(not UNCOUNTED.match(line) for it in used for line in functions[it].splitlines())


def of_library() -> dict[str, tuple[int, int]]:
    pairs = {}
    for workload in LIBRARY:
        name, twin = workload.name, workload.function.fn
        for pattern, replacement in FUNCTIONS.items():
            name = re.sub(pattern, replacement, name)
        theirs = Path(inspect.getfile(twin))
        ours = REPOSITORY / "kernels/src/library" / f"{theirs.stem}.rs"
        pairs[workload.name] = lines(ours, RUST, name), lines(theirs, PYTHON, twin.__name__)
    return pairs
