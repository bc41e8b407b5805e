"""The rules for ONNX operators, a family a module. Importing this package registers them all."""

from rfgraph.importers.onnx.ops import (  # noqa: F401
    attention,
    constants,
    control,
    elementwise,
    indexing,
    movement,
    products,
    reductions,
    sequences,
    signals,
    windows,
)
