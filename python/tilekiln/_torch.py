"""A layer as a PyTorch custom operation."""

from collections.abc import Callable
from typing import Any

from ._errors import ArgumentError
from ._layer import Layer

DTYPES = {
    "u8": "uint8",
    "u16": "uint16",
    "u32": "uint32",
    "i8": "int8",
    "i32": "int32",
    "i64": "int64",
    "e4m3": "float8_e4m3fn",
    "e5m2": "float8_e5m2",
    "f16": "float16",
    "bf16": "bfloat16",
    "f32": "float32",
}
OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
    "div": lambda a, b: a // b,
}


def evaluate(formula: dict[str, Any], scalars: dict[str, Any]) -> Any:
    """A formula of a manifest, on numbers that may be symbolic."""
    [(kind, operand)] = formula.items()
    if kind in OPERATORS:
        return OPERATORS[kind](*(evaluate(side, scalars) for side in operand))
    return scalars[operand] if kind == "scalar" else operand


def output_shapes(layer: Layer, tensors: dict[str, Any], scalars: dict[str, Any]) -> list[Any]:
    """Symbolic where each scalar is itself an extent, so that one trace serves every size."""
    declared, known = layer._description["tensors"], dict(scalars)
    for tensor in (it for it in declared if it["name"] in tensors):
        for formula, extent in zip(tensor["extents"] or [], tensors[tensor["name"]].shape):
            if "scalar" in formula:
                known.setdefault(formula["scalar"], extent)
    outputs = [tensor["extents"] for tensor in declared if tensor["writes"]]
    try:
        if None not in outputs:
            return [[evaluate(formula, known) for formula in extents] for extents in outputs]
    except KeyError:
        pass
    shapes = [(name, [int(it) for it in tensor.shape]) for name, tensor in tensors.items()]
    return layer._native.output_shapes(shapes, {name: float(it) for name, it in scalars.items()})


def register_torch_op(name: str, layer: Layer) -> Callable[..., Any]:
    """Registers a layer as the operation `name`, such as "mine::blur", which `torch.compile` traces.

    It takes the tensors that the layer reads, and then the scalars that their shapes do not decide.
    It gives the outputs in order, but for those that it also reads, which it changes in place.
    It has no gradient.
    """
    import torch

    description = layer._description
    if description["has_state"]:
        raise ArgumentError(f"`{layer.name}` has state, which PyTorch cannot trace")
    read = [tensor for tensor in description["tensors"] if tensor["reads"]]
    names, numbers = [it["name"] for it in read], [it["name"] for it in description["scalars"]]
    changed = [tensor["name"] for tensor in read if tensor["writes"]]
    new = [output for output in layer.outputs if output not in changed]
    kinds = [f"Tensor(a{at}!)" if it in changed else "Tensor" for at, it in enumerate(names)]
    kinds += ["float" if it["dtype"] == "f32" else "SymInt" for it in description["scalars"]]
    parameters = ", ".join(f"{kind} {it}" for kind, it in zip(kinds, names + numbers))
    results = "Tensor" if len(new) == 1 else f"({', '.join(['Tensor'] * len(new))})"

    def returned(outputs: dict[str, Any]) -> Any:
        made = tuple(outputs[output] for output in new)
        return made[0] if len(made) == 1 else made or None

    def run(*given: Any) -> Any:
        arguments = dict(zip(names + numbers, given))
        for it in names:
            tensor = arguments[it].detach()
            # A kernel needs dense and aligned tensors, which a compiler need not have made.
            if it not in changed and (not tensor.is_contiguous() or tensor.data_ptr() % 16):
                tensor = tensor.clone(memory_format=torch.contiguous_format)
            arguments[it] = tensor
        outputs = layer(**arguments)
        return returned(
            dict.fromkeys(layer.outputs, outputs) if len(layer.outputs) == 1 else outputs
        )

    def fake(*given: Any) -> Any:
        scalars = dict(zip(numbers, given[len(names) :]))
        shapes = zip(layer.outputs.items(), output_shapes(layer, dict(zip(names, given)), scalars))
        return returned(
            {
                output: given[0].new_empty(shape, dtype=getattr(torch, DTYPES[dtype]))
                for (output, dtype), shape in shapes
            }
        )

    if not names:
        raise ArgumentError(f"`{layer.name}` reads no tensor, so PyTorch cannot tell its device")
    schema = f"({parameters}) -> {results}"
    operation = torch.library.custom_op(name, run, mutates_args=changed, schema=schema)
    operation.register_fake(fake)
    registered: Callable[..., Any] = operation
    return registered
