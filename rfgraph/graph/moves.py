"""Where a step puts one dimension of its tensor."""

from math import prod

from rfgraph.graph.steps import Join, Permute, Reshape, Shape, Split, Step


def moved(step: Step, dim: int) -> list[int]:
    """The dimensions of the step's result that hold parts of this one."""
    if isinstance(step, Permute):
        return [new for new, old in enumerate(step.sources) if old == dim]
    if not isinstance(step, Reshape | Split | Join):
        return [dim]
    low, high = _strides(step.takes, dim)
    spans = (_strides(step.gives, new) for new in range(len(step.gives)))
    return [new for new, (start, end) in enumerate(spans) if max(start, low) < min(end, high)]


def _strides(shape: Shape, dim: int) -> tuple[int, int]:
    """The steps in the flat index that a dimension accounts for. In 2x3x4 the middle one takes those from 4 to 12."""
    return prod(shape[dim + 1 :]), prod(shape[dim:])
