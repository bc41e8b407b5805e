"""Opens ONNX Runtime so that it does just what the graph says."""

from collections.abc import Mapping
from typing import Any

import onnxruntime
from onnx import TensorProto, helper

from rfgraph.runtime.runner import RunError

Proto = Any

IR_VERSION = 10  # one that every supported ONNX Runtime reads
OLDEST_OPSET = 7  # it has few kernels for earlier ones


def plain_options() -> Any:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.enable_cpu_mem_arena = False
    options.log_severity_level = 4
    return options


def quick_options() -> Any:
    """Its own defaults, which fuse nodes and use every core."""
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # a busy machine would crawl
    options.log_severity_level = 4
    return options


def open_session(model: Proto, options: Any) -> Any:
    return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"], enable_fallback=0)


def opsets_of(model: Proto) -> dict[str, int]:
    return {"" if each.domain == "ai.onnx" else each.domain: each.version for each in model.opset_import}


def require_known_opset(opsets: Mapping[str, int]) -> None:
    version = opsets.get("", OLDEST_OPSET)
    if version > OLDEST_OPSET and not _runs_opset(version):
        raise RunError(
            f"the model uses opset {version}, which is too new for ONNX Runtime {onnxruntime.__version__}; "
            "upgrade onnxruntime, or export the model with a lower opset"
        )


def _runs_opset(version: int) -> bool:
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [1]) for name in "xy")
    graph = helper.make_graph([helper.make_node("Relu", ["x"], ["y"])], "probe", [x], [y])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", version)], ir_version=IR_VERSION)
    try:
        open_session(model, plain_options())
    except Exception:  # its exceptions share no base class of their own
        return False
    return True
