"""For tiling: a unit also counts as reading the input that it takes for it to exist.

Cut out a piece of the input and each map ends sooner too, and a cell that is lost there is read as padding. After
x[:-1] a piece lacks its last unit, though it holds the cell which that unit reads.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from rfgraph.engine import merge
from rfgraph.engine.reach import HAIR, Reach
from rfgraph.engine.results import Margins


class Anchor(NamedTuple):
    axis: int
    length: int  # of the input along it
    margins: Mapping[str, Margins]  # by key

    def applied(self, reach: Reach, key: str) -> Reach:
        """Each cell reads at least as far as the input must go for it to exist, and to lie clear of the margins."""
        digit = reach.open_digit
        if digit is None or reach.step <= 0:
            return reach
        head, tail = self.margins.get(key, Margins())
        places = np.arange(reach.period) * reach.pitch
        first = places - head * reach.pitch
        last = places + self.length - (digit.size - 1 - tail) * reach.pitch - 1
        table = np.array([-np.floor(first + HAIR), np.ceil(last - HAIR)])
        return merge.union([reach, Reach(table, (digit,), reach.step)])
