"""A model that the command line names as `package.module:name` or `file.py:name`. Opening it runs that code."""

from __future__ import annotations

import os
import re
import sys
from contextlib import redirect_stdout
from functools import cached_property
from importlib import import_module
from pathlib import Path
from types import ModuleType

from rfgraph.errors import RFGraphError, no_such

_NAME = r"[^\W\d]\w*(?:\.[^\W\d]\w*)*"
_SPELLING = re.compile(rf"(.+\.py|{_NAME}):({_NAME})")
_MODEL_FILES = (".onnx", ".prototxt", ".tflite", ".json")


class Code:
    """It stands in for a path. Only the command makes one, so no text that a program passes as a path is ever run."""

    def __init__(self, spelled: str) -> None:
        self._spelled = spelled
        self._where, _, self._name = spelled.rpartition(":")

    def __fspath__(self) -> str:
        return self._spelled

    def files(self) -> list[Path]:
        return [Path(self._where if self._where.endswith(".py") else self._where.replace(".", "/") + ".py").absolute()]

    @cached_property
    def model(self) -> object:
        """What the name holds; or if that is a function or a class, what it returns."""
        try:
            with redirect_stdout(sys.stderr):  # standard output is for the report
                found: object = self._module()
                for name in self._name.split("."):
                    found = _attribute(found, name)
                is_builder = isinstance(found, type) or (callable(found) and not hasattr(found, "state_dict"))
                return found() if is_builder and not hasattr(found, "predict") else found  # type: ignore[operator]
        except RFGraphError as error:
            raise RFGraphError(f"{self._spelled}: {error}") from None
        except (Exception, SystemExit) as error:
            raise RFGraphError(f"{self._spelled}: the code raised {_described(error)}") from None

    def _module(self) -> ModuleType:
        """Its neighbours can be imported, as when Python runs it from there."""
        if not self._where.endswith(".py"):
            sys.path.insert(0, os.getcwd())
            return import_module(self._where)
        from importlib.util import module_from_spec, spec_from_file_location

        path = Path(self._where)
        spec = spec_from_file_location(path.stem, path)
        if not path.is_file() or spec is None or spec.loader is None:
            raise RFGraphError(f"there is no file {path}")
        sys.path.insert(0, str(path.absolute().parent))
        module = module_from_spec(spec)
        sys.modules.setdefault(path.stem, module)
        spec.loader.exec_module(module)
        return module


def path_or_code(word: str) -> str | Code:
    """A file of that name goes first, and C:model.onnx is a path."""
    is_code = _SPELLING.fullmatch(word) and not os.path.exists(word) and not word.lower().endswith(_MODEL_FILES)
    return Code(word) if is_code else word


def _attribute(holder: object, name: str) -> object:
    if not hasattr(holder, name):
        raise no_such("function, class or model", name, [each for each in dir(holder) if not each.startswith("_")])
    return getattr(holder, name)


def _described(error: BaseException) -> str:
    import traceback

    frames = [each for each in traceback.extract_tb(error.__traceback__) if each.filename != __file__]
    own = [each for each in frames if "importlib" not in each.filename]
    place = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}{place}"
