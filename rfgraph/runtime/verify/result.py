"""What `verify` returns."""

from __future__ import annotations

from dataclasses import dataclass

from rfgraph.report.answer import Answer


@dataclass(frozen=True)
class Verdict:
    claim: str  # such as "seamless", or "causal along axis 2"
    holds: bool | None  # None if running the model neither confirmed nor refuted it
    evidence: str


@dataclass(frozen=True)
class Verification(Answer):
    """True if every output is confirmed, and nothing that was measured differs from the analysis."""

    ok: bool
    differences: list[str]
    regions: int  # tensors in which every unit's region was measured and agrees
    fields: int  # those among them whose `rf` was measured too
    unmeasured: dict[str, list[str]]  # by reason, the layers
    tensors: int  # all that depend on an input with axes; like `regions`, it counts a tensor once for each such input
    outputs: dict[str, list[str]]  # by output, the stages that confirmed it: "nodes" and "whole"
    unconfirmed: dict[str, str]  # the outputs that neither stage confirmed or refuted, and why
    verdicts: list[Verdict]
    weights: str | None  # what the whole model ran on, "own" or "filled"; None if it did not run
    notes: list[str]
    by_gradients: bool = False  # `regions` then counts tensors in which autograd measured two units, not every one

    def __bool__(self) -> bool:
        return self.ok
