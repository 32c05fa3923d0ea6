"""Starts the BEVDet4D node, or with no model and no parameter file, a simulated demo."""

from pathlib import Path

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, LogInfo, OpaqueFunction, TimerAction
from launch.conditions import IfCondition
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

CONFIG = Path(__file__).parents[1] / "config"
GLOBAL_TOPICS = "tf", "tf_static", "diagnostics", "rosout", "parameter_events"
DEMO_NOTE = (
    "No model was given, so this is a simulated demo under /demo. For real cameras, run:\n"
    "  ros2 launch bev_perception bevdet4d.launch.py model:=DIR [params_file:=YAML]"
)


def start(context):
    given, actions = context.launch_configurations, []
    if given["model"] or given["params_file"]:
        place = {"namespace": given["namespace"]}
        # launch_ros would only warn of a missing file, and then run with the defaults.
        file = Path(given["params_file"] or CONFIG / "bevdet4d.yaml")
        parameters = [file.expanduser().resolve(strict=True)]
        if given["model"]:
            parameters.append({"model": ParameterValue(given["model"], value_type=str)})
    else:
        place = {"namespace": "/demo", "remappings": [(f"/{t}", t) for t in GLOBAL_TOPICS]}
        parameters = [CONFIG / "demo.yaml"]
        actions += [LogInfo(msg=DEMO_NOTE), own_node("simulator", parameters, place)]
    rviz = Node(
        package="rviz2",
        executable="rviz2",
        arguments=["-d", str(CONFIG / "bevdet4d.rviz")],
        condition=IfCondition(given["rviz"]),
        **place,
    )
    # RViz goes first: if it is not installed, launch aborts and would leave the others running.
    return [rviz, *actions, own_node("bevdet4d", parameters, place)]


def own_node(name, parameters, place):
    def respawn(event, context):
        # Status 1 is a refused model or parameter, which would only be refused again.
        if event.returncode not in (0, 1) and not context.is_shutdown:
            return TimerAction(period=1.0, actions=[own_node(name, parameters, place)])
        return None

    return Node(
        package="bev_perception",
        executable=name,
        name=name,
        parameters=parameters,
        output="screen",
        on_exit=respawn,
        **place,
    )


def generate_launch_description():
    arguments = [
        ("model", "", "A model folder, or demo for the bundled model on real topics."),
        ("params_file", "", "The node's parameters, in place of config/bevdet4d.yaml."),
        ("namespace", "", "The node's namespace. The demo is always under /demo."),
        ("rviz", "false", "Whether to open RViz."),
    ]
    declared = [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, default, description in arguments
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=start)])
