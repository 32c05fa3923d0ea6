"""Replays a bag against its ground truth."""

import logging
from collections.abc import Iterator
from pathlib import Path

from tqdm import tqdm

from bev_perception.bags.reader import Bag
from bev_perception.bags.replay import Replay, Result
from bev_perception.bags.truth import Truth
from bev_perception.bevdet.settings import TRUTH_NAMESPACE, BevDetSettings
from bev_perception.evaluation.scorecard import SCORE_FLOOR, Scorecard

logger = logging.getLogger(__name__)


def scored_replay(
    path: Path, settings: BevDetSettings, scorecard: Scorecard, namespace: str = TRUTH_NAMESPACE
) -> Iterator[Result]:
    """Each result, once it is on the scorecard."""
    with Bag(path) as bag:
        truth = Truth(bag, scorecard.classes, namespace)
        if truth.other_classes:
            logger.warning("Left out, as the model lacks them: %s", ", ".join(truth.other_classes))
        replay = Replay(bag, settings.model_copy(update={"score_threshold": SCORE_FLOOR}), truth)
        for result in tqdm(replay, desc="Detecting", unit="frame"):
            scorecard.add(result.truth, result.in_base)
            yield result
        scorecard.unpaired_truth += truth.unpaired
