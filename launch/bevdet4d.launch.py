"""Starts the BEVDet4D node."""

from pathlib import Path

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

DEFAULTS = Path(__file__).parents[1] / "config" / "bevdet4d.yaml"


def start_node(context):
    given = context.launch_configurations
    # launch_ros would only warn of a missing file, and then run with the defaults.
    parameters = [Path(given["params_file"]).expanduser().resolve(strict=True)]
    if given["model"]:
        parameters.append({"model": ParameterValue(given["model"], value_type=str)})
    return [
        Node(
            package="bev_perception",
            executable="bevdet4d",
            name="bevdet4d",
            namespace=given["namespace"],
            parameters=parameters,
            output="screen",
        )
    ]


def generate_launch_description():
    return LaunchDescription(
        [
            DeclareLaunchArgument("model", default_value="", description="The model folder."),
            DeclareLaunchArgument(
                "params_file", default_value=str(DEFAULTS), description="The node's parameters."
            ),
            DeclareLaunchArgument(
                "namespace", default_value="", description="The node's namespace."
            ),
            OpaqueFunction(function=start_node),
        ]
    )
