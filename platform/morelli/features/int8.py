"""Turning a transformer into an int8 ONNX model that stays close to fp32.

Plain dynamic quantisation ruins SigLIP 2, because a few tokens and channels are far larger than the rest. Two changes,
neither of which needs calibration data, take care of both: each token gets its own scale, and a Hadamard rotation,
undone in the weights, spreads a large channel over its neighbours.
"""

import contextlib
import io
import logging
import warnings
from typing import Any

import numpy as np
import onnx
import scipy.linalg
import torch
from numpy.typing import NDArray
from onnx import helper, numpy_helper

ROTATED_TOGETHER = 32
_ROTATION = (scipy.linalg.hadamard(ROTATED_TOGETHER) / np.sqrt(ROTATED_TOGETHER)).astype(np.float32)


def gains_from_int8(network: torch.nn.Module) -> bool:
    """Only linear layers are quantised, so a convolutional network is left as it is."""
    layers = [module for module in network.modules() if isinstance(module, torch.nn.Linear | torch.nn.Conv2d)]
    convolutions = sum(isinstance(layer, torch.nn.Conv2d) for layer in layers)
    return len(layers) - convolutions > convolutions


def export_int8(network: torch.nn.Module, example: NDArray[Any]) -> bytes:
    """An ONNX model for one input at a time, so that no input's scales can depend on another."""
    for name in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(name).setLevel(logging.ERROR)
    with warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()):
        warnings.simplefilter("ignore")
        inputs = (torch.from_numpy(example[None]),)
        program = torch.onnx.export(network, inputs, input_names=["input"], opset_version=20, dynamo=True)
    assert program is not None
    return bytes(_Quantiser(program.model_proto).run().SerializeToString())


def quantise_weights(weights: NDArray[np.float32]) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """Int8 weights and a scale for each output.

    AVX2 adds neighbouring products in 16 bits and saturates. Bounding each pair's sum rules that out, at less cost in
    precision than the usual 7-bit weights, and gives the same answer on CPUs with and without VNNI.
    """
    largest = np.maximum(np.abs(weights).max(0), np.abs(weights[0::2] + weights[1::2]).max(0))
    scale = (np.maximum(largest, 1e-12) / 127).astype(np.float32)
    return np.round(weights / scale).astype(np.int8), scale


class _Quantiser:
    def __init__(self, model: onnx.ModelProto) -> None:
        self.model = model
        self.constants = {tensor.name: tensor for tensor in model.graph.initializer}
        self.nodes: list[onnx.NodeProto] = []
        self.quantised_inputs: dict[str, tuple[str, ...]] = {}  # query, key and value share theirs

    def run(self) -> onnx.ModelProto:
        graph = self.model.graph
        for node in graph.node:
            weights = self.constants.get(node.input[1]) if node.op_type == "MatMul" else None
            if weights is not None and len(weights.dims) == 2 and weights.dims[0] % ROTATED_TOGETHER == 0:
                self._multiply(node.input[0], numpy_helper.to_array(weights), node.output[0])
            else:
                self.nodes.append(node)
        used = {name for node in self.nodes for name in node.input}
        constants = [tensor for name, tensor in self.constants.items() if name in used]
        quantised = helper.make_graph(self.nodes, graph.name, graph.input, graph.output, constants)
        opsets = [*self.model.opset_import, helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(quantised, opset_imports=opsets, ir_version=self.model.ir_version)

    def _multiply(self, source: str, weights: NDArray[np.float32], result: str) -> None:
        if source not in self.quantised_inputs:
            self.quantised_inputs[source] = self._quantise_tokens(source)
        tokens, scale, zero, token_scales = self.quantised_inputs[source]
        rotated = (_ROTATION @ weights.reshape(-1, ROTATED_TOGETHER, weights.shape[1])).reshape(weights.shape)
        levels, scales = quantise_weights(rotated)
        int8, weight_scales = self._constant(levels), self._constant(scales)
        [product] = self._node("MatMulIntegerToFloat", tokens, int8, scale, weight_scales, zero, domain="com.microsoft")
        self.nodes.append(helper.make_node("Mul", [product, token_scales], [result]))

    def _quantise_tokens(self, source: str) -> tuple[str, ...]:
        [groups] = self._node("Reshape", source, self._constant(np.array([-1, ROTATED_TOGETHER])))
        [groups] = self._node("MatMul", groups, self._constant(_ROTATION))
        [rotated] = self._node("Reshape", groups, *self._node("Shape", source))
        [largest] = self._node("ReduceMax", *self._node("Abs", rotated), self._constant(np.array([-1])))
        [token_scales] = self._node("Max", largest, self._constant(np.array(1e-12, dtype=np.float32)))
        [level] = self._node("Mul", rotated, *self._node("Reciprocal", token_scales))
        return *self._node("DynamicQuantizeLinear", level, outputs=3), token_scales

    def _node(self, operator: str, *inputs: str, outputs: int = 1, domain: str | None = None) -> list[str]:
        names = [f"int8_{len(self.nodes)}_{output}" for output in range(outputs)]
        self.nodes.append(helper.make_node(operator, inputs, names, domain=domain))
        return names

    def _constant(self, value: NDArray[Any]) -> str:
        name = f"int8_constant_{len(self.constants)}"
        self.constants[name] = numpy_helper.from_array(value, name)
        return name
