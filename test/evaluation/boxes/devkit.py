"""Seeded scenes as JSON Lines, and their metrics by nuscenes-devkit.

`python -m test.evaluation.boxes.devkit FRAMES` times it beside `bev-perception eval`.
"""

import json
import sys
import tempfile
import time
from math import cos, hypot, nan, sin
from pathlib import Path

import numpy as np
from nuscenes.eval.common.config import config_factory
from nuscenes.eval.common.data_classes import EvalBoxes
from nuscenes.eval.detection.data_classes import DetectionBox
from nuscenes.eval.detection.evaluate import DetectionEval

from bev_perception.datasets.nuscenes.classes import CLASSES, attribute_of
from test.command import bev_perception

ERRORS = {"mATE": "trans", "mASE": "scale", "mAOE": "orient", "mAVE": "vel", "mAAE": "attr"}


def write_scene(folder, random, frames, true_boxes=30, boxes=60, coarse=True):
    """If coarse, scores and distances tie, and some frames are empty."""

    def box(label, centre):
        known = random.random() > 0.15
        return {
            "label": label,
            "center": [*(np.round(centre * 2) / 2 if coarse else centre.round(4)), 1.0],
            "size": random.uniform(0.5, 4, 3).round(3).tolist(),
            "yaw": round(random.uniform(-7, 7), 3),
            "velocity": random.normal(size=2).round(3).tolist() if known else None,
            "attribute": attribute_of(label, random.random() < 0.5) * (random.random() < 0.9),
        }

    paths, reach = (folder / "truth.jsonl", folder / "found.jsonl"), random.choice([8, 45])
    with paths[0].open("w") as truth_file, paths[1].open("w") as found_file:
        for frame in range(frames):
            counts = [n * (not coarse or random.random() > 0.15) for n in (true_boxes, boxes)]
            labels = random.choice(CLASSES[: 10 - 2 * coarse], true_boxes).tolist()
            centres = random.uniform(-1, 1, (true_boxes, 2)) * (reach if coarse else 40)
            found = []
            for index in random.integers(true_boxes, size=counts[1]):
                error = random.normal(0, random.choice([0.3, 1.5, 10]), 2)
                score = round(random.random() / (1 + hypot(*error) / 2), 1 if coarse else 6)
                found.append(box(labels[index], centres[index] + error) | {"score": score})
            truth = list(map(box, labels, centres))[: counts[0]]
            for file, content in ((truth_file, truth), (found_file, found)):
                line = {"stamp_ns": frame * 10**8, "frame_id": "base_link", "boxes": content}
                file.write(json.dumps(line) + "\n")
    return paths


def top_level(metrics):
    return {"mAP": metrics["mean_ap"], "NDS": metrics["nd_score"]} | {
        name: metrics["tp_errors"][f"{key}_err"] for name, key in ERRORS.items()
    }


def devkit_metrics(truth, found):
    scorer = DetectionEval.__new__(DetectionEval)  # Its constructor wants a whole data set.
    scorer.cfg, scorer.verbose = config_factory("detection_cvpr_2019"), False
    scorer.gt_boxes, scorer.pred_boxes = (_load(p, scorer.cfg.class_range) for p in (truth, found))
    metrics = scorer.evaluate()[0].serialize()
    return top_level(metrics), metrics["mean_dist_aps"]


def _load(path, ranges):
    boxes = EvalBoxes()
    with path.open() as file:
        for frame in map(json.loads, file):
            token = str(frame["stamp_ns"])
            near = (b for b in frame["boxes"] if hypot(*b["center"][:2]) < ranges[b["label"]])
            boxes.add_boxes(token, [_box(token, box) for box in near])
    return boxes


def _box(token, box):
    (length, width, height), half = box["size"], box["yaw"] / 2
    return DetectionBox(
        token,
        box["center"],
        (width, length, height),
        (cos(half), 0, 0, sin(half)),
        box["velocity"] or (nan, nan),
        detection_name=box["label"],
        detection_score=float(box.get("score", -1)),
        attribute_name=box["attribute"],
    )


def race(frames):
    for count in (frames // 10, frames):
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            truth, found = write_scene(folder, np.random.default_rng(0), count, 35, 300, False)
            start = time.perf_counter()
            bev_perception("eval", "--truth", truth, "--detections", found, "--out", folder)
            middle = time.perf_counter()
            theirs, _ = devkit_metrics(truth, found)
            seconds = middle - start, time.perf_counter() - middle
            ours = json.loads((folder / "metrics.json").read_text())
            gap = max(abs(ours[name] - value) for name, value in theirs.items())
            print(
                f"{count} frames: {seconds[0]:.1f} s, devkit {seconds[1]:.1f} s, gap {gap:.0e}",
                flush=True,
            )


if __name__ == "__main__":
    race(int(sys.argv[1]))
