"""Every way in which a Caffe net declares an input."""

from rfgraph.importers.caffe.net import Definition
from rfgraph.importers.caffe.prototxt import Block
from rfgraph.importers.model import Declared


def _declared(lengths: list[int]) -> Declared:
    return tuple(length if length > 0 else "" for length in lengths) or None


def net_inputs(net: Block) -> dict[str, Declared]:
    shapes, flat = [shape.ints("dim") for shape in net.blocks("input_shape")], net.ints("input_dim")
    names = net.words("input")
    if not shapes:
        rank = 5 if len(flat) == 5 and len(names) == 1 and _is_c3d(net) else 4
        shapes = [flat[start : start + rank] for start in range(0, len(flat), rank)]
    return {name: _declared(shapes[at]) if at < len(shapes) else None for at, name in enumerate(names)}


def _is_c3d(net: Block) -> bool:
    """C3D's fork reads five lengths an input; Caffe reads four and ignores a fifth."""
    return any(str(word).lower().endswith("3d") for _, block in net.order for word in block.fields.get("type", ()))


def layer_inputs(layer: Definition) -> dict[str, Declared]:
    """The inputs that a layer with no bottoms supplies. A data layer's later tops are only labels."""
    if "input_param" in layer.block or layer.kind in ("input", "dummydata"):
        params = layer.params("input_param", "dummy_data_param")
        shapes = [shape.ints("dim") for shape in params.blocks("shape")]
        columns = [params.ints(name) for name in ("num", "channels", "height", "width")]
        if not shapes and all(columns):
            shapes = [[column[min(at, len(column) - 1)] for column in columns] for at in range(len(layer.tops))]
        return {
            name: _declared(shapes[min(at, len(shapes) - 1)]) if shapes else None for at, name in enumerate(layer.tops)
        }
    return {name: _image_shape(layer) for name in layer.tops[:1]}


def _image_shape(layer: Definition) -> Declared:
    own = [block for field, block in layer.block.order if field.endswith("data_param")]
    transform = layer.params("transform_param")
    blocks = [transform, *own]

    def first(*names: str, within: list[Block] = blocks) -> int:
        return next(filter(None, (block.int(name, 0) for name in names for block in within)), 0)

    resize = [transform.block("resize_param")]
    height, width = (
        first("crop_size", f"crop_{side}", f"crop_{side[0]}")
        or first(side, within=resize)
        or first(f"new_{side}", side)
        for side in ("height", "width")
    )
    batch = first("batch_size") or 1
    if layer.kind == "hdf5data":
        return None
    channels = first("channels") or (3 if all(block.flag("is_color", True) for block in blocks) else 1)
    frames = [first("new_length") or 1] if layer.kind == "videodata" else []
    return _declared([batch, channels, *frames, height, width])
