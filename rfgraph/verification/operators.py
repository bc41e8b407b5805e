"""How the marks pass through each kind of operator. Where cells move or windows slide, ONNX Runtime decides how."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import count
from math import ceil, gcd, prod
from typing import Any

import numpy as np

from rfgraph.verification.marks import BLOCK, Marked, along, compact, finest, inherited, spans, union
from rfgraph.verification.probes import Disturbance, linear_taps
from rfgraph.verification.runtime import Array, Proto, Runtime, UnmeasurableError, attributes

Tensor = Marked | Array  # a tensor that no input affects has its real value


@dataclass(eq=False)
class Call:
    node: Proto
    inputs: list[Tensor | None]
    runtime: Runtime
    mark_count: int
    memo: dict[object, Any]  # probes already made

    @property
    def settings(self) -> dict[str, Any]:
        return attributes(self.node)

    def marked(self, position: int) -> Marked:
        tensor = self.inputs[position]
        if tensor is None:
            raise UnmeasurableError(f"an input of {self.node.op_type} is missing")
        return tensor if isinstance(tensor, Marked) else Marked.blank(tensor.shape, self.mark_count)

    def constants(self, data: Sequence[int]) -> list[Array | None]:
        """The inputs, with None for those in `data`; no other may depend on the model's input."""
        if any(isinstance(tensor, Marked) for at, tensor in enumerate(self.inputs) if at not in data):
            raise UnmeasurableError(f"the data decides what {self.node.op_type} does")
        return [None if at in data or isinstance(tensor, Marked) else tensor for at, tensor in enumerate(self.inputs)]

    def remembered(self, key: object, compute: Callable[[], Any]) -> Any:
        key = self.node.op_type, tuple(attribute.SerializeToString() for attribute in self.node.attribute), key
        if key not in self.memo:
            self.memo[key] = compute()
        return self.memo[key]


Handler = Callable[[Call], Sequence[Tensor]]
HANDLERS: dict[str, Handler] = {}


def handles(names: str) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        HANDLERS.update(dict.fromkeys(names.split(), handler))
        return handler

    return register


@handles("Shape Size RandomNormalLike RandomUniformLike")
def shape_only(call: Call) -> Sequence[Tensor]:
    shape, settings = call.marked(0).shape, call.settings
    if call.node.op_type.startswith("Random"):
        return [np.broadcast_to(np.float32(1), shape)]
    return [
        np.array(
            prod(shape) if call.node.op_type == "Size" else shape[settings.get("start") : settings.get("end")], np.int64
        )
    ]


@handles("Identity Cast CastLike Dropout Not BitwiseNot QLinearSigmoid QLinearLeakyRelu")
def unchanged(call: Call) -> Sequence[Tensor]:
    return [each for each in call.inputs[:1] if each is not None]


@handles("""
    Add And BiasGelu BitShift BitwiseAnd BitwiseOr BitwiseXor Clip Div Equal Greater GreaterOrEqual Less LessOrEqual Max
    Mean Min Mod Mul Or Pow PRelu QLinearAdd QLinearMul Sub Sum Where Xor QuantizeLinear DequantizeLinear
""")
def elementwise(call: Call) -> Sequence[Tensor]:
    op, first = call.node.op_type, call.inputs[0]
    lined_up = op.endswith("uantizeLinear")  # their constants are per channel, and do not broadcast
    operands = [
        call.marked(at)
        for at, each in enumerate(call.inputs)
        if isinstance(each, Marked) or (each is not None and not lined_up)
    ]
    shape = np.broadcast_shapes(*(operand.shape for operand in operands))
    masks = [
        each
        for each in call.inputs
        if isinstance(each, np.ndarray) and each.size > 1 and (each.dtype == bool or each.min() <= -1000)
    ]
    if masks and any(operand.scores for operand in operands):
        raise UnmeasurableError("attention with a fixed mask is not measured")
    if op == "Where" and isinstance(first, np.ndarray):
        sides = [each.widened(len(shape)) for each in operands[1:]]
        operands = [
            side.mapped(lambda mark, keep=keep: mark * keep, side.shape) for side, keep in zip(sides, (first, ~first))
        ]  # type: ignore[misc]
    return [union(operands, shape)]


_DATA_POSITIONS = {"ScatterND": (0, 2), "ScatterElements": (0, 2), "Scatter": (0, 2)}


