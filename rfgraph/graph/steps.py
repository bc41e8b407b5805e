"""The few operations that importers reduce every layer to, and that the engine understands.

No step is a kind of another: each is final, and only bases that are never made themselves hold what they share.
"""

from dataclasses import dataclass
from enum import Enum, IntEnum
from fractions import Fraction
from functools import cached_property
from math import ceil, gcd, lcm
from typing import ClassVar, final

import numpy as np

from rfgraph.graph.patterns import NO_CELL as NO_CELL
from rfgraph.graph.patterns import Cells as Cells
from rfgraph.graph.patterns import ListPattern, MaskPattern, list_pattern, pattern_along
from rfgraph.graph.repeating import Repeating

Shape = tuple[int, ...]


class Status(IntEnum):
    """How far a figure can be trusted. A layer has the worst status of anything on the way to it."""

    EXACT = 0
    BOUND = 1
    DYNAMIC = 2
    UNKNOWN = 3


class Reduction(Enum):
    """How the cells that a step reads together come into its result."""

    WEIGHTED = "weighted"  # each with a weight of its own, as the channels of a convolution or a product
    POOLED = "pooled"  # all alike: a sum, a mean or a maximum
    STATISTIC = "statistic"  # only through a figure that normalises, as in a norm or a softmax
    UNSPECIFIED = "unspecified"


class Shaped:
    """What every step knows, once a `Value` has recorded it."""

    takes: Shape  # the shape of the tensor before the step
    gives: Shape


@final
@dataclass(eq=False, repr=False)
class Permute(Shaped):
    """Output dimension i is input dimension `sources[i]`, or a new one if None. Unlisted ones have length 1."""

    sources: tuple[int | None, ...]


@final
@dataclass(eq=False, repr=False)
class Reshape(Shaped):
    """The same cells in the same order, in another shape."""

    before: Shape
    after: Shape


@final
@dataclass(eq=False, repr=False)
class Split(Shaped):
    """One dimension becomes several. Unlike in a Reshape, it is known where a length of 1 belongs."""

    axis: int
    sizes: Shape


@final
@dataclass(eq=False, repr=False)
class Join(Shaped):
    """Several dimensions of these sizes, from `axis` on, become one."""

    axis: int
    sizes: Shape


@final
@dataclass(eq=False, repr=False)
class Reduce(Shaped):
    """Every output cell reads all cells along `axes`."""

    axes: tuple[int, ...]
    kind: Reduction


@final
@dataclass(eq=False, repr=False)
class Broadcast(Shaped):
    """The one cell along `axes` is repeated."""

    axes: tuple[int, ...]


@final
@dataclass(eq=False, repr=False)
class Prefix(Shaped):
    """Each cell reads itself and all cells before it, or after it if `reverse`."""

    axis: int
    length: int
    reverse: bool


@final
@dataclass(eq=False, repr=False)
class Uncertain(Shaped):
    """The cells read along `axes` are only known to this status. It matters only if a spatial axis lies there."""

    axes: tuple[int, ...]
    status: Status
    whole: bool = False  # and only if the whole of that axis does, not a window of it


@final
@dataclass(eq=False, repr=False)
class Masked(Shaped):
    """Each cell reads those cells of its row along `axis` that are open, as a query reads keys under a mask."""

    axis: int
    query: int | None  # the dimension of the queries, if the mask has one
    open: Repeating  # of the tensor's rank, with length 1 along each dimension on which it does not vary

    @cached_property
    def pattern(self) -> MaskPattern | None:
        return None if self.query is None else pattern_along(self.open, self.query, self.axis)

    @property
    def margins(self) -> tuple[int, int] | None:
        """As for an `AxisMap`, along the queries. It has that meaning only where the keys are a whole axis."""
        return self.pattern and self.pattern.margins

    @property
    def wraps(self) -> bool:
        return self.pattern is not None and self.pattern.wraps


@dataclass(eq=False, repr=False)
class AxisMap(Shaped):
    """Says which of `length` input cells each of `size` output cells reads along one dimension."""

    axis: int
    length: int
    size: int

    slides: ClassVar[bool] = False  # whether it makes the axis a spatial one
    is_listed: ClassVar[bool] = False  # whether it holds a list of cells, as long as the map

    @property
    def count(self) -> int:
        """The most cells that one output reads."""
        return 1

    @property
    def period(self) -> tuple[int, int] | None:
        """Moving this many outputs moves the taps by this many inputs; None if the taps follow no pattern."""
        return 1, 1

    @property
    def context(self) -> float:
        """What the map adds to a path's field, in input cells."""
        return 0

    @property
    def depends_on_size(self) -> bool:
        """Whether the taps depend on the map's length, so that `period` only repeats the whole map."""
        return False

    @property
    def is_regular(self) -> bool:
        """Whether `real_taps` are just `taps`, for every output whose taps all lie within the map."""
        return not (self.is_listed or self.depends_on_size)

    @property
    def reads_all(self) -> bool:
        """True only if every input cell is certainly read."""
        return False

    @property
    def leaves_gaps(self) -> bool:
        """Whether it is meant to make outputs that read nothing."""
        return False

    @property
    def margins(self) -> tuple[int, int] | None:
        """Of a list: how many outputs at each end depart from its pattern; None if it has none."""
        return 0, 0

    @property
    def wraps(self) -> bool:
        """Whether those outputs read the far end."""
        return False

    def taps(self, outputs: Cells) -> Cells:
        """A `count` x `outputs` array of cells, as if the input had no borders; NO_CELL fills the gaps."""
        raise NotImplementedError

    def real_taps(self, outputs: Cells) -> Cells:
        """The taps with the borders applied."""
        taps = self.taps(outputs)
        return np.where((taps >= 0) & (taps < self.length), taps, NO_CELL)


