"""Puts a script of this folder under the Python, and the programs, that scripts/tools installs."""

import os
import sys
from pathlib import Path

PREPARED = "TILEKILN_BENCH_PREPARED"


def restart_with_tools() -> None:
    """Returns only in the restarted script."""
    if PREPARED not in os.environ:
        tools = Path(__file__).resolve().parent.parent / "scripts/tools"
        command = ["bash", "-c", 'source "$0" && exec python "$@"', str(tools), *sys.argv]
        os.execvpe("bash", command, os.environ | {PREPARED: "1"})