@handles("""
    CenterCropPad Compress Concat Crop DepthToSpace Expand Flatten Gather GatherElements GatherND Pad Reshape
    ReverseSequence Scatter ScatterElements ScatterND Slice SpaceToDepth Split Squeeze Tile Transpose Trilu Unsqueeze
    QLinearConcat
""")
def movement(call: Call) -> Sequence[Tensor]:
    """The operator itself moves the marks."""
    op = call.node.op_type
    if op == "Gather" and isinstance(call.inputs[0], np.ndarray):
        return [_embedding(call)]
    if op == "QLinearConcat":
        call, op = replace(call, inputs=call.inputs[2::3]), "Concat"
    if call.settings.get("reduction", b"none") != b"none":
        raise UnmeasurableError("a scatter that adds up is not measured")
    data = range(len(call.inputs)) if op == "Concat" else _DATA_POSITIONS.get(op, (0,))
    operands, arguments = {at: call.marked(at) for at in data}, call.constants(data)
    if op == "Pad" and len(arguments) > 2:
        arguments[2] = None  # padding must carry no mark
    operator = (
        call.runtime.operator(op, call.settings)
        if op == "Concat"
        else call.runtime.copy_of(call.node, without=["value"])
    )
    moved = []
    for which in range(call.mark_count):
        if which and not any(each.marks[which].any() for each in operands.values()):
            moved.append([(shape, np.zeros((1,) * len(shape), np.float32)) for shape, _ in moved[0]])
            continue
        outputs = operator(
            *(
                operands[at].full(operands[at].marks[which]) if at in operands else each
                for at, each in enumerate(arguments)
            )
        )
        moved.append([(output.shape, compact(output)) for output in outputs])
    sources = [each.noting_one_cell() if op in ("Expand", "Tile", "Concat") else each for each in operands.values()]
    results = [inherited(Marked(parts[0][0], tuple(mark for _, mark in parts)), sources) for parts in zip(*moved)]
    if op == "Concat":
        results = [_one_numbering(results[0], list(operands.values()), call.settings["axis"])]
    return [result if prod(result.shape) else np.zeros(result.shape, np.float32) for result in results]


def _one_numbering(joined: Marked, pieces: list[Marked], dim: int) -> Marked:
    marks = list(joined.marks)
    for at in range(2, len(marks), 3):
        places = [piece.marks[at] for piece in pieces if piece.marks[at].any()]
        if places and not any(spans(place, (dim,)) for place in places) and any(place.size > 1 for place in places):
            marks[at] = finest([place.max(dim, keepdims=True) for place in places], marks[at])
    return replace(joined, marks=tuple(marks))


def _embedding(call: Call) -> Marked:
    table, indices = call.marked(0).shape, call.marked(1)
    axis = call.settings.get("axis", 0) % len(table)
    placed = indices.arranged([*[None] * axis, *range(len(indices.shape)), *[None] * (len(table) - axis - 1)])
    return replace(placed, shape=(*table[:axis], *indices.shape, *table[axis + 1 :]))


def _slid(call: Call, x: Marked, op: str, kernel: Sequence[int], settings: dict[str, Any]) -> Marked:
    operator, shape = call.runtime.operator(op, settings), (1, 1, *x.shape[2:])
    weights = [np.ones((1, 1, *kernel), np.float32)] if op.startswith("Conv") else []
    dilations = settings.get("dilations") or [1] * len(kernel)

    def probe(dim: int) -> Array:
        classes = next(size for size in count(kernel[dim - 2]) if gcd(size, dilations[dim - 2]) == 1)
        return linear_taps(lambda pattern: operator(pattern, *weights)[0], shape, dim, classes)

    return x.windowed(
        call.remembered((shape, tuple(kernel)), lambda: {dim: probe(dim) for dim in range(2, len(shape))})
    )


_WINDOW_SETTINGS = (
    "auto_pad",
    "ceil_mode",
    "dilations",
    "kernel_shape",
    "output_padding",
    "output_shape",
    "pads",
    "strides",
)


def _window_settings(call: Call) -> dict[str, Any]:
    if call.settings.get("channels_last"):
        raise UnmeasurableError("channels-last operators are not measured")
    return {name: value for name, value in call.settings.items() if name in _WINDOW_SETTINGS and value not in ([], b"")}


