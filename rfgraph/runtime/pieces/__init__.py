"""Runs a function on large arrays piece by piece, and joins the results."""
