"""How the marks pass through each kind of operator. Importing this package registers every handler."""

from rfgraph.runtime.verify.nodes.handlers import attention, mixing, moving, products, sliding  # noqa: F401
from rfgraph.runtime.verify.nodes.handlers.call import HANDLERS, Handler


def handler_for(op: str) -> Handler:
    return HANDLERS.get(op, mixing.shape_keeping)