@handles("Conv ConvInteger ConvTranspose FusedConv QLinearConv")
def convolution(call: Call) -> Sequence[Tensor]:
    op, x, groups = call.node.op_type, call.marked(0), call.settings.get("group", 1)
    added = [3] if op == "FusedConv" and call.inputs[3:] not in ([], [None]) else []
    call.constants([0, *added])
    weight = call.marked(3 if op == "QLinearConv" else 1).shape
    channels = weight[1] * groups if op == "ConvTranspose" else weight[0]

    def mixed(mark: Array) -> Array:
        if groups == 1 or mark.shape[1] == 1:
            return mark.max(1, keepdims=True)
        return mark.reshape(mark.shape[0], groups, -1, *mark.shape[2:]).max(2).repeat(channels // groups, 1)

    # A few places among the channels are the cells of one block, as after a pixel unshuffle.
    if groups == 1 and any(spans(place, (1,)) and len(np.unique(place)) > BLOCK for place in x.places):
        x = x.cut()
    x = x.mapped(mixed, (x.shape[0], channels, *x.shape[2:]))
    result = _slid(call, x, op if op == "ConvTranspose" else "Conv", weight[2:], _window_settings(call))
    return [union([result, *map(call.marked, added)], result.shape)]


@handles("AveragePool LpPool MaxPool QLinearAveragePool")
def pool(call: Call) -> Sequence[Tensor]:
    op = call.node.op_type.removeprefix("QLinear")
    return [_slid(call, call.marked(0), op, call.settings["kernel_shape"], _window_settings(call))] * len(
        call.node.output
    )


@handles("Col2Im")
def fold(call: Call) -> Sequence[Tensor]:
    """With one tap of each block lit, no two cells are added up."""
    x, (_, image, block) = call.marked(0), call.constants([0])
    operator, taps = call.runtime.copy_of(call.node), int(np.prod(np.asarray(block)))
    lit = (along(np.arange(x.shape[1]) % taps == tap, 1, 3) for tap in range(taps))
    parts = [[operator(x.full(mark * mask), image, block)[0] for mark in x.marks] for mask in lit]
    return [replace(x, shape=parts[0][0].shape, marks=tuple(compact(np.max(each, 0)) for each in zip(*parts)))]


@handles("STFT")
def short_time_fourier(call: Call) -> Sequence[Tensor]:
    x, (_, step, window, length) = call.marked(0), [*call.constants([0]), None, None][:4]
    frame = int(length.item()) if length is not None else x.shape[1] if window is None else len(window)
    operator, shape = call.runtime.copy_of(call.node), (1, x.shape[1], 1)
    spectra = operator(np.zeros(shape, np.float32), step, None, np.array(frame))[0].shape
    # The first bin of each frame is the plain sum of its samples.
    taps = linear_taps(lambda pattern: operator(pattern, step, None, np.array(frame))[0][:, :, 0, :1], shape, 1, frame)
    frames = (x.reduced([2]) if len(x.shape) == 3 else x).windowed({1: taps}).arranged([0, 1, None, None])
    return [replace(frames, shape=(x.shape[0], *spectra[1:]))]


@handles("Resize Upsample")
def resize(call: Call) -> Sequence[Tensor]:
    x, arguments = call.marked(0), call.constants([0])
    operator = call.runtime.copy_of(call.node, without=["extrapolation_value"])

    def run(pattern: Array) -> Array:
        return operator(pattern, *arguments[1:])[0]

    def probe() -> dict[int, Array]:
        full, shape = run(x.full(np.zeros((), np.float32))).shape, x.shape
        by_scales = len(arguments) < 4 or arguments[3] is None or not arguments[3].size
        stretches = call.settings.get("keep_aspect_ratio_policy", b"stretch") == b"stretch"
        crops = call.settings.get("coordinate_transformation_mode") == b"tf_crop_and_resize"
        smooths = bool(call.settings.get("antialias"))
        if len(shape) > 2 and full[:2] == shape[:2] and (by_scales or stretches):  # one channel is enough to probe
            shape = (1, 1, *shape[2:])
            if not by_scales:
                axes = call.settings.get("axes") or range(len(shape))
                arguments[3] = np.array([1 if axis % len(shape) < 2 else full[axis] for axis in axes])
        dims = [
            dim
            for dim in range(len(shape))
            if shape[dim] == x.shape[dim] and (dim > 1 or crops or full[dim] != shape[dim])
        ]
        return {
            dim: linear_taps(run, shape, dim, 4 * ceil(shape[dim] / max(full[dim], 1)) + 6, smooths) for dim in dims
        }

    return [x.windowed(probe())]


@handles("""
    ArgMax ArgMin GlobalAveragePool GlobalLpPool GlobalMaxPool QLinearGlobalAveragePool ReduceL1 ReduceL2 ReduceLogSum
    ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare
""")
def reduction(call: Call) -> Sequence[Tensor]:
    x, op, settings, rank = call.marked(0), call.node.op_type, call.settings, len(call.marked(0).shape)
    if "Global" in op:
        _window_settings(call)
        return [x.reduced(range(2, rank))]
    listed = [*call.constants([0]), None][1]
    dims = (
        [settings.get("axis", 0)]
        if op.startswith("Arg")
        else settings.get("axes") or ([] if listed is None else list(listed.ravel()))
    )
    dims = [dim % rank for dim in dims or (() if settings.get("noop_with_empty_axes") else range(rank))]
    return [x.reduced(dims).arranged([dim for dim in range(rank) if settings.get("keepdims", 1) or dim not in dims])]


def _contracted(operands: Sequence[Marked], terms: Sequence[str], result: str, added: Sequence[Marked] = ()) -> Marked:
    parts = []
    for operand, term in zip(operands, terms):
        if len(set(term)) != len(operand.shape):
            raise UnmeasurableError("this product is not measured")
        reduced = operand.reduced(dim for dim, letter in enumerate(term) if letter not in result)
        parts.append(
            replace(reduced, scores=False).arranged(
                [term.index(letter) if letter in term else None for letter in result]
            )
        )
    return union([*parts, *added], np.broadcast_shapes(*(part.shape for part in parts)))


_BATCH = "ABCDEFGHIJKL"


@handles("MatMul MatMulInteger QLinearMatMul Gemm QGemm FusedGemm")
def matrix_product(call: Call) -> Sequence[Tensor]:
    op, settings = call.node.op_type, call.settings
    a, b = call.marked(0), call.marked(3 if op.startswith("Q") else 1)
    ranks = len(a.shape), len(b.shape)
    terms = (
        (_BATCH + ("km" if settings.get("transA") else "mk"))[-ranks[0] :],
        (_BATCH + ("nk" if settings.get("transB") else "kn"))[-ranks[1] :],
    )
    terms = terms[0], "k" if ranks[1] == 1 else terms[1]
    added = [each for each in call.inputs[2:3] if isinstance(each, Marked) and op.endswith("Gemm")]
    return [_contracted((a, b), terms, "".join(letter for letter in _BATCH + "mn" if letter in "".join(terms)), added)]


@handles("Einsum")
def einsum(call: Call) -> Sequence[Tensor]:
    left, arrow, right = call.settings["equation"].decode().replace(" ", "").partition("->")
    if not arrow:
        raise UnmeasurableError("this product is not measured")
    operands, digits = [call.marked(at) for at in range(len(call.inputs))], "0123456789"
    terms = [
        term.replace("...", digits[len(digits) - len(each.shape) + len(term) - 3 :])
        for term, each in zip(left.split(","), operands)
    ]
    return [
        _contracted(
            operands, terms, right.replace("...", "".join(digit for digit in digits if digit in "".join(terms)))
        )
    ]


@handles("RNN GRU LSTM")
def recurrent(call: Call) -> Sequence[Tensor]:
    """A step reads its own input; what comes through the state is global."""
    x, settings = call.marked(0), call.settings
    if settings.get("layout") or not (x.runs_along((0,)) or not x.places[0].any()):
        raise UnmeasurableError("a recurrent layer is measured only along a whole axis")
    directions, hidden = call.marked(2).shape[0], call.marked(2).shape[2]
    steps = replace(
        x.reduced([2]).arranged([0, None, 1, 2]), shape=(x.shape[0], directions, x.shape[1], hidden), is_global=True
    )
    last = replace(x.cut(), shape=steps.shape[1:])
    return [steps, last, last]


def shape_keeping(call: Call) -> Sequence[Tensor]:
    """Any other operator, such as an activation or a normalisation: disturb its input and see what changes."""
    x, operator = call.marked(0), call.runtime.copy_of(call.node)
    # Weights of 1 hide nothing.
    others = [
        np.ones(each.shape, np.float32) if each is not None and each.dtype.kind == "f" else each
        for each in call.constants([0])[1:]
    ]
    if call.settings.get("exclusive") or call.node.op_type in ("Hardmax", "Bernoulli"):
        raise UnmeasurableError(f"{call.node.op_type} is not measured")

    def disturbance() -> Disturbance:
        x.full(x.marks[0])
        found = Disturbance(lambda values: operator(values, *others)[0], x.shape)
        if found.output.shape != x.shape:
            raise UnmeasurableError(f"{call.node.op_type} is not measured")
        return found

    def mixed_dims() -> list[int]:
        probe = disturbance()
        return [dim for dim in range(len(x.shape)) if probe.mixes(dim)]

    constants = tuple(each.tobytes() for each in others if each is not None and each.dtype.kind != "f")
    dims = call.remembered((x.shape, constants), mixed_dims)
    if x.runs_along(dims):
        return [replace(x, is_global=True)]
    result = x.noting_one_cell() if dims or 1 in x.shape[1:] else x
    for dim in dims:
        if any(mark.shape[dim] > 1 for mark in x.marks):
            result = result.gathered(
                dim, call.remembered((x.shape, constants, dim), lambda dim=dim: disturbance().taps(dim))
            )  # type: ignore[misc]
    return [result]
