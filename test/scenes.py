"""A short simulated drive, the ways in which real rigs deliver it, and the demo model's boxes."""

from copy import deepcopy
from functools import cache

import numpy as np

from bev_perception.bags.reader import Bag
from bev_perception.bags.writer import write_bag
from bev_perception.bevdet.settings import BevDetSettings
from bev_perception.results.boxes.messages import read_detected_objects
from bev_perception.sensors.image import CompressedImage
from bev_perception.sensors.stamps import SECOND, stamp_ns
from bev_perception.simulation.driving.drive import START_NS
from bev_perception.simulation.driving.settings import DriveSettings
from test.replaying import replay_boxes
from test.simulated import messages

CAMERAS = DriveSettings().camera_names
DEFAULTS = {"seed": 5, "seconds": 1, "rate": 2, "speed": 8, "turn_radius": 60}
_messages = cache(messages)


def scene(**settings):
    return deepcopy(_messages(**DEFAULTS | settings))


def sweep(message, rate=2):
    return int((stamp_ns(message) - START_NS) / SECOND * rate + 0.01)


def pixels(message, size=(640, 360)):
    return CompressedImage(bytes(message.data), size).decoded().pixels


def with_cameras(entries, image=None, info=None, name="image_raw"):
    """Passes each picture, or each CameraInfo, through a function that also gets its camera."""
    size = next((m.width, m.height) for _, topic, m in entries if topic.endswith("camera_info"))
    for time, topic, message in entries:
        space = topic.split("/")[1]
        if image and "image" in topic:
            header, message = message.header, image(pixels(message, size), CAMERAS.index(space))
            message.header = header
            topic = f"/{space}/{name}" + "/compressed" * hasattr(message, "format")
        elif info and topic.endswith("camera_info"):
            message = info(deepcopy(message), CAMERAS.index(space))
        yield time, topic, message


def replayed(folder, entries, engine="onnxruntime", **parameters):
    path = folder / f"bag{len(list(folder.iterdir()))}"
    with Bag(write_bag(path, sorted(entries, key=lambda entry: entry[0]))) as bag:
        settings = BevDetSettings(model="demo", engine=engine, **parameters)
        return [result.detections for result in replay_boxes(bag, settings)]


def true_boxes(entries):
    """By stamp."""
    topic = "/ground_truth/objects"
    return {time: list(read_detected_objects(m)) for time, name, m in entries if name == topic}


def errors(expected, actual):
    """For each confident box within 25 m: how far the nearest actual one is, and its velocity."""
    actual, rows = list(actual), []
    for box in expected:
        if box.score > 0.5 and np.hypot(*box.center[:2]) < 25:
            nearest = min(
                actual, key=lambda other: np.linalg.norm(np.subtract(other.center, box.center))
            )
            rows.append(
                [
                    np.subtract(nearest.center, box.center),
                    np.subtract(nearest.velocity, box.velocity),
                ]
            )
    assert len(rows) >= 3
    return np.array([[np.linalg.norm(error) for error in row] for row in rows]).T


def assert_near(expected, actual, metres=0.1, speed=0.1):
    """Resampling a picture moves single boxes at random, so the limits are on the mean."""
    position, velocity = errors(expected, actual)
    print(
        len(position),
        np.percentile(position, [50, 80, 100]),
        np.percentile(velocity, [50, 80, 100]),
    )
    assert position.mean() < metres
    assert velocity.mean() < speed


def assert_equal(expected, actual, tolerance=1e-3):
    assert [(each.stamp_ns, each.velocity_known) for each in actual] == [
        (each.stamp_ns, each.velocity_known) for each in expected
    ]
    assert expected[-1].velocity_known
    for wanted, found in zip(expected, actual, strict=True):
        assert len(wanted) >= 4
        for field in ("center", "yaw", "velocity"):
            np.testing.assert_allclose(found.array[field], wanted.array[field], 0, tolerance)
