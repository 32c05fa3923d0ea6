"""The parts that the launch files share: arguments, parameters, RViz and this package's nodes."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction, TimerAction
from launch.conditions import IfCondition
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from bev_perception.ros.dds import CONFIG

ArgumentValues = Mapping[str, str]
"""The text of each launch argument, by its name."""
_FINAL_STATUSES = 0, 1
"""The exit statuses of a clean end, and of a model or parameter that would be refused again."""
_RESPAWN_SECONDS = 1.0


class Argument(NamedTuple):
    """The declaration of a launch argument."""

    description: str
    default: str | None = ""
    """The value if the user gives none. None makes the argument required."""


def launch_description(
    make_actions: Callable[[ArgumentValues], list[Any]], **arguments: Argument
) -> Any:
    """Declare the arguments, and launch the actions that `make_actions` makes of their values."""
    declarations = [
        DeclareLaunchArgument(
            name, default_value=argument.default, description=argument.description
        )
        for name, argument in arguments.items()
    ]
    actions = OpaqueFunction(function=lambda context: make_actions(context.launch_configurations))
    return LaunchDescription([*declarations, actions])


def text_parameters(arguments: ArgumentValues, *names: str) -> dict[str, Any]:
    """Return the named arguments that are not empty as parameters, which are not read as YAML."""
    return {
        name: ParameterValue(arguments[name], value_type=str) for name in names if arguments[name]
    }


def parameter_file(arguments: ArgumentValues, node_name: str) -> Path:
    """Return the file that `params_file` names, or else the node's bundled one."""
    path = Path(arguments["params_file"] or CONFIG / f"{node_name}.yaml")
    # launch_ros would only warn of a missing file, and then run with the defaults.
    return path.expanduser().resolve(strict=True)


def rviz(arguments: ArgumentValues, layout: str, *command_line: str, **options: Any) -> Any:
    """Return the action that opens RViz with a bundled layout, if the argument `rviz` is true.

    Put it first: if RViz is not installed, launch aborts and would leave earlier nodes running.
    """
    return Node(
        package="rviz2",
        executable="rviz2",
        arguments=["-d", str(CONFIG / f"{layout}.rviz"), *command_line],
        condition=IfCondition(arguments["rviz"]),
        **options,
    )


def package_node(name: str, parameters: Sequence[Any], **options: Any) -> Any:
    """Return the action that starts one of this package's nodes.

    The node starts again after a crash, unless the option `on_exit` says otherwise.
    """

    def respawn(event: Any, context: Any) -> Any:
        if event.returncode in _FINAL_STATUSES or context.is_shutdown:
            return None
        successor = package_node(name, parameters, **options)
        return TimerAction(period=_RESPAWN_SECONDS, actions=[successor])

    node_options = {"on_exit": respawn} | options
    return Node(
        package="bev_perception",
        executable=name,
        name=name,
        parameters=parameters,
        output="screen",
        **node_options,
    )
