"""Build an ONNX graph node by node. The optional onnx package is imported on use."""

from collections.abc import Iterator, Sequence
from itertools import count
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from termweight._utils.arrays import Array

if TYPE_CHECKING:
    from onnx import GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto

#: The version of each standard operator set, by domain.
OPSETS = {"": 20, "ai.onnx.ml": 3}

#: The name of a tensor, or a constant. Python integers become int64.
type NodeInput = str | int | float | list[int] | np.generic | Array


class GraphBuilder:
    """The nodes and initializers of an ONNX graph. Tensors are referenced by name.

    A subgraph takes the `name_counter` of its parent, so that all names are unique.
    """

    def __init__(self, name_counter: Iterator[int] | None = None) -> None:
        self.nodes: list[NodeProto] = []
        self.initializers: list[TensorProto] = []
        self.name_counter = name_counter or count()

    def add_node(
        self, op_type: str, *inputs: NodeInput, output_name: str = "", **attributes: Any
    ) -> str:
        """Add the operator `op_type` on `inputs`, and return the name of its output."""
        from onnx import helper

        input_names = [
            value if isinstance(value, str) else self._add_initializer(value)
            for value in inputs
        ]
        output_name = output_name or f"_{next(self.name_counter)}_{op_type}"
        node = helper.make_node(op_type, input_names, [output_name], **attributes)
        self.nodes.append(node)
        return output_name

    def add_cast(self, value: NodeInput, dtype: DTypeLike) -> str:
        """Add the conversion of `value` to a numpy `dtype`."""
        return self.add_node("Cast", value, to=_to_element_type(dtype))

    def add_hstack(self, tensors: Sequence[str]) -> str:
        """Add the concatenation of the columns of `tensors`."""
        return self.add_node("Concat", *tensors, axis=1)

    def add_model(self, model: ModelProto, inputs: Sequence[str]) -> list[str]:
        """Inline the graph of `model` on `inputs`, and return its output names."""
        from onnx import compose

        graph = compose.add_prefix_graph(model.graph, f"_{next(self.name_counter)}_")
        for tensor, value_info in zip(inputs, graph.input, strict=True):
            self.add_node("Identity", tensor, output_name=value_info.name)
        self.nodes += graph.node
        self.initializers += graph.initializer
        return [output.name for output in graph.output]

    def build_graph(
        self, name: str, inputs: list[ValueInfoProto], outputs: list[ValueInfoProto]
    ) -> GraphProto:
        """Create the graph of the added nodes, with these `inputs` and `outputs`."""
        from onnx import helper

        return helper.make_graph(self.nodes, name, inputs, outputs, self.initializers)

    def _add_initializer(self, value: NodeInput) -> str:
        from onnx import numpy_helper

        name = f"_{next(self.name_counter)}"
        array = np.asarray(value, np.int64 if isinstance(value, int | list) else None)
        self.initializers.append(numpy_helper.from_array(array, name))
        return name


def make_value_info(
    name: str, dtype: DTypeLike, shape: Sequence[int | str]
) -> ValueInfoProto:
    """Declare an input or output. A string in `shape` is a symbolic dimension."""
    from onnx import helper

    return helper.make_tensor_value_info(name, _to_element_type(dtype), shape)


def _to_element_type(dtype: DTypeLike) -> int:
    from onnx import helper

    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class RowLoop:
    """A Loop in the graph `parent`, whose `body` processes one row at a time.

    Tokenizing a batch at once would pad every text to the length of the longest.
    """

    def __init__(self, parent: GraphBuilder) -> None:
        self.parent = parent
        self.body = GraphBuilder(parent.name_counter)
        self._name = f"_{next(parent.name_counter)}_Loop"
        self._row_index = f"{self._name}_row"
        self._row_outputs: list[ValueInfoProto] = []
        self._stacked_outputs: list[str] = []

    def add_current_row(self, tensor: str) -> str:
        """Add to the body the current row of the parent's `tensor`."""
        return self.body.add_node("Gather", tensor, self._row_index)

    def stack_rows(self, row: str, dtype: DTypeLike, shape: Sequence[int]) -> str:
        """Return the tensor that stacks the body's `row`, after `add_to_parent`."""
        self._row_outputs.append(make_value_info(row, dtype, shape))
        self._stacked_outputs.append(f"{row}_stacked")
        return self._stacked_outputs[-1]

    def add_to_parent(self, n_rows: str) -> None:
        """Add the finished loop to the parent, with `n_rows` iterations."""
        from onnx import helper

        condition = f"{self._name}_condition"
        next_condition = self.body.add_node("Identity", condition)
        body_graph = self.body.build_graph(
            self._name,
            inputs=[
                make_value_info(self._row_index, np.int64, []),
                make_value_info(condition, bool, []),
            ],
            outputs=[make_value_info(next_condition, bool, []), *self._row_outputs],
        )
        always_true = self.parent.add_node("Identity", np.array(True))
        self.parent.nodes.append(
            helper.make_node(
                "Loop", [n_rows, always_true], self._stacked_outputs, body=body_graph
            )
        )
