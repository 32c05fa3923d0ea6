"""A simulated drive, written as a nuScenes release."""

import json
from collections import defaultdict
from itertools import pairwise

import numpy as np
from scipy.spatial.transform import Rotation

from bev_perception.datasets.nuscenes.classes import CLASS_OF_CATEGORY, attribute_of
from bev_perception.sensors.stamps import SECOND, stamp_ns
from bev_perception.sensors.transforms import level_pose
from bev_perception.simulation.driving.drive import START_NS, Drive
from bev_perception.simulation.driving.settings import DriveSettings
from test.drives import UTM_FROM_START

SETTINGS = DriveSettings(seed=3, seconds=2.1, rate=4)
CATEGORY_OF = {label: category for category, label in CLASS_OF_CATEGORY.items()}


def _pose(matrix):
    rotation = np.roll(Rotation.from_matrix(matrix[:3, :3]).as_quat(), 1)
    return {"translation": matrix[:3, 3].tolist(), "rotation": rotation.tolist()}


def write_release(root):
    """Every second sweep is a keyframe. The tables of the lidar are there, but not its files."""
    drive, tables, chains = Drive(SETTINGS), defaultdict(dict), defaultdict(list)

    def add(table, token, chain=None, **row):
        tables[table][token] = {"token": token, **row}
        if chain:
            chains[chain].append(tables[table][token])
        return token

    def record(channel, stamp, sample, keyframe, filename):
        seconds, token = (stamp - START_NS) / SECOND, f"{channel} {stamp}"
        add("ego_pose", token, **_pose(UTM_FROM_START @ drive.world.odom_from_base(seconds)))
        links = {
            "sample_token": sample,
            "ego_pose_token": token,
            "calibrated_sensor_token": channel,
        }
        about = {"is_key_frame": keyframe, "filename": filename, "width": 640, "height": 360}
        add("sample_data", token, channel, timestamp=stamp // 1000, **links, **about)

    for camera, name in enumerate([*SETTINGS.camera_names, "lidar_top"]):
        channel, mount = name.upper(), _pose(SETTINGS.base_from_camera(camera))
        add("sensor", channel, channel=channel, modality="lidar" if "lidar" in name else "camera")
        add(
            "calibrated_sensor",
            channel,
            sensor_token=channel,
            camera_intrinsic=SETTINGS.intrinsics.tolist(),
            **mount,
        )
    add("log", "log")
    add("map", "map", log_tokens=["log"], filename="map.png")
    add("visibility", "4")
    add("scene", "scene", name="scene-0103", log_token="log")

    for index, sweep in enumerate(drive):
        keyframe, sample, seconds = (
            index % 2 == 0,
            f"sample{(index + 1) // 2}",
            index / SETTINGS.rate,
        )
        for _, topic, message in (entry for entry in sweep if "image" in entry[1]):
            channel, stamp = topic.split("/")[1].upper(), stamp_ns(message)
            file = root / ("samples" if keyframe else "sweeps") / channel / f"{stamp}.jpg"
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(message.data)
            record(channel, stamp, sample, keyframe, str(file.relative_to(root)))
        if not keyframe:
            continue
        stamp = START_NS + round(seconds * SECOND)
        add("sample", sample, "samples", timestamp=stamp // 1000, scene_token="scene")
        record("LIDAR_TOP", stamp, sample, True, "absent.bin")
        ego = drive.world.odom_from_base(seconds)[:2, 3]
        for actor, (x, y, yaw) in enumerate(drive.world.poses(seconds)):
            (label, (length, width, height), _), away = (
                drive.world.actors[actor],
                np.hypot(*(ego - [x, y])),
            )
            attribute = attribute_of(label, actor % 3 == 0)
            add(
                "instance",
                f"{actor}",
                category_token=add(
                    "category", label, name=CATEGORY_OF.get(label, "static_object.other")
                ),
            )
            add(
                "sample_annotation",
                f"{sample} {actor}",
                f"actor {actor}",
                sample_token=sample,
                instance_token=f"{actor}",
                attribute_tokens=[add("attribute", attribute, name=attribute)] if attribute else [],
                size=[width, length, height],
                num_lidar_pts=int(away < 28),
                num_radar_pts=0,
                **_pose(UTM_FROM_START @ level_pose(yaw, [x, y, height / 2])),
            )

    for rows in chains.values():
        rows[0]["prev"] = rows[-1]["next"] = ""
        for earlier, later in pairwise(rows):
            earlier["next"], later["prev"] = later["token"], earlier["token"]
    (root / "v1.0-mini").mkdir()
    (root / "map.png").touch()
    for name, rows in tables.items():
        (root / "v1.0-mini" / f"{name}.json").write_text(json.dumps(list(rows.values())))
    return root
