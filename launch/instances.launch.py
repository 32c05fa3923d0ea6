"""Starts the node that detects 2D instances."""

from bev_perception.ros.launching import (
    Argument,
    launch_description,
    package_node,
    parameter_file,
    text_parameters,
)


def make_actions(arguments):
    overrides = text_parameters(
        arguments, "model", "classifier", "classifier_labels", "classifier_classes"
    )
    if image_topics := split_topics(arguments["image_topics"]):
        overrides["image_topics"] = image_topics
    parameters = [parameter_file(arguments, "instances"), overrides]
    return [package_node("instances", parameters, namespace=arguments["namespace"])]


def split_topics(text):
    """Return the topics in a text such as `/a,/b` or `['/a', '/b']`."""
    words = text.strip("[] ").replace(",", " ").split()
    return [word.strip("'\"") for word in words]


def generate_launch_description():
    return launch_description(
        make_actions,
        model=Argument(
            "The SOLOv2 or Faster R-CNN model folder that `bev-perception import` made."
        ),
        image_topics=Argument(
            "The image topic of each camera, separated by commas. "
            "By default, the node takes /camera/image_raw."
        ),
        classifier=Argument("An ONNX classifier to run on each instance's crop."),
        classifier_labels=Argument("The names of the classifier's outputs, separated by commas."),
        classifier_classes=Argument(
            "The classes whose crops the classifier gets, separated by commas. "
            "By default, it gets those of every class."
        ),
        params_file=Argument(
            "A YAML file of the node's parameters, in place of config/instances.yaml."
        ),
        namespace=Argument("The node's namespace."),
    )
