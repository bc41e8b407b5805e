"""A report as plain data: what JSON holds, and so what a baseline is."""

from typing import Any

from rfgraph.report.core import Analysis
from rfgraph.report.findings import findings

SCHEMA = 1


def document(report: Analysis) -> dict[str, Any]:
    """What `--format json` prints."""
    return {
        "schema": SCHEMA,
        "inputs": [
            {"name": each.name, "shape": list(each.shape), "axes": list(each.axes), "assumed": each.assumed}
            for each in report.inputs
        ],
        "outputs": list(report.outputs),
        "layers": [row.to_dict() for row in report.layers],
        "findings": [finding.to_dict() for finding in findings(report)],
        "warnings": list(report.warnings),
    }
