"""Sequences and optionals, which the importer keeps as Python lists of tensors."""

from rfgraph import limits
from rfgraph.graph.constant import UnavailableError
from rfgraph.graph.outputs import concatenate
from rfgraph.graph.value import Value
from rfgraph.importers.onnx.node import Node, rule
from rfgraph.ops import Results


def sequence(items: list[Value]) -> Value:
    return Value((len(items),), items=items)


def items_of(value: Value) -> list[Value]:
    if value.items is None:  # a graph input, whose length is not known
        raise UnavailableError
    return list(value.items)


@rule("SequenceConstruct SequenceEmpty", complete=True)
def construct(node: Node) -> Results:
    """Holds tensors."""
    return sequence(list(node.site.operands))


@rule("SequenceInsert", complete=True)
def insert(node: Node) -> Results:
    """Holds tensors."""
    items = items_of(node[0])
    items.insert((node.ints(2) or [len(items)])[0], node[1])
    return sequence(items)


@rule("SequenceErase", complete=True)
def erase(node: Node) -> Results:
    """Holds tensors."""
    items = items_of(node[0])
    del items[(node.ints(1) or [-1])[0]]
    return sequence(items)


@rule("SequenceAt", complete=True)
def item(node: Node) -> Results:
    """Picks a tensor; dynamic if the data chooses."""
    return items_of(node[0])[node.ints(1)[0]]


@rule("SequenceLength", complete=True)
def length(node: Node) -> Results:
    """Reads only the shape."""
    return node.constant(len(items_of(node[0])))


@rule("SplitToSequence", complete=True)
def split(node: Node) -> Results:
    """Cuts."""
    x, given = node[0], node.optional(1)
    axis, sizes = x.dim(node.attr("axis", 0)), node.ints(1) or [1]
    if given is None or not given.rank:
        whole, rest = divmod(x.shape[axis], sizes[0])
        limits.require(whole, limits.NODES, "the number of its pieces")
        sizes = sizes * whole + [rest] * bool(rest)
    pieces = x.pieces(axis, sizes)
    drops = given is None and not node.attr("keepdims", 1)
    return sequence([node.step(piece.squeeze([axis]) if drops else piece) for piece in pieces])


@rule("ConcatFromSequence", complete=True)
def join(node: Node) -> Results:
    """Joins."""
    items, axis = items_of(node[0]), node.attr("axis")
    return concatenate([item.unsqueeze([axis]) for item in items] if node.attr("new_axis", 0) else items, axis)


@rule("SequenceMap", complete=True)
def map_over(node: Node) -> Results:
    """Its body, once for each tensor."""
    passes = [
        node.scope.subgraph(
            node.attr("body"),
            [each.items[at] if each.items else each for each in node.inputs if each],
            f"{node.site.name}/{at}/",
        )
        for at in range(len(items_of(node[0])))
    ]
    return [sequence([outputs[position] for outputs in passes]) for position in range(len(node.site.tensors))]


@rule("Optional OptionalGetElement", complete=True)
def optional(node: Node) -> Results:
    """Holds a tensor."""
    return node.optional(0) or Value((0,), items=[])


@rule("OptionalHasElement", complete=True)
def has_element(node: Node) -> Results:
    """Reads only the shape."""
    held = node.optional(0)
    return node.constant(int(held is not None and held.items != [])).then(None, (), lambda x: x.astype(bool))
