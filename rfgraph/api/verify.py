"""`verify`, with a result that prints."""

from rfgraph.render import verification  # noqa: F401  (makes the result printable)
from rfgraph.runtime.verify import verify as verify
