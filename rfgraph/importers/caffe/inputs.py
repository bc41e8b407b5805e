"""Every way in which a Caffe net gets an input."""

from collections.abc import Sequence

from rfgraph.errors import RFGraphError
from rfgraph.importers.caffe.net import Definition, naming_errors
from rfgraph.importers.caffe.prototxt import Block
from rfgraph.importers.model import Declared, FirstOfSeveral, Suggested

_UNSTATED = Suggested((1, "", "", ""))


def find_inputs(net: Block, layers: Sequence[Definition], warnings: list[str]) -> dict[str, Declared]:
    """The inputs of the active layers. A data layer's other tops are labels, and are left out."""
    active = [layer for layer in layers if layer.active]
    images = {name for layer in active if "convolution_param" in layer.block for name in layer.bottoms}
    inputs = _net_inputs(net, active)
    written = set(inputs)
    writers = {top: layer for layer in reversed(active) for top in layer.tops if top not in layer.bottoms}
    for layer in active:
        if layer.is_source:
            inputs |= _supplied_by(layer, images)
        for name in layer.bottoms:
            if name in written:
                continue
            if name in writers:
                raise RFGraphError(
                    f"layer '{layer.name}' reads '{name}' before layer '{writers[name].name}' writes it: "
                    "the layers form a cycle or are out of order"
                )
            # A data layer of another phase knows the shape, or that this is only a label.
            lender = next((each for each in layers if name in each.tops and not each.active), None)
            supplied: dict[str, Declared] = {name: None} if lender is None else _supplied_by(lender, images)
            if name in supplied:
                inputs[name] = supplied[name]
                warnings.append(f"nothing produces '{name}', which layer '{layer.name}' reads; it is taken as an input")
            written.add(name)
        written.update(layer.tops)
    if not inputs:
        raise RFGraphError("the net has no input")
    return {name: _UNSTATED if shape is None and name in images else shape for name, shape in inputs.items()}


def _declared(lengths: list[int]) -> Declared:
    return tuple(length if length > 0 else "" for length in lengths) or None


def _net_inputs(net: Block, layers: Sequence[Definition]) -> dict[str, Declared]:
    shapes, flat = [shape.ints("dim") for shape in net.blocks("input_shape")], net.ints("input_dim")
    names = net.words("input")
    if not shapes:
        # C3D's fork reads five lengths an input; Caffe reads four and ignores any more.
        is_c3d = any("kernel_depth" in params for layer in layers for _, params in layer.block.order)
        rank = 5 if is_c3d and len(flat) >= 5 * len(names) else 4
        shapes = [flat[start : start + rank] for start in range(0, len(flat), rank)]
    return {name: _declared(shapes[at]) if at < len(shapes) else None for at, name in enumerate(names)}


def _supplied_by(layer: Definition, images: set[str]) -> dict[str, Declared]:
    with naming_errors(layer.name):
        if layer.kind == "input" or "input_param" in layer.block or "dummy_data_param" in layer.block:
            return dict(zip(layer.tops, _stated_shapes(layer)))
        return {name: _data_shape(layer) for at, name in enumerate(layer.tops) if at == 0 or name in images}


def _stated_shapes(layer: Definition) -> list[Declared]:
    """One for each top. The last that is given serves for the rest."""
    params, tops = layer.params("input_param", "dummy_data_param"), range(len(layer.tops))
    shapes = [shape.ints("dim") for shape in params.blocks("shape")]
    columns = [params.ints(name) for name in ("num", "channels", "height", "width")]
    if not shapes and all(columns):
        shapes = [[column[min(at, len(column) - 1)] for column in columns] for at in tops]
    return [_declared(shapes[min(at, len(shapes) - 1)]) if shapes else None for at in tops]


def _data_shape(layer: Definition) -> Suggested:
    """The data set decides the shape, but the forks' data layers share the fields that tell of it."""
    transform = layer.params("transform_param")
    blocks = [transform, *(block for field, block in layer.block.order if field.endswith("data_param"))]
    resizes = transform.blocks("resize_param")

    def stated(*names: str, within: Sequence[Block] = blocks) -> int:
        """The first of these fields that is set, or 0."""
        return next((number for name in names for block in within for number in block.ints(name) if number > 0), 0)

    crop = [stated("crop_size", f"crop_{side}", f"crop_{side[0]}") for side in ("height", "width")]
    size = [
        cropped or stated(side, within=resizes) or stated(f"new_{side}", f"resize_{side}", side) or ""
        for side, cropped in zip(("height", "width"), crop)
    ]
    is_grey = any(block.flag("force_gray", False) or not block.flag("is_color", True) for block in blocks)
    channels, frames = stated("channels") or int(is_grey), stated("new_length")
    if any("modality" in block or "num_segments" in block for block in blocks):
        # The fork of Temporal Segment Networks stacks a clip's frames as channels, two for each frame of flow.
        is_colour = any(block.word("modality") in ("RGB", "0") for block in blocks)
        per_frame = (channels or 3) if is_colour else 2
        channels, frames = per_frame * (frames or 1) * (stated("num_segments") or 1), 0
    shape = (stated("batch_size") or 1, channels or "", *([frames] if frames else []), *size)
    return FirstOfSeveral(shape) if len(resizes) > 1 and not all(crop) else Suggested(shape)
