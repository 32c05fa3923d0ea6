"""Starts the node of 2D instances."""

from bev_perception.ros.launching import description, own_node, parameter_file, texts


def start(given):
    named = texts(given, "model", "classifier", "classifier_labels", "classifier_classes")
    if topics := given["image_topics"].strip("[] ").replace(",", " ").split():
        named["image_topics"] = [topic.strip("'\"") for topic in topics]
    parameters = [parameter_file(given, "instances"), named]
    return [own_node("instances", parameters, namespace=given["namespace"])]


def generate_launch_description():
    return description(
        start,
        model=("", "A SOLOv2 or Faster R-CNN folder that `bev-perception import` made."),
        image_topics=("", "One for each camera, between commas. By default, /camera/image_raw."),
        classifier=("", "An ONNX classifier to run on each crop."),
        classifier_labels=("", "The names of its outputs, between commas."),
        classifier_classes=("", "The classes to crop, between commas. By default, all."),
        params_file=("", "The node's parameters, in place of config/instances.yaml."),
        namespace=("", "The node's namespace."),
    )
