"""The plan that `Report.tiling` returns: the figures, and the loop that follows them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from rfgraph.errors import RFGraphError
from rfgraph.render import tiling as _tiling_text  # noqa: F401  (makes a plan printable)
from rfgraph.report.plan import Tiling as Plan
from rfgraph.report.tiling import tiling as plan_of

if TYPE_CHECKING:
    from rfgraph.graph.shapes import ShapeLike
    from rfgraph.report.blueprint import Blueprint, Reanalyse
    from rfgraph.report.core import Analysis, Input
    from rfgraph.runtime.pieces.grid import OverlapLike


class Tiling(Plan):
    """How to run a model in pieces. What it keeps of the model is no field, and so no part of `to_dict`."""

    _report: Analysis | None = None
    _figures: Plan
    _asked_tile: int | Sequence[int] | None
    _reanalyse: Reanalyse | None = None  # None once it has been pickled

    def run(
        self,
        function: Callable[[Any], Any],
        x: Any,
        core: ShapeLike | None = None,
        *,
        overlap: OverlapLike | None = None,
        out: Any = None,
    ) -> Any:
        """Run `function` on `x` piece by piece, and return the joined result; docs/tiling.md has the details.

        x: an array, or a dict of them by input name. `function` takes the same, and returns the model's first output,
            a list of all, or a dict of them by name.
        core: the length that each piece is run for, on all spatial axes or on each; rounded down to the multiple.
        overlap: in place of the plan's own. A model that is not known to be seamless is refused without it.
        out: an array to write the result to, or a list or dict of them.
        """
        from rfgraph.runtime.pieces.join import run_in_pieces

        return run_in_pieces(self._blueprint, self._reanalyse, function, x, core, overlap, self._asked_tile, out)

    @cached_property
    def _blueprint(self) -> Blueprint:
        from rfgraph.report.blueprint import blueprint

        if self._report is None:
            raise RFGraphError("this plan was made or edited by hand; only one from report.tiling() can run")
        return blueprint(self._report, self.input, self._figures)

    def __reduce__(self) -> tuple[Any, ...]:
        """Without the report, which holds the model."""
        kept = {} if self._report is None else {"_blueprint": self._blueprint}
        kept |= {name: value for name, value in vars(self).items() if name not in ("_report", "_reanalyse")}
        return _with_state, (kept,)


def tiling(report: Analysis, reanalyse: Reanalyse, source: Input, tile: int | Sequence[int] | None) -> Tiling:
    figures = plan_of(report, source, tile)
    hidden = {"_report": report, "_figures": figures, "_asked_tile": tile, "_reanalyse": reanalyse}
    return _with_state(vars(figures) | hidden)


def _with_state(state: dict[str, Any]) -> Tiling:
    plan = object.__new__(Tiling)
    vars(plan).update(state)  # its fields are frozen
    return plan
