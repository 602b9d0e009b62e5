"""Whether two measures of time agree on which of two schedules is the better."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass

# The least ratio of the estimator's times that makes a pair.
APART = 1.1


@dataclass(frozen=True)
class Variant:
    """One binary of a kernel, and its microseconds by the estimator and by the cost model."""

    kernel: str
    gpu: str
    schedule: str
    estimated: float
    modelled: float


@dataclass(frozen=True)
class Pair:
    # By the estimator.
    faster: Variant
    slower: Variant

    @property
    def ratio(self) -> float:
        return self.slower.estimated / self.faster.estimated

    @property
    def agrees(self) -> bool:
        """A tie does not, since the model could then choose either."""
        return self.faster.modelled < self.slower.modelled


def pairs(variants: Iterable[Variant]) -> list[Pair]:
    """Those of one kernel and GPU that are far enough apart, from the furthest."""
    ordered = sorted(variants, key=lambda variant: variant.estimated)
    found = [
        Pair(a, b)
        for a, b in itertools.combinations(ordered, 2)
        if (a.kernel, a.gpu) == (b.kernel, b.gpu)
    ]
    return sorted((pair for pair in found if pair.ratio >= APART), key=lambda pair: -pair.ratio)
