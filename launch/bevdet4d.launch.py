"""Starts the BEVDet4D node, or with no model and no parameter file, a simulated demo."""

from launch.actions import LogInfo

from bev_perception.ros.launching import CONFIG, description, own_node, parameter_file, rviz, texts

GLOBAL_TOPICS = "tf", "tf_static", "diagnostics", "rosout", "parameter_events"
DEMO_NOTE = (
    "No model was given, so this is a simulated demo under /demo. For real cameras, run:\n"
    "  ros2 launch bev_perception bevdet4d.launch.py model:=DIR [params_file:=YAML]"
)


def start(given):
    if given["model"] or given["params_file"]:
        place, demo = {"namespace": given["namespace"]}, []
        parameters = [parameter_file(given, "bevdet4d"), texts(given, "model")]
    else:
        place = {"namespace": "/demo", "remappings": [(f"/{t}", t) for t in GLOBAL_TOPICS]}
        parameters = [CONFIG / "demo.yaml"]
        demo = [LogInfo(msg=DEMO_NOTE), own_node("simulator", parameters, **place)]
    return [rviz(given, "bevdet4d", **place), *demo, own_node("bevdet4d", parameters, **place)]


def generate_launch_description():
    return description(
        start,
        model=("", "A model folder, or demo for the bundled model on real topics."),
        params_file=("", "The node's parameters, in place of config/bevdet4d.yaml."),
        namespace=("", "The node's namespace. The demo is always under /demo."),
        rviz=("false", "Whether to open RViz."),
    )
