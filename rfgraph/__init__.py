"""Exact receptive fields of ONNX and Caffe models.

>>> report = rfgraph.analyze("model.onnx", input_shape=(1, 3, 224, 224))
>>> report["conv5"].rf
"""

from importlib import import_module

TYPE_CHECKING = False  # importing typing would slow `rfgraph --help`
if TYPE_CHECKING:
    from rfgraph.analysis import analyze as analyze
    from rfgraph.comparison import summarize as summarize
    from rfgraph.errors import RFGraphError as RFGraphError
    from rfgraph.importers import from_layers as from_layers
    from rfgraph.importers import load as load
    from rfgraph.questions.check import check as check
    from rfgraph.report import Report as Report
    from rfgraph.rows import Row as Row
    from rfgraph.verification import verify as verify

__version__ = "0.1.0"

_HOMES = {
    "RFGraphError": "errors",
    "Report": "report",
    "Row": "rows",
    "analyze": "analysis",
    "check": "questions.check",
    "from_layers": "importers",
    "load": "importers",
    "summarize": "comparison",
    "verify": "verification",
}
__all__ = ["RFGraphError", "Report", "Row", "analyze", "check", "from_layers", "load", "summarize", "verify"]

if not TYPE_CHECKING:

    def __getattr__(name):
        """Import on first use, so that the command can print its help without NumPy."""
        if name not in _HOMES:
            raise AttributeError(f"module 'rfgraph' has no attribute '{name}'")
        return getattr(import_module(f"rfgraph.{_HOMES[name]}"), name)

    def __dir__():
        return [*__all__, "__version__"]
