"""A small builder of ONNX models, for the fixtures, the tests and the benchmark."""

from math import prod

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


class Net:
    """Each method adds a node and returns its output's name, which is also the node's.

    `weights` is "random" for a model that runs, or "absent" for one that points at a side file it does not have.
    """

    def __init__(self, shape, opset=19, weights="random", seed=0):
        self.opset, self.weights, self.rng = opset, weights, np.random.default_rng(seed)
        self.nodes, self.stored, self.inputs, self.functions = [], [], [], []
        self.x = self.input("x", shape)

    def input(self, name, shape, kind=TensorProto.FLOAT):
        self.inputs.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def constant(self, values):
        array = np.asarray(values)
        if not isinstance(values, np.ndarray):
            array = array.astype({"f": np.float32, "b": bool}.get(array.dtype.kind if array.size else "i", np.int64))
        self.stored.append(numpy_helper.from_array(array, f"constant{len(self.stored)}"))
        return self.stored[-1].name

    def weight(self, *shape):
        if self.weights == "random":
            return self.constant((self.rng.standard_normal(shape) / np.sqrt(prod(shape[1:]))).astype(np.float32))
        tensor = TensorProto(name=f"weight{len(self.stored)}", dims=shape, data_type=TensorProto.FLOAT)
        tensor.data_location = TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value="weights.bin")
        self.stored.append(tensor)
        return tensor.name

    def op(self, op, *inputs, name=None, outputs=1, domain=None, **attributes):
        """Inputs that are not names become constants; None leaves one out."""
        name = name or f"{op.lower()}{len(self.nodes)}"
        names = [each if isinstance(each, str) else "" if each is None else self.constant(each) for each in inputs]
        results = [name, *(f"{name}_{at}" for at in range(1, outputs))]
        self.nodes.append(helper.make_node(op, names, results, name, domain=domain, **attributes))
        return name if outputs == 1 else results

    def conv(self, x, kernel, stride=1, pad=0, dilation=1, channels=(1, 1), rank=None, op="Conv", **attributes):
        """Numbers stand for every spatial axis; `channels` is (in, out)."""
        rank = rank or len(self.inputs[0].type.tensor_type.shape.dim) - 2
        kernel, stride, dilation = (
            [each] * rank if isinstance(each, int) else each for each in (kernel, stride, dilation)
        )
        if "auto_pad" not in attributes:
            attributes["pads"] = [pad] * 2 * rank if isinstance(pad, int) else pad
        wide, narrow = channels if op == "ConvTranspose" else channels[::-1]
        weight = self.weight(wide, narrow // attributes.get("group", 1), *kernel)
        return self.op(op, x, weight, strides=stride, dilations=dilation, **attributes)

    def deconv(self, x, kernel, stride=1, pad=0, **options):
        return self.conv(x, kernel, stride, pad, op="ConvTranspose", **options)

    def pool(self, x, kernel, stride, pad=0, op="MaxPool", **attributes):
        rank = len(self.inputs[0].type.tensor_type.shape.dim) - 2
        if "auto_pad" not in attributes:
            attributes["pads"] = [pad] * 2 * rank
        return self.op(op, x, kernel_shape=[kernel] * rank, strides=[stride] * rank, **attributes)

    def model(self, *outputs):
        """With no outputs named, the last node's."""
        ends = [helper.make_empty_tensor_value_info(name) for name in outputs or self.nodes[-1].output[:1]]
        graph = helper.make_graph(self.nodes, "net", self.inputs, ends, self.stored)
        domains = {node.domain for node in self.nodes} - {""}
        opsets = [helper.make_opsetid("", self.opset), *(helper.make_opsetid(domain, 1) for domain in sorted(domains))]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10, functions=self.functions)

    def checked_model(self):
        """With the type and shape of its output declared, as onnx.checker demands."""
        model = self.model()
        inferred = onnx.shape_inference.infer_shapes(model, strict_mode=True)
        (output,) = model.graph.output
        output.CopyFrom(
            next(info for info in (*inferred.graph.value_info, *inferred.graph.output) if info.name == output.name)
        )
        onnx.checker.check_model(model, full_check=True)
        return model

    def save(self, path, *outputs):
        onnx.save(self.model(*outputs), path, format="protobuf")
        return path
