"""How two branches that meet lie against each other, as the layers before them show."""

from collections.abc import Mapping, Sequence
from fractions import Fraction

from rfgraph.errors import MisfitError
from rfgraph.graph.layers import Layer, upstream
from rfgraph.graph.steps import Spreading, Strided
from rfgraph.graph.text import dims
from rfgraph.graph.value import Value

Layers = Mapping[str, Layer]


def require_one_shape(layers: Layers, operands: Sequence[Value]) -> None:
    """For a merge that does not broadcast. In x + f(x), the branch that is computed last shows the channels of x."""
    for operand in operands:
        if operand.shape != operands[0].shape:
            maps = [each for each in operands if each.key is not None and each.rank > 1]
            channels = max(maps, key=lambda each: layers[each.key or ""].order).shape[1] if maps else None
            raise MisfitError(f"it combines {dims(operands[0].shape)} with {dims(operand.shape)}", channels)


def is_larger_skip(layers: Layers, skip: Value, x: Value) -> bool:
    """Whether `x` was computed from `skip`, and has lost the same number of cells from both ends of each axis."""
    spare = [own - wanted for own, wanted in zip(skip.shape[2:], x.shape[2:])]
    if not any(spare) or any(each < 0 or each % 2 for each in spare):
        return False
    return skip.key in upstream(layers, [x.key or ""])


def centring_offsets(layers: Layers, x: Value, like: Value) -> list[int]:
    """Along each spatial axis, the cell of `x` whose field is centred on that of the first cell of `like`."""
    offsets = []
    for axis in range(2, x.rank):
        spacing, centre = _coordinates(layers, x, axis)
        _, wanted = _coordinates(layers, like, axis)
        offsets.append(round((wanted - centre) / spacing))
    return offsets


def _coordinates(layers: Layers, value: Value, axis: int) -> tuple[Fraction, Fraction]:
    """The spacing of the units, and the centre of the first, on the input: by way of each layer's first operand."""
    spacing, centre, key = Fraction(1), Fraction(0), value.key
    while key is not None and layers[key].links:
        link = layers[key].links[0]
        key = link.source
        for step in reversed(link.steps):
            if isinstance(step, Strided) and step.axis == axis:
                middle = Fraction(step.extent - 1, 2) - step.before
                if isinstance(step, Spreading):
                    spacing, centre = spacing / step.stride, (centre - middle) / step.stride
                else:
                    spacing, centre = spacing * step.stride, centre * step.stride + middle
    return spacing, centre
