"""The frames on which `bench` times a detector, and their variations."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from bev_perception.bags.reader import Bag
from bev_perception.benchmark.stand_ins import made_frame
from bev_perception.errors import PerceptionError
from bev_perception.recordings.rig import RigRecording
from bev_perception.seam.requests import RigSize
from bev_perception.sensors.frame import Frame, View
from bev_perception.sensors.settings import RigSettings
from bev_perception.sensors.stamps import SECOND
from bev_perception.sensors.transforms import pitched_down

_DISTINCT_FRAMES = 3
_TILT = np.radians(5)


def synthetic_frames(rig: RigSize, count: int = _DISTINCT_FRAMES) -> list[Frame]:
    """Return frames of seeded noise for a rig of that size."""
    cameras, image_size = rig
    return [made_frame(index, [image_size] * cameras) for index in range(count)]


def recorded_frames(path: Path) -> list[Frame]:
    """Return the first few whole frames of a bag, with their base on the ground."""
    with Bag(path) as bag:
        whole = (frame for frame in RigRecording(bag, RigSettings()) if all(frame.views))
        frames = [frame.grounded() for frame in islice(whole, _DISTINCT_FRAMES)]
    if not frames:
        raise PerceptionError(f"{path} gave no whole set: `bev-perception replay` says why")
    return frames


def endless(frames: Sequence[Frame], interval: float) -> Iterator[Frame]:
    """Repeat frames for ever, stamped `interval` seconds apart, and each with a pose."""
    for index, frame in enumerate(cycle(frames)):
        stamp_ns = round(index * interval * SECOND)
        pose = np.eye(4) if frame.odom_from_base is None else frame.odom_from_base
        yield Frame(stamp_ns, frame.frame_id, frame.views, pose)


def tilted(frame: Frame) -> Frame:
    """Return the frame with every camera pitched down, so that each view has to be levelled."""

    def tilt(view: View) -> View:
        return replace(view, base_from_camera=pitched_down(view.base_from_camera, _TILT))

    return _with_each_view(frame, tilt)


def decoded(frame: Frame) -> Frame:
    """Return the frame with raw images."""
    return _with_each_view(frame, lambda view: replace(view, image=view.image.decoded()))


def _with_each_view(frame: Frame, change: Callable[[View], View]) -> Frame:
    return replace(frame, views=[change(view) if view else None for view in frame.views])
