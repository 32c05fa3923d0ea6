"""Results as a bag of the node's topics, with the TF that a viewer needs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from bev_perception.bags.replay import Result
from bev_perception.bags.writer import bag_writer
from bev_perception.bevdet.settings import NODE_NAME
from bev_perception.messages.boxes import detected_objects, detection_array
from bev_perception.messages.markers import marker_array
from bev_perception.messages.sensors import tf, transform
from bev_perception.messages.typestore import blank

_TOPICS = {"objects": detected_objects, "detections": detection_array, "markers": marker_array}


@contextmanager
def result_bag(path: Path) -> Iterator[Callable[[Result], None]]:
    """Yields a function that appends a result, recorded at its stamp."""
    with bag_writer(path) as write:

        def append(result: Result) -> None:
            frame, stamp = result.frame, result.frame.stamp_ns
            parent, pose = frame.output or (frame.odom_frame_id, frame.odom_from_base)
            if pose is not None and parent != frame.frame_id:
                write(stamp, "/tf", tf(transform(stamp, parent, frame.frame_id, pose)))
            for name, convert in _TOPICS.items():
                write(stamp, f"/{NODE_NAME}/{name}", convert(result.detections, blank))

        yield append
