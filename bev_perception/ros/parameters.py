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
    """Declares one parameter for each field of a settings class, and validates every change.

    The node must declare its overrides automatically, so that misspelt names show here.
    """

    def __init__(self, node: Node, settings_type: type[AnyRecord], **defaults: object) -> None:
        """`defaults` replace those of the settings class, and give way to the node's overrides."""
        declared = {
            name: parameter.value for name, parameter in node.get_parameters_by_prefix("").items()
        }
        self.settings = validated(settings_type, defaults | own_parameters(declared), "parameters")
        """The current values of the parameters."""
        self.thaw()
        for name, value in self.settings.model_dump(mode="json").items():
            if name in declared:
                node.undeclare_parameter(name)  # Its automatic declaration has no description.
            description = settings_type.model_fields[name].description or ""
            descriptor = ParameterDescriptor(description=description, dynamic_typing=True)
            node.declare_parameter(name, value, descriptor, ignore_override=True)
        node.add_on_set_parameters_callback(self._apply_changes)

    def freeze(
        self, but: Collection[str] = (), on_change: Callable[[AnyRecord], None] = lambda _: None
    ) -> None:
        """Refuse changes to all parameters `but` these, and pass new settings to `on_change`."""
        self._changeable = but
        self._on_change = on_change

    def thaw(self) -> None:
        """Allow changes to every parameter, and stop calling `on_change`."""
        self.freeze(but=type(self.settings).model_fields)

    def _apply_changes(self, parameters: list[Parameter]) -> SetParametersResult:
        """Accept all the changes, or refuse all with a reason."""
        changes = own_parameters({parameter.name: parameter.value for parameter in parameters})
        try:
            values = self.settings.model_dump() | changes
            settings = validated(type(self.settings), values, "parameters")
        except PerceptionError as error:
            return _refusal(str(error))
        for name in changes:
            if name in self._changeable:
                continue
            if getattr(settings, name) != getattr(self.settings, name):
                return _refusal(
                    f"{name} cannot change while it is in use: clean the node up, or restart it"
                )
        self.settings = settings
        self._on_change(settings)
        return SetParametersResult(successful=True)


def _refusal(reason: str) -> SetParametersResult:
    return SetParametersResult(successful=False, reason=reason)
