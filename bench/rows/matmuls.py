"""Estimated times of the matmuls, against Triton's."""

import versus_triton
from context import Context
from table import Row
from triton_peer.workloads import MATMULS

GOAL = 1.0


def rows(context: Context) -> list[Row]:
    matches = versus_triton.matches(context, MATMULS)
    return [versus_triton.row(context, match, GOAL) for match in matches]
