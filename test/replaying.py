"""Replays and scores bags with BEVDet in this process."""

from bev_perception.bevdet.family import BevDetFamily
from bev_perception.evaluation.boxes.evaluation import Evaluation
from bev_perception.evaluation.boxes.tally import BoxTally
from bev_perception.evaluation.job import Job
from bev_perception.replay.loop import Replay

BEVDET = BevDetFamily()


def replay_boxes(bag, settings):
    """Yield the result of each frame of an open bag."""
    for result, _ in Replay(BEVDET, BEVDET.recording(bag, settings), settings):
        yield result


def evaluate_boxes(path, settings):
    return Evaluation([BoxTally.of(Job(BEVDET, settings, path).score())])
