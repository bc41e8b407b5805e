"""Sizes past which input is refused. Each is far above what real models need; docs/files.md lists them."""

from rfgraph.errors import LimitError

STRUCTURE_BYTES = 64 << 20  # a text model, or a binary one without its weights
PIPED_BYTES = 1 << 31  # the most that one protobuf message holds
NESTING = 32  # blocks, subgraphs and function calls
TOKENS = 10_000_000  # words and signs in a prototxt
NODES = 250_000  # after functions and loops are expanded
ROWS = 2_000_000  # layers times the inputs that each depends on
RANK = 12
INPUT_LENGTH = 1 << 28
ELEMENTS = 1 << 62
KERNEL = 1 << 22  # also strides and dilations
FIELD = 1 << 52  # positions are kept in doubles, which are exact up to here
CONSTANT = 1 << 22  # elements of one constant whose values decide a shape or a position
REAL_TENSOR = 1 << 25  # elements of a tensor that a live module has to compute, as its values are needed
ALL_CONSTANTS = 1 << 25
TABLE = 1 << 25  # positions held for one tensor
ALL_TABLES = 1 << 27
TAPS = 1 << 28  # table entries read by all layers, with borders ignored
REAL_TAPS = 1 << 31  # and by one layer, for a region
JOINT_TABLE = 1 << 20  # for following a point along all axes together; past these, each is followed alone
ALL_JOINT_TABLES = 1 << 23
WEIGHTS = 1 << 26  # additions for the effective fields of one input
QUICK_WEIGHTS = 1 << 23  # and for those that a report gives unasked
IMAGE_BYTES = 20 << 20


def require(amount: float, limit: int, what: str) -> None:
    if amount > limit:
        raise LimitError(f"{what} is past rfgraph's limit of {limit:,}")
