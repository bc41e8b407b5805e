"""A file's net: one form for the three generations of layer definitions, and which of them a phase uses."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from rfgraph.errors import RFGraphError
from rfgraph.importers.caffe.prototxt import Block

# The V1 enum, by number. Forks give other numbers other meanings.
_V1_TYPES = dict(enumerate("""
    NONE ACCURACY BNLL CONCAT CONVOLUTION DATA DROPOUT EUCLIDEAN_LOSS FLATTEN HDF5_DATA HDF5_OUTPUT IM2COL IMAGE_DATA
    INFOGAIN_LOSS INNER_PRODUCT LRN MULTINOMIAL_LOGISTIC_LOSS POOLING RELU SIGMOID SOFTMAX SOFTMAX_LOSS SPLIT TANH
    WINDOW_DATA ELTWISE POWER SIGMOID_CROSS_ENTROPY_LOSS HINGE_LOSS MEMORY_DATA ARGMAX THRESHOLD DUMMY_DATA SLICE MVN
    ABSVAL SILENCE CONTRASTIVE_LOSS EXP DECONVOLUTION
""".split()))  # fmt: skip  # noqa: SIM905
_ALIASES = {"conv": "convolution", "pool": "pooling", "images": "imagedata", "softmaxloss": "softmaxwithloss"}
_V0_FIELDS = {"kernelsize": "kernel_size", "cropsize": "crop_size", "batchsize": "batch_size"}
_PHASES = {"0": "TRAIN", "1": "TEST"}


@dataclass(slots=True, eq=False, repr=False)
class Definition:
    name: str
    type: str  # as written
    op: str  # the same, but for a Python layer its class
    kind: str  # lower case without underscores, so that it is the same in every generation
    bottoms: list[str]
    tops: list[str]
    block: Block
    phase: str
    flat: bool  # V0: the parameters are not in blocks of their own
    old: bool  # V0 or V1
    active: bool = True  # it takes part in the chosen phase

    @property
    def is_source(self) -> bool:
        """It supplies inputs. A learned parameter has no bottoms either."""
        return not self.bottoms and "parameter_param" not in self.block

    def params(self, *names: str) -> Block:
        """The first of these parameter blocks that it has."""
        if self.flat:
            return self.block
        return self.block.block(next((name for name in names if name in self.block), names[0]))


def kind_of(type_name: str) -> str:
    plain = type_name.lower().replace("_", "")
    return _ALIASES.get(plain, plain)


@contextmanager
def naming_errors(layer: str) -> Iterator[None]:
    try:
        yield
    except RFGraphError as error:
        raise RFGraphError(f"layer '{layer}': {error}") from None


def net_in(file: Block, phase: str) -> Block:
    """The file's net, which a solver may hold inline. A solver's first test net stands for them all."""
    for candidate in (
        file,
        *file.blocks(f"{phase.lower()}_net_param"),
        *file.blocks("net_param"),
        *file.blocks("train_net_param"),
    ):
        if "layer" in candidate or "layers" in candidate:
            return candidate
    named = [name for field in ("net", "train_net", "test_net") for name in file.words(field)]
    if named:
        raise RFGraphError(f"this is a solver file; pass the net that it names, {named[0]}")
    if "base_lr" in file:
        raise RFGraphError("this is a solver file; pass the prototxt that defines the net")
    raise RFGraphError("it defines no layers; pass an ONNX or TFLite model, or a Caffe net, such as deploy.prototxt")


def definitions(file: Block, net: Block, phase: str) -> list[Definition]:
    """The layers of this phase, and the data layers of any."""
    # A solver adds its stages to the net's own, and its level wins.
    states = [net.block("state"), *file.blocks(f"{phase.lower()}_state")[:1]]
    level = states[-1].int("level", states[0].int("level", 0))
    stages = {stage for state in states for stage in state.words("stage")}
    found = []
    blocks = [(field, block) for field, block in net.order if field in ("layer", "layers")]
    for position, (field, block) in enumerate(blocks, 1):
        name = next((word for word in block.fields.get("name", []) if isinstance(word, str)), f"number {position}")
        with naming_errors(name):
            if (active := _is_active(block, phase, level, stages)) or "bottom" not in block:
                found.append(_definition(block, position, phase, old=field == "layers"))
                found[-1].active = active
    return _without_padding_layers(found)


def _definition(block: Block, position: int, phase: str, old: bool) -> Definition:
    bottoms, tops, flat = block.words("bottom"), block.words("top"), old and "layer" in block
    if flat:
        block = block.block("layer")
        block.fields = {_V0_FIELDS.get(field, field): values for field, values in block.fields.items()}
    type_name = block.word("type")
    if not type_name:
        raise RFGraphError("it has no type")
    if old and type_name.isdecimal():
        type_name = _V1_TYPES.get(block.int("type"), type_name)
    name = block.word("name") or next(iter(tops), f"layer{position}")
    kind = kind_of(type_name)
    op = block.block("python_param").word("layer", type_name) if kind == "python" else type_name
    return Definition(name, type_name, op, kind, bottoms, tops, block, _phase(block, phase), flat, old)


def _phase(block: Block, default: str) -> str:
    word = block.word("phase", default).upper()
    return _PHASES.get(word, word)


def _is_active(block: Block, phase: str, level: int, stages: set[str]) -> bool:
    if "include" not in block and "exclude" not in block:
        return True
    if "include" in block and "exclude" in block:
        raise RFGraphError("it has both include and exclude rules")

    def holds(rule: Block) -> bool:
        return (
            _phase(rule, phase) == phase
            and rule.int("min_level", level) <= level <= rule.int("max_level", level)
            and stages.issuperset(rule.words("stage"))
            and stages.isdisjoint(rule.words("not_stage"))
        )

    return (
        any(map(holds, block.blocks("include"))) if "include" in block else not any(map(holds, block.blocks("exclude")))
    )


def _without_padding_layers(found: list[Definition]) -> list[Definition]:
    """A V0 padding layer vanishes, and its amount replaces the padding of the layer that reads it."""
    padded: dict[str, Definition] = {}
    kept = []
    for layer in found:
        if layer.flat and layer.kind == "padding" and layer.tops and layer.bottoms:
            padded[layer.tops[0]] = layer
            continue
        if padding := next((padded[name] for name in layer.bottoms if name in padded), None):
            if layer.kind not in ("convolution", "pooling"):
                raise RFGraphError(f"layer '{layer.name}' reads a padding layer, which only conv and pool may do")
            layer.bottoms = padding.bottoms
            layer.block.fields["pad"] = padding.block.fields.get("pad", ["0"])
        for name in layer.tops:
            padded.pop(name, None)
        kept.append(layer)
    return kept
