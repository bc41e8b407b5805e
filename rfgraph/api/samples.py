"""The questions that run a trained model on the user's samples. Importing this makes their answers printable."""

from rfgraph.render import measured, overlaps  # noqa: F401
from rfgraph.runtime.measured.result import measure as measure
from rfgraph.runtime.overlaps import Overlaps as Overlaps
from rfgraph.runtime.overlaps import try_overlaps as try_overlaps
from rfgraph.runtime.samples.feed import Scaling as Scaling
