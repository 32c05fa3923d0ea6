"""Starts the BEVDet4D node, or with no model and no parameter file, a simulated demo."""

from launch.actions import LogInfo

from bev_perception.ros.dds import CONFIG
from bev_perception.ros.launching import (
    Argument,
    launch_description,
    package_node,
    parameter_file,
    rviz,
    text_parameters,
)

GLOBAL_TOPICS = "tf", "tf_static", "diagnostics", "rosout", "parameter_events"
"""The topics that the demo moves into its namespace, to keep it apart from a real robot."""
DEMO_NOTE = (
    "No model was given, so this is a simulated demo under /demo. For real cameras, run:\n"
    "  ros2 launch bev_perception bevdet4d.launch.py model:=DIR [params_file:=YAML]"
)


def make_actions(arguments):
    if arguments["model"] or arguments["params_file"]:
        return robot_actions(arguments)
    return demo_actions(arguments)


def robot_actions(arguments):
    """Return the actions that run the detector on real cameras."""
    namespace = arguments["namespace"]
    parameters = [parameter_file(arguments, "bevdet4d"), text_parameters(arguments, "model")]
    return [
        rviz(arguments, "bevdet4d", namespace=namespace),
        package_node("bevdet4d", parameters, namespace=namespace),
    ]


def demo_actions(arguments):
    """Return the actions that run the simulator and the detector under /demo."""
    remappings = [(f"/{topic}", topic) for topic in GLOBAL_TOPICS]
    under_demo = {"namespace": "/demo", "remappings": remappings}
    parameters = [CONFIG / "demo.yaml"]
    return [
        rviz(arguments, "bevdet4d", **under_demo),
        LogInfo(msg=DEMO_NOTE),
        package_node("simulator", parameters, **under_demo),
        package_node("bevdet4d", parameters, **under_demo),
    ]


def generate_launch_description():
    return launch_description(
        make_actions,
        model=Argument(
            "The model folder to run, or demo for the bundled model on real topics. "
            "With neither a model nor a params_file, a simulated demo runs."
        ),
        params_file=Argument(
            "A YAML file of the node's parameters, in place of config/bevdet4d.yaml."
        ),
        namespace=Argument("The node's namespace. The simulated demo is always under /demo."),
        rviz=Argument("Set this to true to open RViz.", default="false"),
    )
