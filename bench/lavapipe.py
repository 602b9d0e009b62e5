"""How every side finds the lavapipe that scripts/tools installs."""

import os
from pathlib import Path

TARGETS = ["spirv-lavapipe", "spirv-portable"]


def for_peers() -> dict[str, str]:
    """Peers look for the Vulkan loader by its name, and the driver needs its own C++ library."""
    return {"LD_LIBRARY_PATH": str(Path(os.environ["TILEKILN_VULKAN_LOADER"]).parent)}


def options(target: str) -> list[str]:
    return ["--device", "vulkan", "--target", target]
