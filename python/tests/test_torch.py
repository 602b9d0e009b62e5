"""PyTorch's tensors, its modules' weights, and its compiler."""

import unittest

import tilekiln
import torch
from support import AXPY, DEVICES, MARK, saved


class Tensors(unittest.TestCase):
    def test_a_module_on_every_device(self):
        torch.manual_seed(1)
        module, x = torch.nn.Conv2d(16, 24, 3, stride=2, padding=1), torch.randn(2, 16, 9, 7).half()
        parameters = {"inputs": 16, "outputs": 24, "stride": 2, "activation": "relu"}
        wanted = module(x.float()).relu().permute(0, 2, 3, 1).detach()
        for device in DEVICES:
            weights = dict(module.named_parameters())
            layer = tilekiln.load("nn/convolution", device, weights, parameters=parameters)
            found = layer(x=x.permute(0, 2, 3, 1))
            torch.testing.assert_close(found.float(), wanted, atol=3e-3, rtol=3e-3)

    def test_narrow_floats(self):
        for element, dtype in [("bf16", torch.bfloat16), ("e4m3", torch.float8_e4m3fn)]:
            layer = tilekiln.load(saved("axpy.toml", AXPY), "cpu", parameters={"element": element})
            x = torch.arange(6.0).reshape(2, 3)
            out = layer(x=x.to(dtype), y=x.to(dtype), a=1)
            self.assertEqual((out.dtype, out.float().tolist()), (dtype, (2 * x).tolist()))

    def test_what_memory_does_not_show_is_refused(self):
        layer, x = tilekiln.load(saved("axpy.toml", AXPY), "cpu"), torch.ones(2, 3)
        learnt = torch.nn.Parameter(x)
        for wrong in [torch.complex(x, x).conj().imag, learnt, x.to_sparse(), x.to("meta"), x > 0]:
            with self.assertRaisesRegex(tilekiln.ArgumentError, "`y`"):
                layer(x=x, y=wrong, a=1)
        with torch.no_grad():
            self.assertEqual(layer(x=x, y=learnt, a=1).sum(), 12)


class Operations(unittest.TestCase):
    def test_one_trace_serves_every_size(self):
        axpy = tilekiln.register_torch_op(
            "test::axpy", tilekiln.load(saved("axpy.toml", AXPY), "cpu")
        )
        torch.library.opcheck(axpy, (torch.ones(3, 4), torch.ones(3, 4), 2.0))
        graphs = []

        def backend(graph, _):
            graphs.append(graph)
            return graph

        def model(x):
            return axpy(x.sin().T, x.T, 2.0).cos()

        compiled = torch.compile(model, fullgraph=True, dynamic=True, backend=backend)
        for x in [torch.randn(5, 3), torch.randn(7, 20)]:
            torch.testing.assert_close(compiled(x), (2 * x.sin() + x).T.cos())
        self.assertEqual(len(graphs), 1)
        self.assertIn("test.axpy", graphs[0].code)
        torch.testing.assert_close(torch.compile(model, fullgraph=True)(x), model(x))

    def test_a_tensor_that_is_changed_in_place(self):
        mark = tilekiln.register_torch_op(
            "test::mark", tilekiln.load(saved("mark.toml", MARK), "cpu")
        )
        places, total = torch.tensor([1, 6], dtype=torch.int32), torch.ones(4)
        torch.library.opcheck(mark, (places, total.clone()))
        marks = torch.compile(lambda p, t: mark(p, t) * 2, fullgraph=True, backend="aot_eager")
        self.assertEqual(marks(places, total).tolist(), [0, 2, 0, 0, 0, 0, 2, 0])
        self.assertEqual(total.tolist(), [2] * 4)

    def test_a_plan(self):
        text = """version = 1
            parameters = { count = 4 }
            inputs = [{ name = "x", type = "f32", shape = ["count", 8] }]
            step = [{ name = "top", kernel = "nn/top_k", parameters.k = 2 }]"""
        top = tilekiln.register_torch_op("test::top", tilekiln.load(saved("top.toml", text), "cpu"))
        x = torch.randn(3, 8)
        classes, shares = torch.compile(lambda x: top(x * 2), fullgraph=True, backend="aot_eager")(
            x
        )
        wanted = (x * 2).softmax(1).topk(2)
        torch.testing.assert_close((classes.long(), shares), (wanted.indices, wanted.values))
