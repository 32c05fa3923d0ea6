"""A nuScenes release as the messages of one bag for each scene."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from heapq import merge
from pathlib import Path

import numpy as np

from bev_perception.datasets.nuscenes.annotations import Annotations
from bev_perception.datasets.nuscenes.classes import CLASSES
from bev_perception.datasets.nuscenes.submission import MAP_FRAME, SAMPLE_TOPIC, TIME_REFERENCE
from bev_perception.datasets.nuscenes.tables import Row, pose_of, read_table, release_folder
from bev_perception.errors import PerceptionError
from bev_perception.messages import sensors
from bev_perception.messages.kinds import TRUTH_NAMESPACE
from bev_perception.messages.sensors import Entry
from bev_perception.messages.typestore import blank
from bev_perception.results.boxes.detections import Detections
from bev_perception.results.boxes.messages import detected_objects, detection_array
from bev_perception.sensors.stamps import stamped


class Release:
    def __init__(self, root: Path, version: str | None, wanted: Collection[str]) -> None:
        """With no scene `wanted`, all are."""
        self._root, folder = root, release_folder(root, version)
        scenes = read_table(folder, "scene", lambda row: not wanted or row["name"] in wanted)
        self.scenes = sorted(scene["name"] for scene in scenes.values())
        if unknown := {*wanted} - {*self.scenes}:
            raise PerceptionError(f"{folder} has no scene {', '.join(sorted(unknown))}")
        if odd := [name for name in self.scenes if Path(name).name != name or name in ("", "..")]:
            raise PerceptionError(f"{folder} has a scene named {odd[0]!r}, which is no folder name")
        samples = read_table(folder, "sample", lambda row: row["scene_token"] in scenes)

        cameras = read_table(folder, "sensor", lambda row: row["modality"] == "camera")
        self._mounts = read_table(
            folder, "calibrated_sensor", lambda r: r["sensor_token"] in cameras
        )
        for mount in self._mounts.values():
            mount["name"] = cameras[mount["sensor_token"]]["channel"].lower()
        images = read_table(
            folder,
            "sample_data",
            lambda r: r["calibrated_sensor_token"] in self._mounts and r["sample_token"] in samples,
        )
        needed = {image["ego_pose_token"] for image in images.values()}
        self._poses = read_table(folder, "ego_pose", lambda row: row["token"] in needed)
        self._annotations = Annotations(folder, samples)
        self._images: dict[str, list[Row]] = defaultdict(list)
        for image in sorted(images.values(), key=_stamp):
            self._images[scenes[samples[image["sample_token"]]["scene_token"]]["name"]].append(
                image
            )

    def messages(self, scene: str) -> tuple[Iterator[Entry], int]:
        """Each is recorded at its stamp. Also gives how many images of sweeps are absent."""
        listed = self._images[scene]
        absent = [image for image in listed if not (self._root / image["filename"]).is_file()]
        if keyframes := [image["filename"] for image in absent if image["is_key_frame"]]:
            raise PerceptionError(f"{self._root / keyframes[0]} is missing")
        if not listed:
            raise PerceptionError(f"{scene} has no camera images")
        gone = {image["token"] for image in absent}
        images = [image for image in listed if image["token"] not in gone]
        streams = self._transforms(listed), self._truth(images), self._pictures(images)
        return merge(*streams, key=lambda entry: entry[0]), len(absent)

    def _transforms(self, images: list[Row]) -> Iterator[Entry]:
        start, mounts = _stamp(images[0]), {self._mount(i)["name"]: self._mount(i) for i in images}
        links = [sensors.transform(start, "base_link", n, pose_of(m)) for n, m in mounts.items()]
        yield start, "/tf_static", sensors.tf(*links)
        for stamp, token in {_stamp(image): image["ego_pose_token"] for image in images}.items():
            pose = sensors.transform(stamp, MAP_FRAME, "base_link", pose_of(self._poses[token]))
            yield stamp, "/tf", sensors.tf(pose)

    def _truth(self, images: list[Row]) -> Iterator[Entry]:
        """Stamped with its keyframe's first exposure, as that set's results are."""
        first_exposures: dict[str, int] = {}
        for image in images:
            if image["is_key_frame"]:
                first_exposures.setdefault(image["sample_token"], _stamp(image))
        for sample, stamp in first_exposures.items():
            truth = Detections.of(stamp, MAP_FRAME, CLASSES, self._annotations.boxes(sample))
            token = stamped(blank(TIME_REFERENCE), stamp, "")
            token.time_ref, token.source = token.header.stamp, sample
            yield stamp, SAMPLE_TOPIC, token
            yield stamp, f"{TRUTH_NAMESPACE}/detections", detection_array(truth, blank)
            yield stamp, f"{TRUTH_NAMESPACE}/objects", detected_objects(truth, blank)

    def _pictures(self, images: list[Row]) -> Iterator[Entry]:
        for image in images:
            mount, stamp, size = (
                self._mount(image),
                _stamp(image),
                (image["width"], image["height"]),
            )
            name, jpeg = mount["name"], (self._root / image["filename"]).read_bytes()
            info = sensors.camera_info(
                stamp, name, size, np.array(mount["camera_intrinsic"], float)
            )
            yield stamp, f"/{name}/camera_info", info
            yield (
                stamp,
                f"/{name}/image_raw/compressed",
                sensors.compressed_image(stamp, name, jpeg),
            )

    def _mount(self, image: Row) -> Row:
        return self._mounts[image["calibrated_sensor_token"]]


def _stamp(row: Row) -> int:
    return 1000 * row["timestamp"]
