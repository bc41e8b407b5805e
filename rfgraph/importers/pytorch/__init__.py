"""Live PyTorch modules. This package is imported only when there is one to read, as it imports torch.

recorder.py runs a module's code and notes its operators, table/ says what each means, and lowering.py joins the two.
"""

from __future__ import annotations

import torch

from rfgraph.errors import RFGraphError
from rfgraph.importers.formats import Opened, Request
from rfgraph.importers.pytorch.inputs import arguments_for
from rfgraph.importers.pytorch.model import TorchModel


def read_module(module: torch.nn.Module, request: Request) -> Opened:
    module = vars(module)["_modules"].get("_orig_mod", module) if type(module).__name__ == "OptimizedModule" else module
    title = type(module).__name__
    try:
        if any(torch.nn.parameter.is_lazy(each) for each in (*module.parameters(), *module.buffers())):
            raise RFGraphError("it has lazy modules, which a first call would change; call it once yourself")
        return Opened(TorchModel(module, arguments_for(module, request.input_shape)), title)
    except RFGraphError as error:
        raise type(error)(f"{title}: {error}") from None


def read_program(program: torch.export.ExportedProgram, request: Request) -> Opened:
    from rfgraph.importers.pytorch.exported import ExportedModel

    return Opened(ExportedModel(program), "program")
