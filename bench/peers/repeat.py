"""How a peer's Python program times a short piece of work, as `tilekiln bench` does."""

import statistics
import time
from collections.abc import Callable

WARM_UP_SECONDS = 0.2
MEASUREMENT_SECONDS = 1.0


def times(work: Callable[[], object], least_runs: int, seconds: float) -> list[float]:
    found: list[float] = []
    while len(found) < least_runs or sum(found) < seconds:
        start = time.perf_counter()
        work()
        found.append(time.perf_counter() - start)
    return found


def report(work: Callable[[], object]) -> dict[str, float]:
    # A driver may compile a shader only when it first runs.
    work()
    times(work, 1, WARM_UP_SECONDS)
    runs = times(work, 3, MEASUREMENT_SECONDS)
    return {"runs": len(runs), "median_seconds": statistics.median(runs)}
