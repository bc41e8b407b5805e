"""The rules for ONNX operators, a family a module. Importing this package registers them all."""

from rfgraph.importers.onnx.ops import (  # noqa: F401
    attention,
    constants,
    control,
    data_driven,
    elementwise,
    indexing,
    movement,
    products,
    reductions,
    resize,
    sequences,
    signals,
    windows,
)
