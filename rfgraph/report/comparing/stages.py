"""The layers that a comparison looks at, and what it sees of each."""

from __future__ import annotations

import re
from collections import Counter, deque
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

Data = Mapping[str, Any]
Traits = dict[str, Hashable]  # by the name that a change gives them

FIGURES = ("rf", "stride", "start", "path_max", "path_min")
_WINDOW_OPS = re.compile("conv|pool|stft", re.IGNORECASE)  # all that a report without details says of its windows


@dataclass(frozen=True, eq=False)
class Stage:
    """A row of a report, with its entry in `details` if it has one."""

    row: Data
    detail: Data | None
    place: int  # among the report's rows

    @property
    def name(self) -> str:
        return str(self.row["name"])

    @property
    def window(self) -> Data | None:
        return None if self.detail is None else self.detail["window"]

    @property
    def is_pointwise(self) -> bool:
        return (
            self.detail is None
            or self.window is None
            or not (self.window["kernel"] or self.detail["mode"] != "constant")
        )


def stages_of(data: Data, input: str, detailed: bool) -> list[Stage]:
    """Every row of one input."""
    waiting = deque(entry for entry in data["details"] if entry["input"] == input) if detailed else deque[Data]()
    stages = []
    for place, row in enumerate(data["layers"]):
        if row["input"] == input:
            has_detail = waiting and (waiting[0]["name"], waiting[0]["tensor"]) == (row["name"], row["tensor"])
            stages.append(Stage(row, waiting.popleft() if has_detail else None, place))
    return stages


@dataclass(frozen=True)
class View:
    """What two reports allow to be compared."""

    detailed: bool  # both have details
    same_size: bool  # so the layers' lengths show any end padding or rounding that has an effect
    any_size: bool  # the models run at other sizes too, where the rest may have one

    def windows(self, stages: Sequence[Stage]) -> list[Stage]:
        """Exporters differ in how they write activations, padding and reshapes. A change there shows at a window."""
        if self.detailed:
            return [stage for stage in stages if stage.window is not None]
        return [each for each in stages if each.row["rf"] and each.row["stride"] and _WINDOW_OPS.search(each.row["op"])]

    def figures(self, stage: Stage) -> Traits:
        row = stage.row
        traits: Traits = {name: tuple(each and round(each, 9) for each in row[name] or ()) for name in FIGURES}
        return traits | {"global": bool(row["global_via"]), "status": row["status"]}

    def of_output(self, stage: Stage) -> Traits:
        traits = self.figures(stage)
        if stage.detail is not None:
            traits["global"] = tuple(stage.detail["global"])
            if self.same_size and stage.detail["length"] is not None:
                traits["length"] = tuple(stage.detail["length"])
            if stage.window is None:
                traits["padding mode"] = stage.detail["mode"]
        return traits

    def of_window(self, stage: Stage) -> Traits:
        traits, window = self.of_output(stage), stage.window
        if stage.detail is not None and window is not None:
            traits["padding mode"] = stage.detail["mode"]
            # After upsampling a field grows by whole cells of the coarser map, so a wider window may not show in it.
            traits["span"] = tuple((size - 1) * gap + 1 for size, gap in zip(window["kernel"], window["dilation"]))
            if self.any_size or not self.same_size:
                traits["overhang"] = _overhang(window)
        return traits

    def signature(self, stage: Stage) -> Hashable:
        return tuple(self.of_window(stage).items())

    def differ(self, old: Sequence[Stage], new: Sequence[Stage]) -> bool:
        """Whatever the windows' names and order.

        Two like windows side by side may be fused into one, so a count that only falls, or only rises, is no change.
        """
        if {tuple(self.figures(each).values()) for each in old} != {tuple(self.figures(each).values()) for each in new}:
            return True
        before, after = (Counter(self.signature(each) for each in side if not each.is_pointwise) for side in (old, new))
        return before.keys() != after.keys() or bool(before - after and after - before)


def settings(stage: Stage) -> Traits:
    """What the layer itself does, as against what it inherits from those before it."""
    window = stage.window
    if stage.detail is None or window is None:
        return {}
    return {
        "kernel": tuple(window["kernel"]) or (1,),
        "own stride": tuple(window["stride"]) or (1,),
        "dilation": tuple(window["dilation"]) or (1,),
        "start padding": tuple(window["before"]) or (0,),
        "end padding": tuple(window["after"]) or (0,),
        "rounding": window["rounding"],
        "padding mode": stage.detail["mode"],
    }


def _overhang(window: Data) -> Hashable:
    """How far the last window may pass the map's end, at the worst length.

    With a stride of 2, rounding up is the same as one more cell of end padding, and some exporters write it so.
    """
    if window["rounding"] == "same":
        return "same"
    rounds_up = window["rounding"] == "up"
    return tuple(after + (stride - 1 if rounds_up else 0) for after, stride in zip(window["after"], window["stride"]))
