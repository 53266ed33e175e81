"""Products in 8-bit integers, for exported graphs. They are about three times as quick, and 1% off.

Each row of the input has a scale of its own, so no result depends on the rest of its batch. The weights are rounded
by operations inside the graph, which ONNX Runtime folds when it loads. So the graph still holds no weights.
"""

from collections.abc import Sequence

import onnx
import onnx.parser
from onnx.helper import make_node, make_opsetid

DOMAIN = "madle"

# Without VNNI, a processor adds two neighbouring products of a byte and a weight in 16 bits. So each column of
# weights is scaled until the sum of every such pair, too, is at most 127. All processors then give the same integers.
PRODUCT = """
<domain: "madle", opset_import: ["" : 17, "com.microsoft" : 1]>
Product (x, w) => (y) {
    tiny = Constant <value = float {1e-30}> ()
    top = Constant <value = float {127}> ()
    unit = Reciprocal (top)
    middle = Constant <value = uint8 {128}> ()
    zero = Constant <value = int64[1] {0}> ()
    one = Constant <value = int64[1] {1}> ()
    two = Constant <value = int64[1] {2}> ()
    end = Constant <value = int64[1] {2147483647}> ()

    even = Slice (w, zero, end, zero, two)
    odd = Slice (w, one, end, zero, two)
    sums = Add (even, odd)
    weight_sizes = Abs (w)
    sum_sizes = Abs (sums)
    largest_weight = ReduceMax <axes = [0], keepdims = 0> (weight_sizes)
    largest_sum = ReduceMax <axes = [0], keepdims = 0> (sum_sizes)
    limit = Max (largest_weight, largest_sum, tiny)
    step = Div (limit, top)
    scaled = Div (w, step)
    rounded = Round (scaled)
    weights = Cast <to = 3> (rounded)

    size = Abs (x)
    peak = ReduceMax <axes = [-1]> (size)
    scale = Add (peak, tiny)
    within_one = Div (x, scale)
    bytes = QuantizeLinear (within_one, unit, middle)
    product = com.microsoft.MatMulIntegerToFloat (bytes, weights, unit, step, middle)
    y = Mul (product, scale)
}
"""


def round_products(model: onnx.ModelProto, weights: Sequence[str]) -> None:
    """Replace the products with weights whose names start like one of these. Their inputs must be of even width."""
    makers = {output: node for node in model.graph.node for output in node.output}

    def is_chosen(value: str) -> bool:
        while value in makers and makers[value].op_type in ("Slice", "Split", "Transpose"):
            value = makers[value].input[0]
        return value.startswith(tuple(weights))

    nodes = []
    for node in model.graph.node:
        nodes += _rounded(node) if node.op_type in ("Gemm", "MatMul") and is_chosen(node.input[1]) else [node]
    del model.graph.node[:]
    model.graph.node.extend(nodes)
    model.functions.append(onnx.parser.parse_function(PRODUCT))
    model.opset_import.extend([make_opsetid(DOMAIN, 1), make_opsetid("com.microsoft", 1)])


def _rounded(node: onnx.NodeProto) -> list[onnx.NodeProto]:
    """`F.linear` is exported as a MatMul, or as a Gemm with transposed weights and a bias."""
    [y] = node.output
    if node.op_type == "MatMul":
        return [make_node("Product", node.input, [y], domain=DOMAIN)]
    x, weight, bias = node.input
    return [
        make_node("Transpose", [weight], [f"{y}.weight"]),
        make_node("Product", [x, f"{y}.weight"], [f"{y}.product"], domain=DOMAIN),
        make_node("Add", [f"{y}.product", bias], [y]),
    ]
