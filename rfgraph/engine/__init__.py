"""Follows each input axis through the graph. docs/design.md explains the representation.

Other packages ask `fields.Fields`, and get what `results`, `course` and `boxes` hold. All else here is private.
"""
