"""Starts the PVN3D pose node."""

from bev_perception.ros.launching import (
    Argument,
    launch_description,
    package_node,
    parameter_file,
    rviz,
    text_parameters,
)


def make_actions(arguments):
    namespace = arguments["namespace"]
    overrides = text_parameters(arguments, "model", "cloud_topic", "image_topic", "depth_topic")
    parameters = [parameter_file(arguments, "pvn3d"), overrides]
    return [
        rviz(arguments, "pvn3d", "-f", arguments["rviz_frame"], namespace=namespace),
        package_node("pvn3d", parameters, namespace=namespace),
    ]


def generate_launch_description():
    return launch_description(
        make_actions,
        model=Argument("The PVN3D model folder that `bev-perception import` made."),
        cloud_topic=Argument(
            "The topic of an organised, coloured point cloud. "
            "If no topic of any kind is given, the node takes /camera/points."
        ),
        image_topic=Argument(
            "The topic of the colour images. Give it with depth_topic, in place of cloud_topic."
        ),
        depth_topic=Argument(
            "The topic of the depth images. Unless they are aligned to those of image_topic, "
            "they need the camera_info beside them, and TF."
        ),
        params_file=Argument(
            "A YAML file of the node's parameters, in place of config/pvn3d.yaml."
        ),
        namespace=Argument("The node's namespace."),
        rviz=Argument("Set this to true to open RViz.", default="false"),
        rviz_frame=Argument(
            "The TF frame that RViz takes as its fixed frame.", default="camera_link"
        ),
    )
