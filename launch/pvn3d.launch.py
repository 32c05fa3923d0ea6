"""Starts the PVN3D pose node."""

from bev_perception.ros.launching import description, own_node, parameter_file, rviz, texts


def start(given):
    named = texts(given, "model", "cloud_topic", "image_topic", "depth_topic")
    return [
        rviz(given, "pvn3d", "-f", given["rviz_frame"], namespace=given["namespace"]),
        own_node("pvn3d", [parameter_file(given, "pvn3d"), named], namespace=given["namespace"]),
    ]


def generate_launch_description():
    return description(
        start,
        model=("", "The folder that `bev-perception import` made."),
        cloud_topic=("", "An organised, coloured cloud. With no topic given, /camera/points."),
        image_topic=("", "Colour, in place of a cloud."),
        depth_topic=("", "Depth that is aligned to that colour."),
        params_file=("", "The node's parameters, in place of config/pvn3d.yaml."),
        namespace=("", "The node's namespace."),
        rviz=("false", "Whether to open RViz."),
        rviz_frame=("camera_link", "Its fixed frame."),
    )
