"""Plays a bag through the live BEVDet4D node, on simulated time, and ends with the bag."""

from pathlib import Path

from launch.actions import Shutdown

from bev_perception.bags.reader import Bag
from bev_perception.bevdet.family import BevDetFamily
from bev_perception.ros.launching import (
    Argument,
    launch_description,
    package_node,
    rviz,
    text_parameters,
)
from bev_perception.ros.parameter_file import read_settings


def make_actions(arguments):
    params_file = None
    if arguments["params_file"]:
        params_file = Path(arguments["params_file"]).expanduser()
    topics = find_camera_topics(Path(arguments["bag"]), params_file)

    detector_overrides = {
        **topics,
        **text_parameters(arguments, "model"),
        "use_sim_time": True,
        "autostart": True,
    }
    detector_parameters = [params_file, detector_overrides] if params_file else [detector_overrides]
    player_overrides = {
        **topics,
        "rate": float(arguments["rate"]),
        "start_offset": float(arguments["start_offset"]),
        **text_parameters(arguments, "bag"),
    }
    return [
        rviz(arguments, "bevdet4d", parameters=[{"use_sim_time": True}]),
        package_node("bevdet4d", detector_parameters, on_exit=Shutdown()),
        package_node("player", [player_overrides], on_exit=Shutdown()),
    ]


def find_camera_topics(bag_path, params_file):
    """Return the parameters that name the cameras to play, for the detector and the player."""
    with Bag(bag_path) as bag:
        settings = read_settings(BevDetFamily(), params_file)
        recording = BevDetFamily().recording(bag, settings)
    cameras = recording.cameras
    return {
        "image_topics": [camera.image for camera in cameras],
        "info_topics": [camera.info for camera in cameras],
        "odom_topic": recording.assembler.odom_topic,
    }


def generate_launch_description():
    return launch_description(
        make_actions,
        bag=Argument(
            "The bag to play: a rosbag2 folder, or an .mcap, .db3 or .bag file.", default=None
        ),
        model=Argument("The model folder to run, or demo for the bundled model."),
        params_file=Argument(
            "A YAML file of the detector's parameters. "
            "Unless it names cameras, all the bag's cameras are played."
        ),
        rate=Argument("The speed of playing, as a multiple of the recorded speed.", default="1.0"),
        start_offset=Argument("The seconds to skip at the start of the bag.", default="0.0"),
        rviz=Argument("Set this to true to open RViz.", default="false"),
    )
