"""A node's parameters, declared from its settings class."""

from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node

from bev_perception.parameter_file import ROS_PARAMETERS
from bev_perception.validation import AnyRecord, validated


def declare_settings(node: Node, kind: type[AnyRecord], **defaults: object) -> AnyRecord:
    """The node must declare its overrides automatically, so that misspelt names show here."""
    given = {
        name: parameter.value
        for name, parameter in node.get_parameters_by_prefix("").items()
        if name.split(".")[0] not in ROS_PARAMETERS
    }
    settings = validated(kind, defaults | given, "parameters")
    for name, value in settings.model_dump(mode="json").items():
        if name in given:
            node.undeclare_parameter(name)
        description = kind.model_fields[name].description or ""
        descriptor = ParameterDescriptor(
            description=description, read_only=True, dynamic_typing=True
        )
        node.declare_parameter(name, value, descriptor, ignore_override=True)
    return settings
