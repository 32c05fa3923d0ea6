"""What the launch files share."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction, TimerAction
from launch.conditions import IfCondition
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from bev_perception.ros.dds import CONFIG

Given = Mapping[str, str]


def description(start: Callable[[Given], list[Any]], **arguments: tuple[str | None, str]) -> Any:
    """Each argument has its default, or None if it is required, and its meaning."""
    declared = [
        DeclareLaunchArgument(name, default_value=default, description=meaning)
        for name, (default, meaning) in arguments.items()
    ]
    starting = OpaqueFunction(function=lambda context: start(context.launch_configurations))
    return LaunchDescription([*declared, starting])


def texts(given: Given, *names: str) -> dict[str, Any]:
    """As parameters, those of these arguments that were given. They are not read as YAML."""
    return {name: ParameterValue(given[name], value_type=str) for name in names if given[name]}


def parameter_file(given: Given, node: str) -> Path:
    # launch_ros would only warn of a missing file, and then run with the defaults.
    return Path(given["params_file"] or CONFIG / f"{node}.yaml").expanduser().resolve(strict=True)


def rviz(given: Given, layout: str, *arguments: str, **options: Any) -> Any:
    """It goes first: if it is not installed, launch aborts and would leave the others running."""
    return Node(
        package="rviz2",
        executable="rviz2",
        arguments=["-d", str(CONFIG / f"{layout}.rviz"), *arguments],
        condition=IfCondition(given["rviz"]),
        **options,
    )


def own_node(name: str, parameters: Sequence[Any], **options: Any) -> Any:
    """Unless `on_exit` says otherwise, it starts again after a crash."""

    def respawn(event: Any, context: Any) -> Any:
        # Status 1 is a refused model or parameter, which would only be refused again.
        if event.returncode not in (0, 1) and not context.is_shutdown:
            return TimerAction(period=1.0, actions=[own_node(name, parameters, **options)])
        return None

    return Node(
        package="bev_perception",
        executable=name,
        name=name,
        parameters=parameters,
        output="screen",
        **{"on_exit": respawn} | options,
    )
