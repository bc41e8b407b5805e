"""The functions that `rfgraph` exports. They put together the packages below."""
