"""The NR network by opendlss-nr's PTX, on its own GPU clock."""

import os
import shutil
from typing import Any

import opendlss_nr
from context import Context, Failure, NotInstalled

from .frame import WideFrame

FRAMES = 100


def measure(context: Context, device: str, sizes: dict[str, int]) -> dict[str, Any]:
    if not shutil.which("cargo"):
        raise NotInstalled("there is no `cargo` to build it")
    try:
        opendlss_nr.build(context)
    except Failure as failure:
        context.say(str(failure))
        raise NotInstalled("Cargo could not fetch or build it") from failure
    frame = WideFrame(context, device, sizes)
    # It takes the first device that it sees.
    number = int(device.partition(":")[2] or 0)
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    only = {"CUDA_VISIBLE_DEVICES": visible.split(",")[number] if visible else str(number)}
    timing, result = opendlss_nr.run(frame, "cuda", only, FRAMES)
    return {"median_seconds": timing.seconds, "check": frame.check(opendlss_nr.NAME, result)}
