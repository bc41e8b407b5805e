"""An `ExportedProgram`: its graph of ATen calls is run as a module's code would be."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import Interpreter, Node

from rfgraph.errors import RFGraphError
from rfgraph.importers.pytorch.inputs import Arguments, Port
from rfgraph.importers.pytorch.model import TorchModel
from rfgraph.importers.pytorch.modules import Sealer
from rfgraph.importers.pytorch.record import Visit, leaves
from rfgraph.importers.pytorch.recorder import Recorder


class ExportedModel(TorchModel):
    fixes_size = True

    def __init__(self, program: torch.export.ExportedProgram) -> None:
        self._program = program
        self._stored: dict[str, Any] = {**program.state_dict, **program.constants}
        found = {node.name: node.meta.get("val") for node in program.graph.find_nodes(op="placeholder")}
        given = [spec.arg for spec in program.graph_signature.input_specs if spec.kind is InputKind.USER_INPUT]
        tensors = {each.name: found[each.name] for each in given if isinstance(found[each.name], torch.Tensor)}
        if not tensors:
            raise RFGraphError("the program takes no tensor")
        listed = [
            Port(each.name, None, tensors[each.name].dtype) if each.name in tensors else getattr(each, "value", None)
            for each in given
        ]
        super().__init__(program.graph_module, Arguments(listed, {}))
        for name, tensor in tensors.items():
            self.inputs[name] = tuple(length if isinstance(length, int) else str(length) for length in tensor.shape)

    def stored(self) -> list[torch.Tensor]:
        return list(leaves(self._stored, torch.Tensor))

    def module_paths(self) -> dict[str, int | None]:
        return dict.fromkeys(path for node in self._program.graph.nodes for path, _ in _modules_of(node).values())

    def call(self, args: list[Any], kwargs: dict[str, Any], watcher: tuple[Recorder, Sealer] | None = None) -> Any:
        signature, given = self._program.graph_signature, iter(args)
        inputs = [
            next(given) if spec.kind is InputKind.USER_INPUT else self._stored.get(spec.target or "")
            for spec in signature.input_specs
        ]
        results = _Walk(self._program.graph_module, watcher and watcher[0]).run(*inputs)
        own = [each for each, spec in zip(results, signature.output_specs) if spec.kind is OutputKind.USER_OUTPUT]
        return torch.utils._pytree.tree_unflatten(own, self._program.call_spec.out_spec)


def _modules_of(node: Node) -> Mapping[str, tuple[str, Any]]:
    """From the outermost, by a key that differs from call to call: each module's path and class."""
    modules: Mapping[str, tuple[str, Any]] = node.meta.get("nn_module_stack") or {}
    return modules


class _Walk(Interpreter):
    """Tells the recorder which module each node came from."""

    def __init__(self, graph: torch.fx.GraphModule, recorder: Recorder | None) -> None:
        super().__init__(graph)
        self.extra_traceback = False
        self._recorder = recorder
        self._visits: dict[tuple[str, ...], Visit] = {}

    def run_node(self, n: Node) -> Any:
        recorder = self._recorder
        if recorder is None or n.op != "call_function":
            return super().run_node(n)
        visits, keys = list[Visit](), tuple[str, ...]()
        for key, (path, kind) in _modules_of(n).items():
            keys += (key,)
            if keys not in self._visits:
                self._visits[keys] = Visit(path, (str(kind).rpartition(".")[2],), None, visits[-1] if visits else None)
                recorder.visits.append(self._visits[keys])
            visits.append(self._visits[keys])
        recorder.visit = visits[-1] if visits else None
        result = super().run_node(n)
        if isinstance(result, torch.Tensor) and recorder.version(result).is_data:
            for visit in visits:
                visit.outputs = [recorder.version(result)]
        return result
