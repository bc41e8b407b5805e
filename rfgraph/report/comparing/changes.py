"""What has changed since a baseline: one entry for each changed layer, with its consequences under it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from typing import Any

from rfgraph.graph.text import joined, per_axis, plural
from rfgraph.report.comparing.matching import match
from rfgraph.report.comparing.stages import Data, Stage, Traits, View, settings, stages_of
from rfgraph.report.core import Analysis

Differences = dict[str, tuple[Any, Any]]  # by trait: before and after

VERDICTS = "verdicts"  # in place of a layer's name


@dataclass(frozen=True)
class Change:
    layer: str
    what: str  # the first trait that differs, or "added" or "removed"
    before: Any
    after: Any
    also: Differences = field(default_factory=dict)  # the other traits of this layer that differ
    consequences: list[Change] = field(default_factory=list)  # later layers and verdicts that differ because of it
    label: str = ""  # what the table calls the layer

    @classmethod
    def of(cls, layer: str, differences: Differences) -> Change:
        listed = {what: (_plain(before), _plain(after)) for what, (before, after) in differences.items()}
        first = next(iter(listed))
        before, after = listed.pop(first)
        return cls(layer, first, before, after, listed)

    def __str__(self) -> str:
        text = f"{self.label or self.layer}: {'; '.join(self._phrases())}"
        later = [each for each in self.consequences if each.layer != VERDICTS]
        if later:
            name, first = later[-1].label or later[-1].layer, later[-1]._phrases()[0]
            text += f". With it {plural(len(later), 'later layer')} changed; at {name}, {first}"
        for verdicts in (each for each in self.consequences if each.layer == VERDICTS):
            text += f". Of the verdicts, {'; '.join(verdicts._phrases())}"
        return text

    def _phrases(self) -> list[str]:
        if self.what in ("added", "removed"):
            return [f"{self.what} (rf {per_axis(self.before or self.after)})"]
        differences = {self.what: (self.before, self.after)} | self.also
        return [
            f"{what} was {_shown(what, before)}, is {_shown(what, after)}"
            for what, (before, after) in differences.items()
            if not (what.startswith("path_") and (before, after) == differences.get("rf"))
        ]


def _plain(value: Any) -> Any:
    return list(value) or None if isinstance(value, tuple) else value


def _shown(what: str, value: Any) -> str:
    if value is None:
        return {"look-ahead": "unlimited or unknown", "seamless": "unknown", "causal": "unknown"}.get(what, "none")
    if isinstance(value, bool):
        return "yes" if value else "no"
    if not isinstance(value, list):
        return str(value)
    if what == "global" or what == "causal":
        words = ["no" if what == "global" and each is None else _shown(what, each) for each in value]
        return words[0] if len(set(words)) == 1 else joined(words)
    return per_axis(value)


def changes(before: Data, after: Data, report: Analysis) -> list[Change]:
    """`after` is the document of `report`. Inputs and outputs are paired by name, and failing that by position."""
    old, new = ({each["name"]: each for each in data["inputs"] if each["axes"]} for data in (before, after))
    counts = [[len(each["axes"]) for each in side.values()] for side in (old, new)]
    if sorted(counts[0]) != sorted(counts[1]):
        return [Change("inputs", "spatial axes", str(counts[0]), str(counts[1]))]
    found: dict[tuple[str, str], Change] = {}
    for old_name, new_name in _paired(list(old), list(new)):
        comparison = _Comparison(before, after, old[old_name or ""], new[new_name or ""], report)
        for change in comparison.changes():
            found.setdefault((change.layer, change.what), change)  # a layer has a row for each input
    causes = [_labelled(change, report) for change in found.values()]
    differences = _verdict_differences(before.get("verdicts"), after["verdicts"], explained=bool(causes))
    if differences:
        (causes[0].consequences if len(causes) == 1 else causes).append(Change.of(VERDICTS, differences))
    return causes


def _labelled(change: Change, report: Analysis) -> Change:
    label = "" if change.what == "removed" else report.label(change.layer)
    return replace(change, label=label, consequences=[_labelled(each, report) for each in change.consequences])


def _paired(old: list[str], new: list[str]) -> list[tuple[str | None, str | None]]:
    common = set(old) & set(new)
    rest = zip_longest([name for name in old if name not in common], [name for name in new if name not in common])
    return [*((name, name) for name in new if name in common), *rest]


def _differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> Differences:
    return {name: (old[name], new[name]) for name in new if name in old and old[name] != new[name]}


def _verdict_differences(old: Data | None, new: Data | None, explained: bool) -> Differences:
    """A verdict that the baseline could not give binds nothing."""
    if old is None:
        return {}
    count = len(old["causal"])
    if new is None or len(new["causal"]) != count:
        new = {"seamless": None, "causal": [None] * count, "lookahead": [None] * count, "time_place": None}
    differences = _differences({} if old["seamless"] is None else {"seamless": old["seamless"]}, new)
    time = new["time_place"] if old["time_place"] is None else old["time_place"]
    if time is None and explained:  # probably an image, of which time would be a strange thing to speak
        return differences
    known = [at for at in range(count) if time in (None, at) and old["causal"][at] is not None]
    for name, title in (("causal", "causal"), ("lookahead", "look-ahead")):
        one, other = ([side[name][at] for at in known] for side in (old, new))
        if one != other:
            differences[title] = (one[0], other[0]) if len(known) == 1 else (one, other)
    return differences


class _Comparison:
    """The rows of one input."""

    def __init__(self, before: Data, after: Data, old_input: Data, new_input: Data, report: Analysis) -> None:
        sizes = [[each["shape"][axis] for axis in each["axes"]] for each in (old_input, new_input)]
        self._view = View(
            detailed="details" in before,
            same_size=sizes[0] == sizes[1],
            any_size=bool(old_input.get("free") and new_input["free"]),
        )
        self._report = report
        self._old = stages_of(before, old_input["name"], self._view.detailed)
        self._new = stages_of(after, new_input["name"], self._view.detailed)
        self._outputs = _outputs(before, self._old), _outputs(after, self._new)
        self._removed: list[Change] = []
        self._own: dict[str, Change] = {}  # by key: layers that are themselves different
        self._inherited: dict[str, Change] = {}  # and those of which only the figures are

    def changes(self) -> list[Change]:
        self._compare_windows()
        self._compare_outputs()
        self._compare_widest()
        return [*self._removed, *self._causes()] if self._own or self._inherited else self._removed

    def _key(self, stage: Stage) -> str:
        return self._report.layers[stage.place].key

    def _compare_windows(self) -> None:
        view = self._view
        old, new = view.windows(self._old), {self._key(stage): stage for stage in view.windows(self._new)}
        if not view.differ(old, list(new.values())):
            return
        twins, removed = match(old, new, self._report.nodes, view)
        self._removed = [Change(stage.name, "removed", stage.row["rf"], None) for stage in removed]
        for key, twin in twins.items():
            stage = new[key]
            if twin is None:
                self._own[key] = Change(stage.name, "added", None, stage.row["rf"])
            elif differences := _differences(view.of_window(twin), view.of_window(stage)):
                own = _own_differences(twin, stage)
                if own:  # they say these two more plainly
                    differences = {name: pair for name, pair in differences.items() if name not in ("span", "overhang")}
                (self._own if own else self._inherited)[key] = Change.of(stage.name, differences | own)

    def _compare_outputs(self) -> None:
        old, new = self._outputs
        for one, other in _paired(list(old), list(new)):
            if other is None:
                gone = old[one or ""]
                if all(change.layer != gone.name for change in self._removed):
                    self._removed.append(Change(gone.name, "removed", gone.row["rf"], None))
            elif one is None:
                self._own[self._key(new[other])] = Change(new[other].name, "added", None, new[other].row["rf"])
            else:
                self._note(new[other], self._view.of_output(old[one]), self._view.of_output(new[other]))

    def _compare_widest(self) -> None:
        """Window attention widens the field too, and a classifier's output would not show it."""
        old, new = (max(side, key=_total_field, default=None) for side in (self._old, self._new))
        if old is not None and new is not None and old.row["rf"] != new.row["rf"]:
            self._note(new, self._view.figures(old), self._view.figures(new))

    def _note(self, stage: Stage, old: Traits, new: Traits) -> None:
        if differences := _differences(old, new):
            self._inherited.setdefault(self._key(stage), Change.of(stage.name, differences))

    def _causes(self) -> Iterator[Change]:
        """Walk from the input, and hand each layer the nearest change before it to put its own under."""
        suspects = self._suspects()
        causes: list[Change] = []
        blamed: dict[str, Change] = {}
        for key, layer in self._report.nodes.items():
            cause = next((blamed[link.source] for link in layer.links if link.source in blamed), None)
            change = self._own.get(key) or self._inherited.get(key)
            if key in self._own or (cause is None and not self._removed):
                cause = change or suspects.get(key)
                causes += [] if cause is None else [cause]
            elif change is not None:
                cause = cause or self._removed[0]
                cause.consequences.append(change)
            if cause is not None:
                blamed[key] = cause
        unproven = set(map(id, suspects.values()))
        return (cause for cause in causes if cause.consequences or id(cause) not in unproven)

    def _suspects(self) -> dict[str, Change]:
        """Layers between windows, such as resizes, whose namesakes had other figures.

        That alone may be another spelling, so one is named only if a change shows behind it.
        """
        by_name = {(stage.name, stage.row["op"]): stage for stage in reversed(self._old)}
        suspects = {}
        for stage in self._new:
            twin = by_name.get((stage.name, stage.row["op"]))
            if twin is not None and twin.row["tensor"] == stage.row["tensor"] and stage.row["rf"] != twin.row["rf"]:
                differences = _differences(self._view.figures(twin), self._view.figures(stage))
                if differences:
                    suspects[self._key(stage)] = Change.of(stage.name, differences)
        return suspects


def _outputs(data: Data, stages: Sequence[Stage]) -> dict[str, Stage]:
    by_tensor = {stage.row["tensor"]: stage for stage in stages}
    return {name: by_tensor[name] for name in data["outputs"] if name in by_tensor}


def _total_field(stage: Stage) -> float:
    return float(sum(filter(None, stage.row["rf"] or ())))


def _own_differences(old: Stage, new: Stage) -> Differences:
    differences = _differences(settings(old), settings(new))
    roundings = {settings(each).get("rounding") for each in (old, new)}
    if roundings == {"same"}:  # its padding follows the map's length
        differences.pop("start padding", None)
        differences.pop("end padding", None)
    return differences
