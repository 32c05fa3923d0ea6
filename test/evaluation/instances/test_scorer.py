"""The metrics of 2D boxes, with pycocotools as the oracle."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bev_perception.evaluation.instances.scorer import InstanceScorer
from bev_perception.results.instances.instances import Instance, Instances
from bev_perception.seam.scorer import Scorecard

CLASSES = "cup", "dog", "kite"


def random_image(random):
    """Return found and true boxes on a coarse grid, so that overlaps and scores tie."""
    corners = random.integers(0, 6, (random.integers(1, 7), 2)) * 4
    true = np.hstack([corners, corners + random.integers(3, 7, corners.shape) * 4]).astype(float)
    labels = random.integers(0, len(CLASSES), len(true))
    copied = random.integers(0, len(true), random.integers(1, 12))
    boxes = true[copied] + random.integers(-1, 2, (len(copied), 4)) * 2
    scores = np.sort(random.integers(1, 9, len(copied)))[::-1] / 8
    found_labels = np.where(random.random(len(copied)) < 0.8, labels[copied], 0)
    found = Instances(CLASSES, np.column_stack([boxes, scores, found_labels]))
    truth = [Instance(0, CLASSES[n], 1, box.tolist(), None) for n, box in zip(labels, true)]  # noqa: B905
    return found, truth


def coco_figures(images):
    coco = pytest.importorskip("pycocotools.coco").COCO()

    def entries(side):
        for image, pair in enumerate(images):
            for instance in pair[side]:
                left, top, right, bottom = instance.box
                yield {
                    "image_id": image,
                    "category_id": CLASSES.index(instance.label),
                    "bbox": [left, top, right - left, bottom - top],
                    "area": (right - left) * (bottom - top),
                    "score": instance.score,
                    "iscrowd": 0,
                }

    coco.dataset = {
        "info": {},
        "images": [{"id": image} for image in range(len(images))],
        "categories": [{"id": label} for label in range(len(CLASSES))],
        "annotations": [entry | {"id": number} for number, entry in enumerate(entries(1), 1)],
    }
    coco.createIndex()
    cocoeval = pytest.importorskip("pycocotools.cocoeval")
    evaluation = cocoeval.COCOeval(coco, coco.loadRes(list(entries(0))), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return evaluation.stats[:3].tolist()


@given(st.integers(0, 2**32).map(np.random.default_rng))
def test_the_metrics_are_those_of_coco_however_the_images_are_split_into_bags(random):
    images = [random_image(random) for _ in range(random.integers(2, 9))]
    scorer = InstanceScorer(CLASSES)
    cards = []
    for part in images[:1], images[1:]:
        results = [(SimpleNamespace(instances=found), truth) for found, truth in part]
        tally = scorer.tally(SimpleNamespace(images=len(part)), results)
        cards.append(Scorecard(tally, "bag", [], 0, 1, {}))
    metrics = scorer.report(cards, None).metrics
    ours = [metrics[name] for name in ("mAP", "mAP50", "mAP75")]
    assert ours == pytest.approx(coco_figures(images), abs=1e-9)
