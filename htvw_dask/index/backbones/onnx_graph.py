"""Write a network's arithmetic as an ONNX graph, and run it on one core with ONNX Runtime."""

import os
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from htvw_dask.methods.arrays import Array

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # it is read at the import, and no later call stops all of it

import onnxruntime
from onnx import TensorProto, helper, numpy_helper

#: A value in the graph is known by its name. An array or a list stands for a constant.
Value = str | Array | list[int]
_OPSETS = {"": 21, "com.microsoft": 1}
#: GELU never lies further below 0.
_GELU_DIP = 0.17


class Graph:
    """It has one input, `x`. With `int8`, the large products are of 8-bit integers."""

    def __init__(self, *, int8: bool) -> None:
        self._int8, self._nodes, self._constants = int8, list[Any](), list[Any]()
        #: Large weights in floats are given with every call, which spares copying them into the model.
        self._fed: dict[str, Array] = {}

    def _named(self, value: Value) -> str:
        if isinstance(value, str):
            return value
        array, name = (
            np.asarray(value, np.int64 if isinstance(value, list) else None),
            f"c{len(self._constants)}",
        )
        self._constants.append(numpy_helper.from_array(array, name))
        return name

    def op(self, kind: str, *inputs: Value, **attributes: Any) -> str:
        domain, _, kind = kind.rpartition(":")
        names, output = list(map(self._named, inputs)), f"v{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, names, [output], domain=domain, **attributes))
        return output

    def linear(self, x: str, weight: Array, bias: Array) -> str:
        """Multiply (n_tokens, n_in) by a weight of (n_out, n_in).

        In integers, each output has a scale of its own, and so has the input of each call.
        """
        if not self._int8:
            self._fed[name := f"w{len(self._fed)}"] = np.ascontiguousarray(weight)
            return self.op("Gemm", x, name, bias, transB=1)
        scales = np.maximum(abs(weight).max(axis=1), 1e-12) / 127
        integers, zero = np.rint(weight.T / scales).astype(np.int8), np.zeros((), np.int8)
        if saturates():
            integers, zero = integers.view(np.uint8) ^ 128, np.array(128, np.uint8)
        return self.op("com.microsoft:DynamicQuantizeMatMul", x, integers, scales, zero, bias)

    def linear_after_gelu(self, x: str, weight: Array, bias: Array) -> str:
        """There a few tokens are hundreds of times as large as the rest, so each gets a scale of its own."""
        if not self._int8:
            return self.linear(x, weight, bias)
        peaks = self.op("Max", self.op("ReduceMax", x, [-1]), np.array([_GELU_DIP], np.float32))
        product = self.linear(self.op("Div", x, peaks), weight, np.zeros_like(bias))
        return self.op("Add", self.op("Mul", product, peaks), bias)

    def compile(self, outputs: Sequence[str]) -> Callable[[Array], list[Array]]:
        shapes = {"x": None} | {name: weight.shape for name, weight in self._fed.items()}
        inputs = [
            helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in shapes.items()
        ]
        results = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
        graph = helper.make_graph(self._nodes, "network", inputs, results, self._constants)
        opsets = [helper.make_opsetid(*pair) for pair in _OPSETS.items()]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()
        options, fed = onnxruntime.SessionOptions(), self._fed
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        return lambda x: list(session.run(None, fed | {"x": x}))


@cache
def saturates() -> bool:
    """Try whether sums of unsigned × signed bytes overflow, as without VNNI. Unsigned weights never do."""
    graph, weights = Graph(int8=True), np.full((64, 64), 127, np.int8)
    product = graph.op("com.microsoft:DynamicQuantizeMatMul", "x", weights, np.ones(1, np.float32))
    return not np.allclose(graph.compile([product])(np.ones((8, 64), np.float32))[0], 64 * 127, rtol=1e-3)
