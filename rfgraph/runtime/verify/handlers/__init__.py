"""How the marks pass through each kind of operator. Importing this package registers every handler."""

from rfgraph.runtime.verify.handlers import mixing, moving, sliding  # noqa: F401
from rfgraph.runtime.verify.handlers.call import HANDLERS, Handler


def handler_for(op: str) -> Handler:
    return HANDLERS.get(op, mixing.shape_keeping)