@dataclass(eq=False, repr=False)
class Strided(AxisMap):
    """The base of the maps that have a kernel."""

    kernel: int
    stride: int
    before: int  # the padding ahead of the first cell
    dilation: int

    slides: ClassVar[bool] = True

    @property
    def extent(self) -> int:
        return (self.kernel - 1) * self.dilation + 1


class Gathering(Strided):
    """The base of those in which output o reads the cells o * stride - before + j * dilation."""

    @property
    def count(self) -> int:
        return self.kernel

    @property
    def period(self) -> tuple[int, int]:
        return 1, self.stride

    @property
    def context(self) -> float:
        return self.extent - 1

    @property
    def reads_all(self) -> bool:
        if self.dilation == 1:
            skips_none = 0 < self.stride <= self.kernel
        else:
            skips_none = self.stride == 1 and self.size >= self.dilation
        end = (self.size - 1) * self.stride + self.extent - self.before
        return skips_none and self.before >= 0 and end >= self.length

    def taps(self, outputs: Cells) -> Cells:
        offsets = np.arange(-self.before, self.extent - self.before, self.dilation, dtype=np.int64)
        return offsets[:, None] + outputs * self.stride


@final
class Window(Gathering):
    """A convolution or a pool, along one axis."""


@final
class Slice(Gathering):
    """It does not make its axis spatial: a selection, perhaps backwards, or a window over channels."""

    slides: ClassVar[bool] = False


@final
class Frames(Strided):
    """A window that keeps its taps apart: output `frame * kernel + tap` is that one tap of that frame."""

    @property
    def period(self) -> tuple[int, int]:
        return self.kernel, self.stride

    def taps(self, outputs: Cells) -> Cells:
        frame, tap = np.divmod(outputs, self.kernel)
        cells: Cells = frame * self.stride + tap * self.dilation - self.before
        return cells[None]


