"""A bag's RGB-D frames, and their true poses."""

import logging
from collections.abc import Iterator, Mapping
from itertools import repeat

from bev_perception.bags.reader import Bag
from bev_perception.bags.source import CAMERA_INFO, CLOUD, IMAGES
from bev_perception.errors import PerceptionError
from bev_perception.messages.kinds import DETECTION_ARRAY
from bev_perception.recordings.cameras import info_topic, recorded
from bev_perception.recordings.feeding import read_frames
from bev_perception.recordings.pairing import with_nearest
from bev_perception.results.poses.messages import read_pose_array
from bev_perception.results.poses.objects import RigidObject
from bev_perception.results.poses.poses import Pose
from bev_perception.sensors.assembly.rgbd import RgbdAssembler
from bev_perception.sensors.decoding.encodings import is_colour, is_depth
from bev_perception.sensors.rgbd import RgbdFrame
from bev_perception.sensors.rgbd_settings import RgbdSettings
from bev_perception.sensors.stamps import stamp_ns
from bev_perception.sensors.tf.transform_tree import TransformError, TransformTree
from bev_perception.sensors.topics import CameraTopics, Content

logger = logging.getLogger(__name__)


class RgbdBag:
    """A `Recording`."""

    def __init__(self, bag: Bag, settings: RgbdSettings, truth_namespace: str) -> None:
        self._bag, self._truth_topic = bag, f"/{truth_namespace.strip('/')}/detections"
        topics = [_recorded(bag, each) for each in settings.camera_topics()] or _found(bag)
        logger.info("Input: %s", ", ".join(each.image for each in topics))
        self._streams = RgbdAssembler(topics, settings.max_skew)
        self.name, self.ledger, self.rate = (
            str(bag),
            self._streams.ledger,
            bag.rate(topics[0].image),
        )
        self.expected = min(bag.count(each.image) for each in topics)

    def frames(
        self, objects: Mapping[int, RigidObject] | None
    ) -> Iterator[tuple[RgbdFrame, list[Pose] | None]]:
        if objects is None:
            yield from zip(read_frames(self._bag, self._streams), repeat(None))
            return
        truth, tree = self._truth(objects), TransformTree()
        self._streams.tree = tree
        for frame, stamp in with_nearest(read_frames(self._bag, self._streams), truth):
            if stamp is None:
                yield frame, None
                continue
            source, poses = truth[stamp]
            try:
                frame_from_source = tree.lookup(
                    frame.frame_id, source or frame.frame_id, frame.stamp_ns
                )
            except TransformError as error:
                self.ledger.note("Ground truth unused", error)
                yield frame, None
            else:
                yield frame, [pose.seen_from(frame_from_source) for pose in poses]

    def _truth(self, objects: Mapping[int, RigidObject]) -> dict[int, tuple[str, list[Pose]]]:
        bag, topic = self._bag, self._truth_topic
        if topic not in bag.topics_of_type(DETECTION_ARRAY):
            raise PerceptionError(f"{bag} has no ground truth: record {topic} (Detection3DArray)")
        names = {str(id): each for id, each in objects.items()}
        names |= {each.name: each for each in objects.values()}
        return {
            stamp_ns(each): (each.header.frame_id.lstrip("/"), list(read_pose_array(each, names)))
            for _, each in bag.messages([topic])
        }


def _recorded(bag: Bag, named: CameraTopics) -> CameraTopics:
    available = bag.topics_of_type(*([CLOUD] if named.content == Content.CLOUD else IMAGES))
    image = recorded(bag, available, named.image, named.image + named.content.value)
    info = named.info and recorded(bag, bag.topics_of_type(CAMERA_INFO), named.info)
    return CameraTopics(image, info, named.content)


def _found(bag: Bag) -> list[CameraTopics]:
    """Colour and depth in one frame, or else a cloud. Several cameras need naming."""
    first = {t: next(bag.messages([t]))[1] for t in bag.topics_of_type(*IMAGES, CLOUD)}
    frame_of = {topic: message.header.frame_id.lstrip("/") for topic, message in first.items()}
    images, infos = bag.topics_of_type(*IMAGES), bag.topics_of_type(CAMERA_INFO)
    choices = [
        [CameraTopics(colour, info), CameraTopics(depth, "", Content.DEPTH)]
        for colour in images
        for depth in images
        if is_depth(first[depth])
        and is_colour(first[colour])
        and frame_of[colour] == frame_of[depth]
        if (info := info_topic(bag, colour, first[colour].header.frame_id, infos))
    ]
    if not choices:
        clouds = bag.topics_of_type(CLOUD)
        coloured = [
            t
            for t in clouds
            if any(f.name.startswith(("rgb", "red")) or f.name == "r" for f in first[t].fields)
        ]
        choices = [[CameraTopics(topic, "", Content.CLOUD)] for topic in coloured or clouds]
    if len(cameras := {frame_of[choice[0].image] for choice in choices}) != 1:
        raise PerceptionError(
            f"{bag} has {len(cameras)} cameras with a cloud, or with colour, CameraInfo and "
            f"aligned depth: name one's topics in --params. Its topics are: {', '.join(bag.topics)}"
        )
    return min(
        choices,
        key=lambda c: (
            not c[0].rectified,
            len(c[0].image),
            "align" not in c[-1].image,
            len(c[-1].image),
        ),
    )
