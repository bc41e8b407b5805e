"""The rules that a user writes, and the files and modules that hold them."""

import importlib
import os
import runpy
from collections.abc import Sequence
from pathlib import Path

from rfgraph.errors import RFGraphError
from rfgraph.ops.call import Call, RuleError
from rfgraph.ops.registry import Registry


class Rules(Registry[Call]):
    """A table of your own rules, for operators of any format."""


RuleSource = Rules | str | os.PathLike[str]
RulesLike = RuleSource | Sequence[RuleSource]


def load_rules(given: RulesLike | None) -> Rules:
    """One table from tables, Python files and names of modules. Of two rules for an operator, the later holds."""
    merged = Rules()
    if given is None:
        return merged
    for source in given if isinstance(given, list | tuple) else [given]:
        for table in _tables_in(source):
            merged.entries |= table.entries
    return merged


def _tables_in(source: object) -> list[Rules]:
    if isinstance(source, Rules):
        return [source]
    if not isinstance(source, str | os.PathLike):
        raise RFGraphError(f"rules are an rfgraph.ops.Rules, a Python file or a module, not a {type(source).__name__}")
    name = os.fspath(source)
    tables = [value for value in _run(name).values() if isinstance(value, Rules)]
    if not tables:
        raise RFGraphError(f"'{name}' holds no rules; it should have a line like rules = rfgraph.ops.Rules()")
    return tables


def _run(name: str) -> dict[str, object]:
    """The top-level names of a Python file or a module."""
    is_module = not name.endswith(".py") and all(part.isidentifier() for part in name.split("."))
    if not is_module and not (name.endswith(".py") and Path(name).is_file()):
        raise RFGraphError(f"cannot read rules from '{name}': there is no such Python file")
    try:
        return vars(importlib.import_module(name)) if is_module else runpy.run_path(name)
    except Exception as error:
        if is_module and isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            raise RFGraphError(f"cannot read rules from '{name}': it is no module, nor a .py file") from None
        raise RuleError(f"your rules in '{name}' failed to load: {error!r}") from error