class Spreading(Strided):
    """The base of those in which block i is spread over the outputs i * stride - before + j * dilation."""

    @property
    def count(self) -> int:
        return ceil(self.kernel * gcd(self.stride, self.dilation) / self.stride)

    def cell(self, block: Cells, tap: Cells) -> Cells:
        """The input cell that holds this tap of this block."""
        raise NotImplementedError

    def taps(self, outputs: Cells) -> Cells:
        # The taps j that land on an output solve j * dilation = output + before (mod stride).
        common = gcd(self.stride, self.dilation)
        cycle = self.stride // common
        target = outputs + self.before
        lowest = target // common % cycle * pow(self.dilation // common, -1, cycle) % cycle
        tap = lowest + np.arange(self.count, dtype=np.int64)[:, None] * cycle
        lands = (tap < self.kernel) & (target % common == 0)
        return np.where(lands, self.cell((target - tap * self.dilation) // self.stride, tap), NO_CELL)


@final
class Transposed(Spreading):
    """Each input cell is a block, as in a transposed convolution."""

    @property
    def period(self) -> tuple[int, int]:
        return self.stride, 1

    @property
    def context(self) -> float:
        return (self.extent - self.stride) / self.stride

    @property
    def reads_all(self) -> bool:
        last_start = (self.length - 1) * self.stride - self.before
        return self.dilation == 1 and self.before < self.kernel and last_start < self.size

    def cell(self, block: Cells, tap: Cells) -> Cells:
        return block


@final
class Fold(Spreading):
    """The input holds a separate cell for each tap of each block."""

    @property
    def period(self) -> tuple[int, int]:
        return self.stride, self.kernel

    @property
    def context(self) -> float:
        return (self.extent - self.stride) / self.stride * self.kernel

    def cell(self, block: Cells, tap: Cells) -> Cells:
        return block * self.kernel + tap


@final
@dataclass(eq=False, repr=False)
class Pad(AxisMap):
    """Cells are added at the ends of an axis."""

    before: int
    mode: str  # constant, edge, reflect, symmetric (a mirror that repeats the edge) or wrap

    @property
    def wraps(self) -> bool:
        return self.mode == "wrap"

    @property
    def reads_all(self) -> bool:
        return 0 <= self.before <= self.size - self.length

    @property
    def leaves_gaps(self) -> bool:
        return self.mode == "constant"

    def taps(self, outputs: Cells) -> Cells:
        return outputs[None] - self.before

    def real_taps(self, outputs: Cells) -> Cells:
        if self.mode == "constant":
            return super().real_taps(outputs)
        taps, last = self.taps(outputs), self.length - 1
        if self.mode == "wrap":
            return taps % self.length
        if self.mode == "symmetric":
            folded = taps % (2 * self.length)
            return np.minimum(folded, 2 * self.length - 1 - folded)
        if self.mode == "reflect" and last:
            return last - np.abs(taps % (2 * last) - last)
        return np.clip(taps, 0, last)


@final
@dataclass(eq=False, repr=False)
class Resample(AxisMap):
    """Output o lies at input coordinate o * spacing + origin."""

    spacing: Fraction
    origin: Fraction
    lobes: int  # of the filter on each side: 1 linear, 2 cubic; 0 takes the cell at the coordinate's floor
    lobe_width: Fraction
    size_bound: bool
    inside: range | None  # the outputs that read anything, if not all do
    repeats_edge: bool = True  # if not, taps outside the map are left out

    slides: ClassVar[bool] = True

    @property
    def count(self) -> int:
        return max(1, ceil(2 * self.lobes * self.lobe_width))

    @property
    def depends_on_size(self) -> bool:
        return self.size_bound

    @property
    def is_regular(self) -> bool:
        return self.inside is None and not self.size_bound

    @property
    def period(self) -> tuple[int, int]:
        return (self.size, self.length) if self.depends_on_size else (self.spacing.denominator, self.spacing.numerator)

    @property
    def context(self) -> float:
        outputs, inputs = self.period
        if self.depends_on_size or outputs > 4096:
            return self.count - 1
        phases = np.arange(outputs, dtype=np.int64)
        taps = self.taps(phases)
        offsets = (taps * outputs - phases * inputs)[taps != NO_CELL]
        return float(np.ptp(offsets) - (outputs - 1)) / outputs

    @property
    def reads_all(self) -> bool:
        end = self.origin + self.spacing * (self.size - 1)
        return self.inside is None and 0 < self.spacing <= 1 and self.origin < 1 and end >= self.length - 1

    def taps(self, outputs: Cells) -> Cells:
        # Whole numerators over one denominator: floating point would misplace taps that land on a cell.
        unit = lcm(self.spacing.denominator, self.origin.denominator, self.lobe_width.denominator)
        position = outputs * int(self.spacing * unit) + int(self.origin * unit)
        if not self.lobes:
            return position[None] // unit
        lobe = int(self.lobe_width * unit)
        cells = (position - self.lobes * lobe) // unit + 1 + np.arange(self.count, dtype=np.int64)[:, None]
        distance = np.abs(cells * unit - position)
        weighted = (distance < self.lobes * lobe) & ((distance == 0) | (distance % lobe != 0))
        return np.where(weighted, cells, NO_CELL)

    def real_taps(self, outputs: Cells) -> Cells:
        taps = self.taps(outputs)
        read = taps != NO_CELL if self.repeats_edge else (taps >= 0) & (taps < self.length)
        if self.inside is not None:
            read &= (outputs >= self.inside.start) & (outputs < self.inside.stop)
        return np.where(read, np.clip(taps, 0, self.length - 1), NO_CELL)


@final
@dataclass(eq=False, repr=False)
class Groups(AxisMap):
    """The channels of a grouped convolution: each output reads its own group."""

    groups: int

    @property
    def count(self) -> int:
        return self.length // self.groups

    @property
    def period(self) -> tuple[int, int]:
        return self.size // self.groups, self.count

    @property
    def reads_all(self) -> bool:
        return True

    def taps(self, outputs: Cells) -> Cells:
        return outputs // self.period[0] * self.count + np.arange(self.count, dtype=np.int64)[:, None]


@final
@dataclass(eq=False, repr=False)
class Take(AxisMap):
    """Any fixed choice of cells, as a `count` x `size` array."""

    cells: Cells

    is_listed: ClassVar[bool] = True

    @property
    def count(self) -> int:
        return len(self.cells)

    @cached_property
    def pattern(self) -> ListPattern | None:
        return list_pattern(self.cells, self.length)

    @property
    def period(self) -> tuple[int, int] | None:
        return self.pattern and (self.pattern.outputs, self.pattern.inputs)

    @property
    def context(self) -> float:
        if self.pattern is None:
            return 0
        first = self.pattern.first
        return float((first.max(0) - first.min(0, where=first != NO_CELL, initial=-NO_CELL)).max(initial=0))

    @property
    def margins(self) -> tuple[int, int] | None:
        return self.pattern and self.pattern.margins

    @property
    def wraps(self) -> bool:
        return self.pattern is not None and self.pattern.wraps

    @property
    def leaves_gaps(self) -> bool:
        return bool((self.cells == NO_CELL).all(0).any())

    def taps(self, outputs: Cells) -> Cells:
        return self.real_taps(outputs) if self.pattern is None else self.pattern.cells(outputs)

    def real_taps(self, outputs: Cells) -> Cells:
        return self.cells[:, outputs]


Rearrangement = Permute | Reshape | Split | Join | Reduce | Broadcast | Prefix | Uncertain | Masked
Step = Rearrangement | AxisMap
