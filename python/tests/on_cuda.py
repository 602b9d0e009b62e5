"""The path with no copy. `test_cuda` runs these on the stand-in driver, which logs every call."""

import os
import sys
import types
import unittest
from pathlib import Path

import numpy as np
import stand_in
import tilekiln
from support import AXPY, MARK, NETWORK, integers, network, network_weights, saved

equal = np.testing.assert_array_equal
STREAM = stand_in.made("cuStreamCreate", 1)


def logged(work):
    """What `work` gives, the driver's calls but for those on contexts, and the streams of its work."""
    log = Path(os.environ["STAND_IN_LOG"])
    before = len(log.read_text())
    result = work()
    lines = [line.split() for line in log.read_text()[before:].splitlines()]
    calls = [it[1] for it in lines if it[0] == "call" and "Current" not in it[1]]
    return result, calls, {int(it[1]) for it in lines if it[0] == "stream"}


class InPlace(unittest.TestCase):
    def setUp(self):
        self.axpy = tilekiln.load(saved("axpy.toml", AXPY), device="cuda")
        self.x = integers(4, 12)

    def test_a_call_is_one_launch_on_the_callers_stream(self):
        x = stand_in.Array(self.x)
        with tilekiln.stream(STREAM):
            self.axpy(x=x, y=x, a=1)
            out, calls, streams = logged(lambda: self.axpy(x=x, y=x, a=2))
        self.assertEqual((calls, streams, x.streams), (["cuLaunchKernel"], {STREAM}, [STREAM] * 4))
        # An output brings its stream along.
        again, _, streams = logged(lambda: self.axpy(x=out, y=x, a=1))
        self.assertEqual((streams, again.__dlpack_device__()), ({STREAM}, (2, 0)))
        equal(stand_in.download(again, (4, 12), "f4", STREAM), 4 * self.x)
        equal(stand_in.download(out, (4, 12), "f4", STREAM), 3 * self.x)
        self.assertEqual(logged(lambda: out.__dlpack__(stream=1))[1], ["cuCtxSynchronize"])

    def test_the_stream_is_the_librarys_current_one(self):
        current = types.SimpleNamespace(cuda_stream=STREAM)
        sys.modules["torch"] = types.SimpleNamespace(
            cuda=types.SimpleNamespace(current_stream=lambda _: current), from_dlpack=lambda it: it
        )
        x = type("Tensor", (stand_in.Array,), {"__module__": "torch"})(self.x)
        self.assertEqual(logged(lambda: self.axpy(x=x, y=x, a=1))[2], {STREAM})
        current.cuda_stream = 0
        self.assertEqual((logged(lambda: self.axpy(x=x, y=x, a=1))[2], x.streams[-1]), ({0}, 1))

    def test_a_given_output_is_written(self):
        x, out = stand_in.Array(self.x), stand_in.Array(np.zeros_like(self.x))
        with tilekiln.stream(STREAM):
            self.assertIs(self.axpy(x=x, y=x, a=1, out=out), out)
        equal(stand_in.download(out, (4, 12), "f4", STREAM), 2 * self.x)

    def test_memory_that_is_used_again_starts_as_zeros(self):
        layer = tilekiln.load(saved("mark.toml", MARK), device="cuda")
        for places in ([1, 2], [5, 7], [0, 3]):
            with tilekiln.stream(STREAM):
                outputs = layer(places=stand_in.Array(np.array(places, "i4")))
            equal(np.flatnonzero(stand_in.download(outputs["marks"], 8, "f4", STREAM)), places)
            equal(stand_in.download(outputs["total"], 4, "f4", STREAM), 1)

    def test_what_cannot_be_used_in_place_is_refused(self):
        x, on_cpu = stand_in.Array(self.x), tilekiln.load(saved("axpy.toml", AXPY), device="cpu")
        shifted = stand_in.Array(integers(49), lambda it: it[1:].reshape(4, 12))
        for layer, y, words in [
            (self.axpy, stand_in.Array(integers(12, 4), np.transpose), "`y` is a strided view"),
            (self.axpy, shifted, "`y` cannot be used in place"),
            (self.axpy, stand_in.Array(self.x, number=1), '`y` is on cuda:1.*device="cuda:1"'),
            (self.axpy, self.x, "`y` is on the host"),
            (on_cpu, x, "`x` is on cuda:0, but the layer is on cpu"),
        ]:
            with self.assertRaisesRegex(tilekiln.ArgumentError, words):
                layer(x=x, y=y, a=1)
        with self.assertRaisesRegex(tilekiln.ArgumentError, "`out` shares a buffer"):
            self.axpy(x=x, y=x, a=1, out=x)
        equal(self.axpy(x=self.x, y=self.x, a=1), 2 * self.x)

    def test_a_plan_only_launches(self):
        layer = tilekiln.load(saved("net.toml", NETWORK), "cuda", network_weights())
        arrays = [integers(2, 3, 16, dtype="f2", seed=n) for n in (0, 1)]
        first, second = map(stand_in.Array, arrays)
        with tilekiln.stream(STREAM):
            layer(x=first)
            outputs, calls, streams = logged(lambda: layer(x=second))
        self.assertEqual((calls, streams), (["cuLaunchKernel"] * 4, {STREAM}))
        wanted = network(arrays[0])[1] + network(arrays[1])[1]
        equal(stand_in.download(outputs["y"], (2, 3, 16), "f2", STREAM), wanted)
        with tilekiln.stream(STREAM):
            layer(x=first)
