"""The readable form of the overlaps that were tried on a sample."""

from rfgraph.errors import argument
from rfgraph.graph.text import dims, listing
from rfgraph.render.prose import Lines, describes, indented
from rfgraph.report.plan import Sides
from rfgraph.runtime.overlaps import Overlaps


@describes(Overlaps)
def _overlaps(found: Overlaps, rate: float | None) -> Lines:
    low, high = found.output_range
    yield f"Measured on {found.sample} ({dims(found.size)}); another sample may need more overlap."
    yield f"Errors are in the units of {listing(found.outputs)}, whose values run from {low:.3g} to {high:.3g}."
    if found.reference_overlap is not None:
        yield (
            "The file cannot run the whole sample, so each result is held against that with an overlap of "
            f"{_sides_text(found.reference_overlap)}."
        )
    yield ""
    yield from indented(
        {
            "overlap": [_sides_text(trial.overlap) for trial in found.trials],
            "core": [dims(trial.core) for trial in found.trials],
            "largest error": [f"{trial.largest_error:.2g}" for trial in found.trials],
            "rms error": [f"{trial.rms_error:.2g}" for trial in found.trials],
            "wasted": [f"{trial.wasted:.0%}" for trial in found.trials],
        }
    )
    yield ""
    yield _choice(found)
    if found.exact_overlap is not None:
        yield f"An overlap of {_sides_text(found.exact_overlap)} is exact on any input."
    else:
        verdict = "is not seamless" if found.seamless is False else "is not known to be seamless"
        yield f"The model {verdict}, so these figures hold only for pieces of about this size."


def _choice(found: Overlaps) -> str:
    if found.tolerance is None:
        return f"Give {argument('tolerance')} to find the least overlap that keeps the largest error within it."
    if found.enough is None:
        return f"No overlap that this sample has room for keeps the error within {found.tolerance:g}."
    overlap = _sides_text(found.enough.overlap)
    return f"The least overlap that keeps the error within {found.tolerance:g} on this sample is {overlap}."


def _sides_text(overlap: Sides) -> str:
    """24 if all sides have that; else before and after, as in 28, 0; and if the axes differ, each in turn."""
    by_axis = [str(before) if before == after else f"{before}, {after}" for before, after in overlap]
    if len(set(by_axis)) == 1:
        return by_axis[0]
    return " x ".join(f"({text})" if "," in text else text for text in by_axis)
