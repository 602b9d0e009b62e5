"""Estimated times of the fused kernels, against Triton's forms of them."""

import versus_triton
from context import Context
from table import Row
from triton_peer.workloads import FUSED

GOAL = 0.8


def rows(context: Context) -> list[Row]:
    matches = versus_triton.matches(context, FUSED)
    return [versus_triton.row(context, match, GOAL) for match in matches]
