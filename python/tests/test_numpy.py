"""Kernels and plans on NumPy arrays."""

import json
import os
import subprocess
import tempfile
import threading
import unittest
from pathlib import Path

import numpy as np
import tilekiln
from support import (
    AXPY,
    DEVICES,
    FOLDER,
    MARK,
    NETWORK,
    in_new_process,
    integers,
    network,
    network_weights,
    saved,
)

equal = np.testing.assert_array_equal


class Kernels(unittest.TestCase):
    def setUp(self):
        self.axpy = tilekiln.load(saved("axpy.toml", AXPY), device="cpu")
        self.x, self.y = integers(5, 11), integers(5, 11, seed=1)

    def test_every_device(self):
        for device in [*DEVICES, "auto"]:
            layer = tilekiln.load(saved("axpy.toml", AXPY), device=device)
            equal(layer(x=self.x, y=self.y, a=3), 3 * self.x + self.y, strict=True)
            self.assertEqual(layer(x=self.x[:0], y=self.y[:0], a=np.float32(1)).shape, (0, 11))

    def test_views_are_read_as_they_look(self):
        big = integers(22, 33)
        fixed = np.broadcast_to(big[0, :11], (5, 11))
        for x in [big[:5, :11], big[:11, :5].T, big[9:4:-1, ::-3], big[::5, 1:12], fixed]:
            equal(self.axpy(x=x, y=self.y, a=2), 2 * x + self.y)

    def test_an_output_that_is_given_is_written_in_place(self):
        big = np.full((11, 10), 9, "f4")
        out = big[:, ::2].T
        self.assertIs(self.axpy(x=self.x, y=self.y, a=1, out=out), out)
        equal(out, self.x + self.y)
        equal(big[:, 1::2], 9)

    def test_several_outputs_start_as_zeros(self):
        layer = tilekiln.load(saved("mark.toml", MARK), device="cpu")
        for places in ([1, 2], [5, 7]):
            outputs = layer(places=np.array(places, "i4"))
            equal(np.flatnonzero(outputs["marks"]), places)
            equal(outputs["total"], 1)

    def test_an_error_names_the_argument(self):
        frozen = np.broadcast_to(self.x, (5, 11))
        for change, words in [
            ({"y": self.y.astype("f8")}, "`y` is f64, but must be f32"),
            ({"y": self.y.astype("i4")}, "`y` is i32"),
            ({"y": self.y.astype(">f4")}, "`y` cannot be shared"),
            ({"y": np.ma.masked_less(self.y, 0)}, "`y` is a masked array"),
            ({"y": self.y[1:]}, "`y` has the shape [4, 11], but must have [5, 11]"),
            ({"x": self.x[0]}, "`x` has the shape [11], but must be [m, n]"),
            ({"y": [1.0]}, "`y` is a list"),
            ({"y": 1.0}, "`y` is missing"),
            ({"z": self.y}, "`z` is not one of the tensors"),
            ({"b": 1}, "no scalar `b`"),
            ({"m": 4}, "`x` has the shape"),
            ({"out": frozen}, "`out` is read-only"),
        ]:
            with self.assertRaises(tilekiln.ArgumentError) as caught:
                self.axpy(**{"x": self.x, "y": self.y, "a": 1} | change)
            self.assertIn(words, str(caught.exception))

    def test_an_error_carries_its_diagnostics(self):
        path = saved("wrong.toml", AXPY.replace("a * x", "a * z"))
        with self.assertRaises(tilekiln.CompileError) as caught:
            tilekiln.load(path, device="cpu")
        [found] = caught.exception.diagnostics
        self.assertEqual(found[:4], (str(path), 12, 14, "unknown name `z`"))
        with self.assertRaisesRegex(tilekiln.CompileError, "did you mean `matmul_f16`"):
            tilekiln.load("matmul_f61", device="cpu")
        with self.assertRaisesRegex(tilekiln.DeviceError, "vulkan:99"):
            tilekiln.load("matmul_f16", device="vulkan:99")

    def test_types_that_numpy_lacks(self):
        layer = tilekiln.load(saved("axpy.toml", AXPY), "cpu", parameters={"element": "bf16"})
        bits = (self.x.view("u4") >> 16).astype("u2")
        with self.assertRaisesRegex(tilekiln.ArgumentError, "`x` is u16, but must be bf16"):
            layer(x=bits, y=bits, a=2)
        x = tilekiln.Tensor.from_bits(bits, "bf16")
        out = layer(x=x, y=x, a=2)
        self.assertEqual((out.dtype, out.shape), ("bf16", (5, 11)))
        equal((np.from_dlpack(out.bits()).astype("u4") << 16).view("f4"), 3 * self.x)

    def test_a_producer_from_before_version_1(self):
        class Old:
            def __dlpack__(_, stream=None):
                return self.x.__dlpack__()

            def __dlpack_device__(_):
                return (1, 0)

        out = self.axpy(x=Old(), y=self.y, a=1)
        self.assertIsInstance(out, tilekiln.Tensor)
        equal(np.from_dlpack(out), self.x + self.y)

    def test_a_built_manifest(self):
        out = Path(FOLDER.name) / "built"
        build = ["build", saved("axpy.toml", AXPY), "matmul_f16", "--target", "sm_89", "--out", out]
        subprocess.run([os.environ["TILEKILN_PROGRAM"], *build], check=True, capture_output=True)
        layer = tilekiln.load(out, device="emu:sm_89", kernel="axpy")
        equal(layer(x=self.x, y=self.y, a=1), self.x + self.y)
        with self.assertRaisesRegex(tilekiln.ArgumentError, "one of axpy, matmul_f16"):
            tilekiln.load(out / "manifest.json", device="emu:sm_89")

    def test_other_threads_run_during_a_call(self):
        layer, a = tilekiln.load("matmul_f16", device="cpu"), integers(1024, 1024, dtype="f2")
        native, entered, ticks = layer._native, threading.Event(), 0
        worker = threading.Thread(
            target=lambda: (entered.set(), native.call({"a": a, "b": a}, None))
        )
        worker.start()
        entered.wait()
        before = native.launch_seconds
        while worker.is_alive() and native.launch_seconds == before:
            ticks += 1
            worker.join(0.0001)
        worker.join()
        self.assertGreater(ticks, 5)

    def test_binaries_are_cached_on_disk(self):
        script = "import tilekiln; tilekiln.load('nn/activation', 'emu:gfx1201')"
        with tempfile.TemporaryDirectory() as cache:
            in_new_process("-c", script, TILEKILN_CACHE=cache)
            [entry] = Path(cache).iterdir()
            written = entry.stat().st_ino
            in_new_process("-c", script, TILEKILN_CACHE=cache)
            self.assertEqual([it.stat().st_ino for it in Path(cache).iterdir()], [written])


