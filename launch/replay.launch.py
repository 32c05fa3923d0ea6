"""Plays a bag through the live BEVDet4D node, on simulated time, and ends with the bag."""

from pathlib import Path

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown
from launch.conditions import IfCondition
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from bev_perception.bags.cameras import find_cameras
from bev_perception.bags.reader import Bag
from bev_perception.cli.options import file_settings

CONFIG = Path(__file__).parents[1] / "config"


def start(context):
    given = context.launch_configurations
    files = [Path(given["params_file"]).expanduser()] if given["params_file"] else []
    with Bag(Path(given["bag"])) as bag:
        cameras = find_cameras(bag, file_settings(files[0] if files else None))
    topics = {
        "image_topics": [camera.image for camera in cameras],
        "info_topics": [camera.info for camera in cameras],
    }
    model = {"model": ParameterValue(given["model"], value_type=str)} if given["model"] else {}
    playing = {name: float(given[name]) for name in ("rate", "start_offset")}
    playing["bag"] = ParameterValue(given["bag"], value_type=str)
    simulated = {"use_sim_time": True}
    rviz = Node(
        package="rviz2",
        executable="rviz2",
        arguments=["-d", str(CONFIG / "bevdet4d.rviz")],
        parameters=[simulated],
        condition=IfCondition(given["rviz"]),
    )
    detector = own_node("bevdet4d", [*files, topics | model | simulated | {"autostart": True}])
    return [rviz, detector, own_node("player", [topics | playing])]


def own_node(name, parameters):
    return Node(
        package="bev_perception",
        executable=name,
        name=name,
        parameters=parameters,
        output="screen",
        on_exit=Shutdown(),
    )


def generate_launch_description():
    arguments = [
        ("bag", None, "A rosbag2 folder, or an .mcap, .db3 or .bag file."),
        ("model", "", "A model folder, or demo."),
        ("params_file", "", "The node's parameters. Unless it names cameras, all the bag's play."),
        ("rate", "1.0", "The speed of playing."),
        ("start_offset", "0.0", "Seconds to skip."),
        ("rviz", "false", "Whether to open RViz."),
    ]
    declared = [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, default, description in arguments
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=start)])
