"""Lists of tensors, whose lengths are known while a model is imported."""

from collections.abc import Iterable

from rfgraph import limits
from rfgraph.graph.constant import UnavailableError
from rfgraph.graph.value import Value


def sequence(items: Iterable[Value]) -> Value:
    listed = list(items)
    return Value((len(listed),), items=listed)


def items_of(held: Value) -> list[Value]:
    if held.items is None:  # an input of the model, whose length is not known
        raise UnavailableError
    return list(held.items)


def inserted(held: Value, item: Value, place: int) -> Value:
    items = items_of(held)
    items.insert(place, item)
    return sequence(items)


def erased(held: Value, place: int) -> Value:
    items = items_of(held)
    del items[place]
    return sequence(items)


def piece_lengths(length: int, longest: int) -> list[int]:
    """Those of the pieces that an axis is cut into: 7 by 3 gives 3, 3, 1."""
    whole, rest = divmod(length, longest)
    limits.require(whole, limits.NODES, "the number of its pieces")
    return [longest] * whole + ([rest] if rest else [])
