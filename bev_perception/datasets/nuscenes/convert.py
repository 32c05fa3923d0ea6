"""A nuScenes release as the messages of one bag for each scene.

In nuScenes' words, a sample is an annotated keyframe, and sweeps are the images between samples.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from heapq import merge
from operator import itemgetter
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

_NANOSECONDS_PER_MICROSECOND = 1000


class Release:
    """The cameras, the vehicle's poses and the annotations of some scenes of a nuScenes release."""

    def __init__(self, root: Path, version: str | None, wanted: Collection[str]) -> None:
        """Read the tables of the scenes that `wanted` names, or of all scenes if it is empty."""
        self._root = root
        folder = release_folder(root, version)
        scenes = read_table(folder, "scene", keep=lambda row: not wanted or row["name"] in wanted)
        self.scenes = sorted(scene["name"] for scene in scenes.values())
        """The names of the scenes that were read."""
        _check_scene_names(folder, self.scenes, wanted)

        samples = read_table(folder, "sample", keep=lambda row: row["scene_token"] in scenes)
        self._calibrations = _read_calibrations(folder)
        images = _read_images(folder, self._calibrations, samples)
        pose_tokens = {image["ego_pose_token"] for image in images}
        self._poses = read_table(folder, "ego_pose", keep=lambda row: row["token"] in pose_tokens)
        self._annotations = Annotations(folder, samples)

        self._images_of_scene: dict[str, list[Row]] = defaultdict(list)
        for image in sorted(images, key=_stamp):
            sample = samples[image["sample_token"]]
            scene = scenes[sample["scene_token"]]
            self._images_of_scene[scene["name"]].append(image)

    def messages(self, scene: str) -> tuple[Iterator[Entry], int]:
        """Return a scene's messages in order, and the number of its sweeps' images that are absent.

        Each message is recorded at its stamp. The image of a keyframe must not be absent.
        """
        listed = self._images_of_scene[scene]
        if not listed:
            raise PerceptionError(f"{scene} has no camera images")
        present = []
        for image in listed:
            file = self._root / image["filename"]
            if file.is_file():
                present.append(image)
            elif image["is_key_frame"]:
                raise PerceptionError(f"{file} is missing")

        entries = merge(
            self._tf_messages(listed),
            self._truth_messages(present),
            self._camera_messages(present),
            key=itemgetter(0),
        )
        return entries, len(listed) - len(present)

    def _tf_messages(self, images: list[Row]) -> Iterator[Entry]:
        """Yield the cameras' mountings, and then the vehicle's pose at each exposure."""
        start = _stamp(images[0])
        calibrations = [self._calibration(image) for image in images]
        calibration_of_camera = {calibration["name"]: calibration for calibration in calibrations}
        mountings = [
            sensors.transform(start, "base_link", camera, pose_of(calibration))
            for camera, calibration in calibration_of_camera.items()
        ]
        yield start, "/tf_static", sensors.tf(*mountings)

        # Images of the same stamp share one pose.
        pose_tokens = {_stamp(image): image["ego_pose_token"] for image in images}
        for stamp, token in pose_tokens.items():
            map_from_base = pose_of(self._poses[token])
            pose = sensors.transform(stamp, MAP_FRAME, "base_link", map_from_base)
            yield stamp, "/tf", sensors.tf(pose)

    def _truth_messages(self, images: list[Row]) -> Iterator[Entry]:
        """Yield each keyframe's token and boxes.

        They are stamped with the keyframe's first exposure, as that set's results are.
        """
        first_exposures: dict[str, int] = {}
        for image in images:
            if image["is_key_frame"]:
                first_exposures.setdefault(image["sample_token"], _stamp(image))

        for sample_token, stamp in first_exposures.items():
            truth = Detections.of(stamp, MAP_FRAME, CLASSES, self._annotations.boxes(sample_token))
            reference = stamped(blank(TIME_REFERENCE), stamp, "")
            reference.time_ref = reference.header.stamp
            reference.source = sample_token
            yield stamp, SAMPLE_TOPIC, reference
            yield stamp, f"{TRUTH_NAMESPACE}/detections", detection_array(truth, blank)
            yield stamp, f"{TRUTH_NAMESPACE}/objects", detected_objects(truth, blank)

    def _camera_messages(self, images: list[Row]) -> Iterator[Entry]:
        """Yield the CameraInfo and the JPEG of each image."""
        for image in images:
            stamp = _stamp(image)
            calibration = self._calibration(image)
            camera = calibration["name"]
            size = image["width"], image["height"]
            intrinsics = np.array(calibration["camera_intrinsic"], float)
            jpeg = (self._root / image["filename"]).read_bytes()

            info = sensors.camera_info(stamp, camera, size, intrinsics)
            compressed_image = sensors.compressed_image(stamp, camera, jpeg)
            yield stamp, f"/{camera}/camera_info", info
            yield stamp, f"/{camera}/image_raw/compressed", compressed_image

    def _calibration(self, image: Row) -> Row:
        return self._calibrations[image["calibrated_sensor_token"]]


def _check_scene_names(folder: Path, names: list[str], wanted: Collection[str]) -> None:
    """Require that every wanted scene is there, and that each name can be that of a bag."""
    if unknown := set(wanted) - set(names):
        raise PerceptionError(f"{folder} has no scene {', '.join(sorted(unknown))}")
    for name in names:
        if Path(name).name != name or name in ("", ".."):
            raise PerceptionError(f"{folder} has a scene named {name!r}, which is no folder name")


def _read_calibrations(folder: Path) -> dict[str, Row]:
    """Return the cameras' mountings and intrinsics by token, each with its camera's "name"."""
    cameras = read_table(folder, "sensor", keep=lambda row: row["modality"] == "camera")
    calibrations = read_table(
        folder, "calibrated_sensor", keep=lambda row: row["sensor_token"] in cameras
    )
    for calibration in calibrations.values():
        camera = cameras[calibration["sensor_token"]]
        calibration["name"] = camera["channel"].lower()
    return calibrations


def _read_images(folder: Path, calibrations: dict[str, Row], samples: dict[str, Row]) -> list[Row]:
    """Return the rows of the images that these cameras took for these samples."""

    def is_wanted(row: Row) -> bool:
        return row["calibrated_sensor_token"] in calibrations and row["sample_token"] in samples

    return list(read_table(folder, "sample_data", keep=is_wanted).values())


def _stamp(row: Row) -> int:
    return _NANOSECONDS_PER_MICROSECOND * row["timestamp"]
