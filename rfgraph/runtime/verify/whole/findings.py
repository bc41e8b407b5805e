"""What running the whole model showed."""

from __future__ import annotations

from dataclasses import dataclass, field

from rfgraph.runtime.verify.result import Verdict


@dataclass
class Findings:
    differences: list[str] = field(default_factory=list)
    confirmed: set[tuple[str, str]] = field(default_factory=set)  # (output, input) whose field showed as claimed
    refuted: set[str] = field(default_factory=set)  # the outputs that `differences` are about
    verdicts: list[Verdict] = field(default_factory=list)
    obstacles: dict[str, str] = field(default_factory=dict)  # by output, why it was not looked at

    def refute(self, output: str, problem: str) -> None:
        self.refuted.add(output)
        self.differences.append(f"{output}: {problem}")
