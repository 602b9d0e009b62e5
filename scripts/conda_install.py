"""Installs conda-forge packages into a folder, on a machine with no conda.

Usage: conda_install.py FOLDER PACKAGE[=VERSION]...
"""

import asyncio
import importlib
import os
import sys


async def install(folder: str, packages: list[str]) -> None:
    # Only this script needs py-rattler, so the type checker may not find it.
    rattler = importlib.import_module("rattler")
    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], packages, virtual_packages=machine)
    await rattler.install(records, folder, show_progress=False)


if __name__ == "__main__":
    asyncio.run(install(sys.argv[1], sys.argv[2:]))
    # The library's threads can crash an interpreter that is shutting down.
    os._exit(0)
