"""What happens to an input axis on the way, besides the change to its reach."""

from __future__ import annotations

from dataclasses import dataclass, field

from rfgraph.graph.layers import Layer
from rfgraph.graph.steps import Status


class Effects:
    """Along one link. The rules set what applies; the rest stays at these defaults, which costs nothing."""

    before = after = False  # it read the whole axis on that side
    context = 0.0  # input positions that it adds to a path
    upsampled = False
    work = 0  # table entries read
    status = Status.EXACT
    under_window = False  # a window or a resampling moved along the axis
    widened = False  # and was more than one cell wide, or changed the spacing
    pooled_in_blocks = False  # as a window would have
    guessed = False  # the input is too small to show where the axis went
    flattened = False  # a step moved along a dimension that it shares with another axis
    recurrent = False  # each cell read all before it, or all after it
    as_channels = False  # the input's own dimension was weighted cell by cell, as a layer's channels are
    mixed_whole = False  # the same, on whichever dimension it had come to lie
    partly_global = False  # given by the caller: the reach leaves out some paths along this axis, as they are global


@dataclass(eq=False, repr=False)
class Sightings:
    """Over a whole trace: the input axes on which each of those effects was seen."""

    under_window: set[int] = field(default_factory=set)
    widened: set[int] = field(default_factory=set)
    pooled_in_blocks: set[int] = field(default_factory=set)
    guessed: set[int] = field(default_factory=set)
    flattened: set[int] = field(default_factory=set)
    recurrent: set[int] = field(default_factory=set)
    as_channels: set[int] = field(default_factory=set)  # by a convolution
    mixed_whole: set[int] = field(default_factory=set)  # by a convolution
    uncertain: set[tuple[str, int]] = field(default_factory=set)  # (key, axis) at which the cells read are not certain
    one_sided_cuts: set[tuple[int, int]] = field(default_factory=set)  # (cut axis, surviving axis) of some link
    has_gaps: bool = False  # some transposed window leaves outputs that read nothing
    depends_on_size: bool = False  # some pattern holds only at this size

    def note(self, layer: Layer, axis: int, effects: Effects) -> None:
        if effects.under_window:
            self.under_window.add(axis)
        if effects.widened:
            self.widened.add(axis)
        if effects.pooled_in_blocks:
            self.pooled_in_blocks.add(axis)
        if effects.guessed:
            self.guessed.add(axis)
        if effects.flattened:
            self.flattened.add(axis)
        if effects.recurrent:
            self.recurrent.add(axis)
        if effects.as_channels and layer.kind == "Conv":
            self.as_channels.add(axis)
        if effects.mixed_whole and layer.kind == "Conv":
            self.mixed_whole.add(axis)
        if effects.status:
            self.uncertain.add((layer.key, axis))

    def spatial_axes(self, root: Layer) -> list[int]:
        """Those that a window moves along; failing any, those that are pooled in blocks.

        A window of one cell also passes along channels, where a pool is written with a kernel such as (1, 2, 2, 1).
        """
        shape = root.shape or ()
        windowed = self.widened | {axis for axis in self.under_window - self.mixed_whole if shape[axis] > 1}
        return sorted(windowed - self.as_channels or self.pooled_in_blocks - self.as_channels)

    def ties_axes(self, axes: list[int]) -> bool:
        """Whether what happens along one of these axes changes which paths count along another."""
        has_one_sided_cut = any(cut in axes and kept in axes for cut, kept in self.one_sided_cuts)
        return len(axes) > 1 and (self.has_gaps or has_one_sided_cut)
