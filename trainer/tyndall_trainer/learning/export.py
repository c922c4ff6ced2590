"""Turning a trained model into one ONNX file, and proving that the two agree."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from graphlib import TopologicalSorter

import numpy as np
import onnx

from tyndall_shared import __version__
from tyndall_shared.arrays import Floats
from tyndall_shared.errors import TyndallError
from tyndall_tables.windows import spread_rows
from tyndall_trainer.learning.backend import Tensor, tf
from tyndall_trainer.learning.graph import OPSET, OUTPUT, run_graph

CHECKED_EXAMPLES = 256
# Rounding in float32 stays a hundred times below this, and a sensor's noise far above.
TOLERANCE = 2e-3


def export(function: Callable[..., Tensor], examples: Mapping[str, Floats]) -> onnx.ModelProto:
    """Convert `function`, whose arguments are like `examples`, and check it on some of them."""
    signature = [
        tf.TensorSpec((None, *each.shape[1:]), tf.float32, name) for name, each in examples.items()
    ]
    graph = _convert(tf.function(function, autograph=False).get_concrete_function(*signature))
    _shorten_names(graph.graph, {name: name for name in (*examples, OUTPUT, "")})
    graph.producer_name, graph.producer_version = "tyndall", __version__

    sample = {
        name: each[spread_rows(len(each), CHECKED_EXAMPLES)] for name, each in examples.items()
    }
    check_agreement(run_graph(graph, sample), function(*map(tf.constant, sample.values())).numpy())
    return graph


def _convert(traced: Tensor) -> onnx.ModelProto:
    """As `tf2onnx.convert.from_function`, but with only the optimizers that shrink the file.

    The others take half its time, and ONNX Runtime optimises a graph anyway as it loads it.
    """
    from tf2onnx import optimizer, tf_loader, tfonnx  # After the backend, which keeps it quiet.

    inputs = [each.name for each in traced.inputs if each.dtype != tf.resource]
    outputs = [traced.outputs[0].name]
    names = {name: name.removesuffix(":0") for name in inputs} | {outputs[0]: OUTPUT}
    with tf.device("/cpu:0"):
        frozen = tf_loader.from_function(traced, inputs, outputs)
        with tf.Graph().as_default() as imported:
            tf.import_graph_def(frozen, name="")
            graph = tfonnx.process_tf_graph(
                imported,
                opset=OPSET,
                input_names=inputs,
                output_names=outputs,
                tensors_to_rename=names,
            )
    optimizers = {
        "loops": optimizer.LoopOptimizer,
        "duplicates": optimizer.MergeDuplicatedNodesOptimizer,
        "identities": optimizer.IdentityOptimizer,
    }
    optimized = optimizer.optimize_graph(graph, catch_errors=False, optimizers=optimizers)
    model: onnx.ModelProto = optimized.make_model("tyndall")
    return model


def check_agreement(exported: Floats, trained: Floats) -> None:
    if not np.allclose(exported, trained, rtol=TOLERANCE, atol=TOLERANCE):
        raise TyndallError(
            "the exported model does not match the trained one "
            f"(they differ by up to {np.abs(exported - trained).max():.3g}), so it was not saved"
        )


def _sort_nodes(graph: onnx.GraphProto) -> None:
    """Order the nodes by the graph's shape alone. The converter's order varies from run to run."""

    def needs(node: onnx.NodeProto) -> list[str]:
        bodies = (attribute.g for attribute in node.attribute if attribute.HasField("g"))
        return [*node.input, *(name for g in bodies for inner in g.node for name in needs(inner))]

    producers = {name: row for row, node in enumerate(graph.node) for name in node.output if name}
    sorter: TopologicalSorter[int] = TopologicalSorter()
    pending, seen = [producers[o.name] for o in graph.output if o.name in producers], set()
    while pending:
        if (row := pending.pop()) not in seen:
            seen.add(row)
            earlier = [producers[name] for name in needs(graph.node[row]) if name in producers]
            sorter.add(row, *earlier)
            pending += earlier
    nodes = [deepcopy(graph.node[row]) for row in sorter.static_order()]
    del graph.node[:]
    graph.node.extend(nodes)


def _shorten_names(graph: onnx.GraphProto, names: dict[str, str]) -> None:
    """Number the tensors. TensorFlow's names outweigh the weights, and vary from run to run."""

    def short(name: str) -> str:
        return names.setdefault(name, f"t{len(names)}")

    graph.name, graph.doc_string = "tyndall", ""
    del graph.value_info[:]
    _sort_nodes(graph)
    for node in graph.node:
        node.name = ""
        node.input[:] = map(short, list(node.input))
        node.output[:] = map(short, list(node.output))
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _shorten_names(attribute.g, names)
    for value in (*graph.input, *graph.output):
        value.name = short(value.name)
        for axis, dimension in enumerate(value.type.tensor_type.shape.dim):
            if dimension.dim_param:
                dimension.dim_param = f"{value.name}_{axis}"
    for constant in graph.initializer:
        constant.name = short(constant.name)
    graph.initializer.sort(key=lambda constant: constant.name)
