"""The frame that the peers of the NR network take."""

import sys
from functools import cached_property

import numpy as np
from context import Context
from network import ORACLE_FOLDER, Array, Frame

sys.path.append(str(ORACLE_FOLDER))
import nr_oracle as oracle


class WideFrame(Frame):
    """A frame of any shape, which is too large for the `cpu` device to be its reference."""

    def __init__(self, context: Context, device: str, sizes: dict[str, int]) -> None:
        super().__init__(context, sizes["width"])
        self.device, self.size = device, (sizes["width"], sizes["height"])

    @cached_property
    def pixels(self) -> Array:
        card: Array = np.rint(oracle.synth_frame(self.size) * 255)
        return card.astype(np.uint8)

    @cached_property
    def field(self) -> str:
        return "{}x{}".format(*oracle.field_size(*self.size))

    @cached_property
    def reference(self) -> Array:
        return self.ours("--device", self.device, "--numerics", "exact")
