"""The operators as TensorRT IPluginV3 plugins: one adapter, driven by each one's contract.

The caller chooses the TensorRT module, which is passed around as `trt`. The classes inherit from
that module's, and so are defined inside functions.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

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

_DYNAMIC_SIZE = -1
"""TensorRT's size for an axis that is not fixed."""


def register(trt: Any) -> None:
    """Register every plugin with `trt`, which is the module `tensorrt` or `tensorrt_lean`.

    Call it before a plan is built or loaded. Calling it again does no harm.
    """
    registry = trt.get_plugin_registry()
    for creator in _creators(trt):
        if _is_registered(registry, creator.name):
            continue
        if not registry.register_creator(creator, DOMAIN):
            raise PerceptionError(f"TensorRT refused the plugin {creator.name}")


def require_plugins(trt: Any, nodes: Iterable[Any]) -> None:
    """Raise if an ONNX graph's nodes need plugins of this package that are not registered."""
    needed = {node.op_type for node in nodes if node.domain == DOMAIN}
    registry = trt.get_plugin_registry()
    missing = [name for name in sorted(needed) if not _is_registered(registry, name)]
    if missing:
        raise PerceptionError(f"TensorRT has no plugin {', '.join(missing)} in {DOMAIN!r}")


def _is_registered(registry: Any, name: str) -> bool:
    return registry.get_creator(name, VERSION, DOMAIN) is not None


@cache
def _creators(trt: Any) -> list[Any]:
    """Return each operator's creator. They are cached, as TensorRT keeps only their addresses."""
    plugin_class = _define_plugin_class(trt)

    class Creator(trt.IPluginCreatorV3One):
        """The factory by which TensorRT makes one operator's plugins from their fields."""

        def __init__(self, contract: Contract) -> None:
            trt.IPluginCreatorV3One.__init__(self)
            self.name = node_name(contract)
            self.plugin_version = VERSION
            self.plugin_namespace = DOMAIN
            self._contract = contract
            without_values = dict.fromkeys(attribute_types(contract))
            self._fields = _to_fields(trt, contract, without_values)
            self._collection = trt.PluginFieldCollection(self._fields)
            self.field_names = self._collection

        def create_plugin(self, _name: str, fields: Any, _phase: Any) -> Any:
            return plugin_class(self._contract, _from_fields(self._contract, fields))

    return [Creator(contract) for contract in CONTRACTS]


def _define_plugin_class(trt: Any) -> Any:
    data_types = {"float16": trt.float16, "float32": trt.float32, "int32": trt.int32}

    class Plugin(
        trt.IPluginV3, trt.IPluginV3OneCore, trt.IPluginV3OneBuild, trt.IPluginV3OneRuntime
    ):
        """One node of a graph. Its public methods are those that TensorRT calls."""

        def __init__(self, contract: Contract, attributes: Mapping[str, Attribute]) -> None:
            for base in type(self).__bases__:
                base.__init__(self)  # type: ignore[misc]
            self.plugin_name = node_name(contract)
            self.plugin_version = VERSION
            self.plugin_namespace = DOMAIN
            self.num_outputs = len(contract.gives)

            self._contract = contract
            self._attributes = attributes
            self._settings, self._half = as_settings(contract, attributes)
            tensor_kinds = (*contract.input_kinds, *contract.gives)
            self._types = [data_types[dtype_of(kind, self._half).name] for kind in tensor_kinds]
            """TensorRT's type for each input, and then for each output."""
            self._fields = _to_fields(trt, contract, attributes)
            self._collection = trt.PluginFieldCollection(self._fields)
            self._prepared_shapes: list[tuple[int, ...]] = []
            """The shapes of the inputs for which `on_shape_change` has prepared the launches."""

        def get_capability_interface(self, _capability: Any) -> Any:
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
            offer = tensors[position].desc
            return offer.type == self._types[position] and offer.format == trt.TensorFormat.LINEAR

        def get_output_shapes(self, inputs: Any, _shape_inputs: Any, builder: Any) -> list[Any]:
            input_shapes = [_sizes(expressions) for expressions in inputs]
            outputs = []
            for shape in self._launches(input_shapes).output_shapes:
                outputs.append(trt.DimsExprs([builder.constant(size) for size in shape]))
            return outputs

        def get_workspace_size(self, inputs: Any, _outputs: Any) -> int:
            shapes = [tuple(tensor.desc.dims) for tensor in inputs]
            return self._launches(shapes).workspace_bytes

        def configure_plugin(self, _inputs: Any, _outputs: Any) -> None:
            pass

        def set_tactic(self, _tactic: int) -> None:
            pass

        def on_shape_change(self, inputs: Any, _outputs: Any) -> None:
            """Compile the kernels and upload the constants, so that `enqueue` only launches."""
            shapes = [tuple(tensor.dims) for tensor in inputs]
            if shapes != self._prepared_shapes:
                self._prepared = self._launches(shapes, CudaStream())
                self._prepared_shapes = shapes

        def enqueue(
            self,
            _inputs: Any,
            _outputs: Any,
            input_addresses: Any,
            output_addresses: Any,
            workspace: int,
            stream: int,
        ) -> None:
            self._prepared.enqueue([*input_addresses, *output_addresses], workspace, stream)

        def _launches(
            self, shapes: Sequence[Sequence[int]], gpu: CudaStream | None = None
        ) -> Launches:
            """Build the operator for inputs of these shapes."""
            for shape in shapes:
                if any(size < 0 for size in shape):
                    raise PerceptionError(f"{self.plugin_name} needs inputs of fixed shapes")
            return Launches(self._contract, self._settings, self._half, shapes, gpu)

    return Plugin


def _sizes(expressions: Any) -> list[int]:
    """Return the size of each axis of a shape that TensorRT gives as expressions."""
    axes = [expressions[index] for index in range(len(expressions))]
    return [axis.get_constant_value() if axis.is_constant() else _DYNAMIC_SIZE for axis in axes]


def _to_fields(
    trt: Any, contract: Contract, attributes: Mapping[str, Attribute | None]
) -> list[Any]:
    """Convert a node's attributes to plugin fields. None gives a field without a value."""
    field_types: dict[type[Attribute], tuple[Any, DTypeLike]] = {
        int: (trt.PluginFieldType.INT32, np.int32),
        float: (trt.PluginFieldType.FLOAT32, np.float32),
        str: (trt.PluginFieldType.CHAR, np.uint8),
    }
    types = attribute_types(contract)
    fields = []
    for name, value in attributes.items():
        field_type, dtype = field_types[types[name]]
        data = np.array(_field_elements(value), dtype)
        fields.append(trt.PluginField(name, data, field_type))
    return fields


def _field_elements(value: Attribute | None) -> list[float]:
    if value is None:
        return []
    if isinstance(value, str):
        return list(value.encode())
    return [value]


def _from_fields(contract: Contract, fields: Iterable[Any]) -> dict[str, Attribute]:
    """Convert plugin fields to a node's attributes, leaving out any that is unknown or empty."""
    types = attribute_types(contract)
    attributes = {}
    for field in fields:
        if field.name not in types or not field.size:
            continue
        if types[field.name] is str:
            # TensorRT's parser ends each text with a NUL.
            attributes[field.name] = field.data.tobytes().rstrip(b"\0").decode()
        else:
            attributes[field.name] = field.data[0].item()
    return attributes
