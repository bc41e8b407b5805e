"""Follows each input axis through the graph. docs/architecture.md explains the representation."""
