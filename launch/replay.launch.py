"""Plays a bag through the live BEVDet4D node, on simulated time, and ends with the bag."""

from pathlib import Path

from launch.actions import Shutdown

from bev_perception.bags.reader import Bag
from bev_perception.bevdet.family import BevDetFamily
from bev_perception.recordings.cameras import find_cameras
from bev_perception.ros.launching import description, own_node, rviz, texts
from bev_perception.ros.parameter_file import read_settings


def start(given):
    files = [Path(given["params_file"]).expanduser()] if given["params_file"] else []
    with Bag(Path(given["bag"])) as bag:
        cameras = find_cameras(bag, read_settings(BevDetFamily(), files[0] if files else None))
    topics = {
        "image_topics": [camera.image for camera in cameras],
        "info_topics": [camera.info for camera in cameras],
    }
    playing = {name: float(given[name]) for name in ("rate", "start_offset")} | texts(given, "bag")
    simulated = {"use_sim_time": True}
    detecting = topics | texts(given, "model") | simulated | {"autostart": True}
    return [
        rviz(given, "bevdet4d", parameters=[simulated]),
        own_node("bevdet4d", [*files, detecting], on_exit=Shutdown()),
        own_node("player", [topics | playing], on_exit=Shutdown()),
    ]


def generate_launch_description():
    return description(
        start,
        bag=(None, "A rosbag2 folder, or an .mcap, .db3 or .bag file."),
        model=("", "A model folder, or demo."),
        params_file=("", "The node's parameters. Unless it names cameras, all the bag's play."),
        rate=("1.0", "The speed of playing."),
        start_offset=("0.0", "Seconds to skip."),
        rviz=("false", "Whether to open RViz."),
    )
