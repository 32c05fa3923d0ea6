"""The operators as TensorRT IPluginV3 plugins: one adapter, driven by each one's contract."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from bev_perception.compute.contract import Contract
from bev_perception.compute.gpu import CudaStream
from bev_perception.deployment.launches import Launches
from bev_perception.deployment.operators import (
    CONTRACTS,
    DOMAIN,
    VERSION,
    Attribute,
    as_settings,
    attribute_types,
    dtype_of,
    node_name,
)
from bev_perception.errors import PerceptionError


def register(trt: Any) -> None:
    """With the module `tensorrt` or `tensorrt_lean`, before an engine is built or loaded."""
    registry = trt.get_plugin_registry()
    for creator in _creators(trt):
        known = registry.get_creator(creator.name, VERSION, DOMAIN) is not None
        if not (known or registry.register_creator(creator, DOMAIN)):
            raise PerceptionError(f"TensorRT refused the plugin {creator.name}")


def require_plugins(trt: Any, nodes: Iterable[Any]) -> None:
    """Of an ONNX graph's nodes."""
    names, registry = (
        {node.op_type for node in nodes if node.domain == DOMAIN},
        trt.get_plugin_registry(),
    )
    if missing := [n for n in sorted(names) if registry.get_creator(n, VERSION, DOMAIN) is None]:
        raise PerceptionError(f"TensorRT has no plugin {', '.join(missing)} in {DOMAIN!r}")


@cache
def _creators(trt: Any) -> list[Any]:
    """Cached, because TensorRT keeps only their addresses."""
    field_types = {
        int: (trt.PluginFieldType.INT32, np.int32),
        float: (trt.PluginFieldType.FLOAT32, np.float32),
        str: (trt.PluginFieldType.CHAR, np.uint8),
    }
    data_types = {"float16": trt.float16, "float32": trt.float32, "int32": trt.int32}

    def fields(contract: Contract, attributes: Mapping[str, Attribute | None]) -> list[Any]:
        made, kinds = [], attribute_types(contract)
        for name, value in attributes.items():
            kind, dtype = field_types[kinds[name]]
            values = (
                list(value.encode()) if isinstance(value, str) else [value] * (value is not None)
            )
            made.append(trt.PluginField(name, np.array(values, dtype), kind))
        return made

    class Plugin(
        trt.IPluginV3, trt.IPluginV3OneCore, trt.IPluginV3OneBuild, trt.IPluginV3OneRuntime
    ):
        def __init__(self, contract: Contract, attributes: Mapping[str, Attribute]) -> None:
            for base in type(self).__bases__:
                base.__init__(self)  # type: ignore[misc]
            self.plugin_name, self.plugin_version = node_name(contract), VERSION
            self.plugin_namespace, self.num_outputs = DOMAIN, len(contract.gives)
            self._contract, self._attributes = contract, attributes
            self._settings, self._half = as_settings(contract, attributes)
            kinds = *contract.input_kinds, *contract.gives
            self._types = [data_types[dtype_of(kind, self._half).name] for kind in kinds]
            self._fields = fields(contract, attributes)
            self._collection = trt.PluginFieldCollection(self._fields)
            self._shapes: list[tuple[int, ...]] = []

        def get_capability_interface(self, _kind: Any) -> Any:
            return self

        def clone(self) -> Any:
            return Plugin(self._contract, self._attributes)

        def attach_to_context(self, _context: Any) -> Any:
            return self.clone()

        def get_fields_to_serialize(self) -> Any:
            return self._collection

        def get_output_data_types(self, _input_types: Any) -> list[Any]:
            return self._types[-len(self._contract.gives) :]

        def supports_format_combination(self, position: int, tensors: Any, _inputs: int) -> bool:
            given = tensors[position].desc
            return given.type == self._types[position] and given.format == trt.TensorFormat.LINEAR

        def get_output_shapes(self, inputs: Any, _shape_inputs: Any, builder: Any) -> list[Any]:
            sides = [[shape[axis] for axis in range(len(shape))] for shape in inputs]
            shapes = [
                [s.get_constant_value() if s.is_constant() else -1 for s in each] for each in sides
            ]
            outputs = self._launches(shapes).output_shapes
            return [trt.DimsExprs([builder.constant(side) for side in shape]) for shape in outputs]

        def get_workspace_size(self, inputs: Any, _outputs: Any) -> int:
            return self._launches([tuple(each.desc.dims) for each in inputs]).workspace_bytes

        def configure_plugin(self, _inputs: Any, _outputs: Any) -> None:
            pass

        def set_tactic(self, _tactic: int) -> None:
            pass

        def on_shape_change(self, inputs: Any, _outputs: Any) -> None:
            if (shapes := [tuple(each.dims) for each in inputs]) != self._shapes:
                self._ready, self._shapes = self._launches(shapes, CudaStream()), shapes

        def enqueue(
            self,
            _inputs: Any,
            _outputs: Any,
            sources: Any,
            targets: Any,
            workspace: int,
            stream: int,
        ) -> None:
            self._ready.enqueue([*sources, *targets], workspace, stream)

        def _launches(
            self, shapes: Sequence[Sequence[int]], gpu: CudaStream | None = None
        ) -> Launches:
            if any(side < 0 for shape in shapes for side in shape):
                raise PerceptionError(f"{self.plugin_name} needs inputs of fixed shapes")
            return Launches(self._contract, self._settings, self._half, shapes, gpu)

    class Creator(trt.IPluginCreatorV3One):
        def __init__(self, contract: Contract) -> None:
            trt.IPluginCreatorV3One.__init__(self)
            self.name, self.plugin_version, self.plugin_namespace = (
                node_name(contract),
                VERSION,
                DOMAIN,
            )
            self._contract, self._fields = (
                contract,
                fields(contract, dict.fromkeys(attribute_types(contract))),
            )
            self.field_names = self._collection = trt.PluginFieldCollection(self._fields)

        def create_plugin(self, _name: str, given: Any, _phase: Any) -> Any:
            kinds = attribute_types(self._contract)
            attributes = {
                f.name: f.data.tobytes().rstrip(b"\0").decode()
                if kinds[f.name] is str
                else f.data[0].item()
                for f in given
                if f.name in kinds and f.size
            }
            return Plugin(self._contract, attributes)

    return [Creator(contract) for contract in CONTRACTS]
