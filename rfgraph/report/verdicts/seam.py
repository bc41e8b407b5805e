"""A reason why a verdict is not yes."""

from dataclasses import dataclass
from typing import NamedTuple

from rfgraph.errors import argument
from rfgraph.graph.layers import Layer


@dataclass(frozen=True)
class Seam:
    layer: str
    reason: str  # a phrase that follows the layer's name
    axes: list[int]  # the input's axes on which it shows
    proved: bool  # if not, the layer is only not known to be harmless
    advice: str | None  # the next step
    label: str = ""  # what the table calls the layer

    def __str__(self) -> str:
        return f"{self.label or self.layer} {self.reason}" + (f"; {self.advice}" if self.advice else "")


TRY_IT = "'rfgraph verify' runs the model in pieces, and compares"
STOP_BEFORE = f"{argument('target')} stops before it"


class Fault(NamedTuple):
    """A seam on one axis, given by its place among the spatial axes."""

    layer: Layer
    at: int
    reason: str
    proved: bool
    advice: str | None = None


def as_seams(faults: list[Fault], axes: list[int]) -> list[Seam]:
    """The first layer for each reason: those that are proved first, and otherwise in graph order."""
    seams: dict[tuple[str, bool], Seam] = {}
    for layer, at, reason, proved, advice in sorted(faults, key=lambda fault: (not fault.proved, fault.layer.order)):
        next_step = advice or (None if proved else TRY_IT)
        seam = seams.setdefault((reason, proved), Seam(layer.name, reason, [], proved, next_step))
        seam.axes[:] = sorted({*seam.axes, axes[at]})
    return list(seams.values())
