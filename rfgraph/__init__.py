"""Exact receptive fields of PyTorch, ONNX, TFLite, Keras and Caffe models.

>>> report = rfgraph.analyze("model.onnx", input_shape=(1, 3, 224, 224))
>>> report["conv5"].rf
"""

from importlib import import_module

TYPE_CHECKING = False  # importing typing would slow `rfgraph --help`
if TYPE_CHECKING:
    from rfgraph.api.check import check as check
    from rfgraph.api.report import Report as Report
    from rfgraph.api.report import analyze as analyze
    from rfgraph.api.verify import verify as verify
    from rfgraph.errors import RFGraphError as RFGraphError
    from rfgraph.importers import from_layers as from_layers
    from rfgraph.importers import load as load
    from rfgraph.report.rows import Row as Row
    from rfgraph.report.summary import summarize as summarize

__version__ = "0.2.0"

_HOMES = {
    "RFGraphError": "errors",
    "Report": "api.report",
    "Row": "report.rows",
    "analyze": "api.report",
    "check": "api.check",
    "from_layers": "importers",
    "load": "importers",
    "summarize": "report.summary",
    "verify": "api.verify",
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