class Plans(unittest.TestCase):
    def test_state_and_sizes_on_every_device(self):
        for device in DEVICES:
            layer = tilekiln.load(saved("net.toml", NETWORK), device, network_weights())
            for shape in [(2, 3, 16), (1, 70, 16)]:
                x = integers(*shape, dtype="f2")
                hidden, y = network(x)
                first, second = layer(x=x), layer(x=x)
                equal(first["hidden"], hidden)
                equal([first["y"], second["y"]], [y, 2 * y])
                with self.assertRaisesRegex(tilekiln.ArgumentError, "`before` is a state"):
                    layer(x=x[:, 1:])
                layer.reset()

    def test_it_is_built_again_for_other_widths(self):
        text = """version = 1
            parameters = { width = 4 }
            inputs = [{ name = "x", type = "f32", shape = [2, "width"] }]
            step = [{ name = "a", kernel = "nn/activation", parameters.activation = "relu" }]"""
        layer = tilekiln.load(saved("wide.toml", text), "emu:sm_89")
        for width in [4, 9, 1, 2, 3, 5, 4]:
            equal(layer(x=integers(2, width)), np.maximum(integers(2, width), 0))
        with self.assertRaisesRegex(tilekiln.ArgumentError, r"`x` has the extents \[3, 4\]"):
            layer(x=integers(3, 4))

    def test_a_scattered_output_forgets_the_call_before(self):
        saved("mark.toml", MARK)
        text = "version = 1\ninputs = ['x']\nstep = [{ name = 'a', kernel = 'mark.toml' }]"
        layer = tilekiln.load(saved("marks.toml", text), "cpu")
        for places in ([1, 2], [5, 7]):
            equal(np.flatnonzero(layer(x=np.array(places, "i4"))["a.marks"]), places)

    def test_weights_from_a_checkpoint(self):
        header, data = {}, b""
        for name, array in network_weights().items():
            offsets = [len(data), len(data) + array.nbytes]
            header["net." + name] = {"dtype": "F32", "shape": array.shape, "data_offsets": offsets}
            data += array.tobytes()
        path, text = Path(FOLDER.name) / "model.safetensors", json.dumps(header).encode()
        path.write_bytes(len(text).to_bytes(8, "little") + text + data)
        plan, x = saved("net.toml", NETWORK), integers(1, 4, 16, dtype="f2")
        equal(tilekiln.load(plan, "cpu", path, prefix="net.")(x=x)["y"], network(x)[1])
        with self.assertRaisesRegex(tilekiln.ArgumentError, "nearest is `net.layers.0.weight`"):
            tilekiln.load(plan, "cpu", path)
        with self.assertRaisesRegex(tilekiln.ArgumentError, "give `weights=`"):
            tilekiln.load(plan, "cpu")
