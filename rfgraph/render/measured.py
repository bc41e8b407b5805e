"""The measured field beside the predicted one, as text and as a plot."""

from __future__ import annotations

import numpy as np

from rfgraph.graph.text import axis_names, dims, duration, per_axis, plural
from rfgraph.render.effective_plot import bar_panel, figure
from rfgraph.render.effective_text import percent, sketch
from rfgraph.render.prose import Lines, describes, indented
from rfgraph.runtime.measured.result import Measured
from rfgraph.runtime.runner import Array

_SHOWN_FIELDS = 3  # a global path spreads sensitivity over the whole input; a plot shows this many times `rf`
_HEAT_CELLS, _HEAT_SIDE = 80, 160  # along the heat map's longer side: the most cells, and its length in the plot


@describes(Measured)
def _measured(field: Measured, rate: float | None) -> Lines:
    predicted, axes = field.predicted, range(len(field.width))
    yield (
        f"{predicted.label}: {percent(field.share)} of a unit's squared sensitivity lies within "
        f"{per_axis(field.width)}; predicted {per_axis(predicted.width)}, of a field of {per_axis(predicted.rf)}."
    )
    columns = {
        "": [f"{name}s" for name in axis_names(len(axes))],
        "rf": list(map(str, predicted.rf)),
        "predicted": list(map(str, predicted.width)),
        "measured": list(map(str, field.width)),
        "time": [duration(field.width[at], rate) if rate and at == predicted.time_place else "" for at in axes],
        "outside rf": [_share_text(share) for share in field.outside],
        "sensitivity": [f"|{sketch(_curves(field, at, 1)[1])}|" for at in axes],
    }
    yield from indented(columns, ("", "sensitivity"))
    yield f"Measured by {field.method} on {plural(field.samples, 'sample')} at {dims(field.size)}."
    if predicted.global_via:
        yield f"Paths through {predicted.global_via} and its like count only in the measured field."
    if any(length < (rf or 0) for length, rf in zip(field.size, predicted.rf)):
        yield "The input is smaller than the field, so its borders may make the measured one narrower."
    if field.is_rough:
        yield "The model rounds its values coarsely, so this is only a rough figure; measure it before it is quantised."


def _share_text(share: float) -> str:
    return "<0.1%" if 0 < share < 0.001 else f"{share:.1%}".replace(".0%", "%")


def _curves(field: Measured, at: int, fields: int) -> tuple[Array, Array, int]:
    """Predicted and measured weights over the same positions, at most so many fields; and the first's offset."""
    predicted, measured = field.predicted.weights[at], field.weights[at]
    assert predicted is not None  # a layer without them is not measured
    span, own_first = len(predicted), -((len(predicted) - 1) // 2)
    room = span * (fields - 1) // 2
    first = min(own_first, max(field.first[at], own_first - room))
    stop = max(own_first + span, min(field.first[at] + len(measured), own_first + span + room))

    def shown(weights: Array, start: int) -> Array:
        offsets = np.arange(start, start + len(weights))
        return np.interp(np.arange(first, stop), offsets, weights, left=0, right=0)

    return shown(predicted, own_first), shown(measured, field.first[at]), first


def plot(field: Measured) -> str:
    """As SVG."""
    panels, caption = [], "input position, from the centre of the unit's field"
    for at, name in enumerate(axis_names(len(field.width))):
        predicted, measured, first = _curves(field, at, _SHOWN_FIELDS)
        holds, outside = f"{percent(field.share)} lies within", _share_text(field.outside[at])
        headings = (
            f"{name.capitalize()}s, predicted: {holds} {field.predicted.width[at]:,}",
            f"{name.capitalize()}s, measured: {holds} {field.width[at]:,}; {outside} is outside rf",
        )
        for heading, weights in zip(headings, (predicted, measured)):
            panels.append(bar_panel(heading.replace("<", "&lt;"), weights, field.share, first, caption))
    if field.heat_map is not None and field.heat_map.ndim == 2:
        panels.append(_heat_panel(field.heat_map))
    return figure(f"Measured field of {field.predicted.label}, on {plural(field.samples, 'sample')}", panels)


def _heat_panel(heat_map: Array) -> list[str]:
    step, sums = -(-max(heat_map.shape) // _HEAT_CELLS), heat_map
    for axis, length in enumerate(heat_map.shape):
        sums = np.add.reduceat(sums, range(0, length, step), axis)
    shades = np.sqrt(sums / (sums.max() or 1))  # the squares themselves would show only the centre
    cells = [
        f'<rect x="{column}" y="{row}" width="1" height="1" opacity="{shade:.2f}"/>'
        for (row, column), shade in np.ndenumerate(shades)
        if shade >= 0.005
    ]
    return [
        f'<text y="-10">Sensitivity to each of {dims(heat_map.shape)} positions</text>',
        f'<g transform="scale({_HEAT_SIDE / max(shades.shape):.3f})" fill="#0b6bcb" shape-rendering="crispEdges">',
        *cells,
        "</g>",
    ]
