"""The table from TFLite's operators to their meanings. Tensors are channels-last. Importing it registers the rules."""

from rfgraph.importers.tflite.ops import (  # noqa: F401
    constants,
    control,
    custom,
    elementwise,
    indexing,
    movement,
    recurrent,
    reductions,
    windows,
)
