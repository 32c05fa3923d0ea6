"""A node's parameters, declared from its settings class."""

from collections.abc import Callable, Collection
from typing import Generic

from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.node import Node
from rclpy.parameter import Parameter

from bev_perception.errors import PerceptionError
from bev_perception.ros.parameter_file import own_parameters
from bev_perception.validation import AnyRecord, validated


class Parameters(Generic[AnyRecord]):
    """The node must declare its overrides automatically, so that misspelt names show here."""

    def __init__(self, node: Node, kind: type[AnyRecord], **defaults: object) -> None:
        declared = {name: each.value for name, each in node.get_parameters_by_prefix("").items()}
        self.settings = validated(kind, defaults | own_parameters(declared), "parameters")
        self.thaw()
        for name, value in self.settings.model_dump(mode="json").items():
            if name in declared:
                node.undeclare_parameter(name)
            description = kind.model_fields[name].description or ""
            descriptor = ParameterDescriptor(description=description, dynamic_typing=True)
            node.declare_parameter(name, value, descriptor, ignore_override=True)
        node.add_on_set_parameters_callback(self._set)

    def freeze(
        self, but: Collection[str] = (), on_change: Callable[[AnyRecord], None] = lambda _: None
    ) -> None:
        self._changeable, self._on_change = but, on_change

    def thaw(self) -> None:
        self.freeze(but=type(self.settings).model_fields)

    def _set(self, parameters: list[Parameter]) -> SetParametersResult:
        changes = own_parameters({parameter.name: parameter.value for parameter in parameters})
        try:
            values = self.settings.model_dump() | changes
            settings = validated(type(self.settings), values, "parameters")
        except PerceptionError as error:
            return SetParametersResult(successful=False, reason=str(error))
        for name in changes:
            if name not in self._changeable and getattr(settings, name) != getattr(
                self.settings, name
            ):
                reason = (
                    f"{name} cannot change while it is in use: clean the node up, or restart it"
                )
                return SetParametersResult(successful=False, reason=reason)
        self.settings = settings
        self._on_change(settings)
        return SetParametersResult(successful=True)
