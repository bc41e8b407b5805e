"""Follows each input axis through the graph. docs/design.md explains the representation."""
