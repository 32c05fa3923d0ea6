"""Faster R-CNN after preprocessing: proposals, predictions for all images' regions, and NMS."""

from math import ceil

import numpy as np

from bev_perception.batching import expand, in_batches
from bev_perception.compute.program import Buffer, Program
from bev_perception.engines.engine import Engine, add_stage
from bev_perception.engines.model_folder import ModelFolder
from bev_perception.instances.config import MOST_INSTANCES, STRIDES, InstanceConfig
from bev_perception.instances.settings import Options
from bev_perception.ops.images.crop import Crop
from bev_perception.ops.regions.box_nms import Limits, box_nms
from bev_perception.ops.regions.class_boxes import class_boxes
from bev_perception.ops.regions.propose import propose
from bev_perception.ops.regions.roi_align import roi_align
from bev_perception.results.instances.instances import Instances

_REGIONS_IN_BATCH = 1000
"""The most regions that one run of the regions stage takes."""
_ANCHOR_STRIDES = *STRIDES, 64
"""Anchors lie on each level of the pyramid, and on one more that halves the last."""
_ANCHOR_CHANNELS = 16
"""A logit and four deltas for each of a cell's three anchors, and one spare channel."""
_LEAST_SIDE = 0.01
"""A box with a shorter side than this, in pixels, is dropped."""
_MOST_IOU = 0.5
"""A box is suppressed if it overlaps a better one of its class by more than this."""


class FasterRcnnPrograms:
    """Faster R-CNN for one size of image and of batch, as three programs.

    The first proposes regions in all images. The second predicts classes and box deltas for a batch
    of those regions, and runs as often as their number needs. The third picks the best boxes.
    """

    def __init__(
        self,
        program: Program,
        engine: Engine,
        model: ModelFolder,
        config: InstanceConfig,
        options: Options,
        crop: Crop,
        images: Buffer,
    ) -> None:
        """Continue `program`, which makes the `images`, as the first of the three."""
        batch = images.shape[0]
        proposals = options.proposals
        self._classes = config.classes
        self._box_scale = np.tile(crop.scale, 2)

        self._proposing = program
        shapes = _feature_shapes(config, images)
        maps = add_stage(program, engine, model.stage("features"), shapes, images=images)
        levels = maps[: len(STRIDES)]
        anchor_maps = maps[len(STRIDES) :]
        regions = propose(program, anchor_maps, crop.resized_size, crop.size, proposals)
        self._regions = program.output(regions)

        predicting = program.branch(program.gpu)
        region_batch = min(batch * proposals, _REGIONS_IN_BATCH)
        self._chosen = predicting.input((region_batch,), np.int32)
        pooled = roi_align(predicting, levels, regions, self._chosen.buffer)
        [predictions] = add_stage(predicting, engine, model.stage("regions"), pooled=pooled)
        self._predicting = predicting
        self._batch_predictions = predictions

        picking = program.branch(program.gpu)
        most_runs = ceil(batch * proposals / region_batch)
        shape = most_runs * region_batch, *predictions.shape[1:]
        self._predictions = picking.zeros(shape, picking.feature_dtype)
        self._rows = picking.input((batch, proposals), np.int32)
        self._threshold = picking.input((1,), np.float32)
        classes = len(config.classes)
        boxes, scores = class_boxes(
            picking, self._predictions, self._rows.buffer, regions, classes, crop.resized_size
        )
        # Each class has a list of its own, so that only boxes of one class suppress each other.
        lists = [proposals] * classes
        limits = Limits(proposals, _LEAST_SIDE, _MOST_IOU, MOST_INSTANCES)
        best = box_nms(picking, boxes, scores, self._threshold.buffer, lists, limits)
        self._best = picking.output(best)
        self._picking = picking

        program.prepare()
        predicting.prepare()
        picking.prepare()
        self.programs = [program, *[predicting] * most_runs, picking]
        """The programs in the order in which they run when every image has all its proposals."""
        self.tensors = {"images": images, "regions": regions}
        """The last batch's intermediate results, for `Program.read`."""
        self.tensors |= {f"level{index}": level for index, level in enumerate(levels)}

    def run(self, count: int, score_threshold: float) -> list[Instances]:
        """Return the instances in each of the batch's first `count` images."""
        self._proposing.run()
        rows_by_image = self._predict(self._proposed_regions(count))

        self._rows.host[:] = -1
        for image, rows in enumerate(rows_by_image):
            self._rows.host[image, : len(rows)] = rows
        self._threshold.host[:] = score_threshold
        self._picking.run()
        return [self._instances(image) for image in range(count)]

    def _proposed_regions(self, count: int) -> list[range]:
        """Return the flat indices of the regions in each of the first `count` images."""
        proposals = self._regions.shape[1]
        # A region starts with the index of its image, which is -1 in the spare rows at the end.
        region_counts = (self._regions[:count, :, 0] >= 0).sum(axis=1)
        return [
            range(image * proposals, image * proposals + region_count)
            for image, region_count in enumerate(region_counts.tolist())
        ]

    def _predict(self, regions_by_image: list[range]) -> list[list[int]]:
        """Run the second program on all regions, in batches that span images.

        The predictions stay on the GPU. Return the rows that each image's have there.
        """
        next_row = 0

        def predict_batch(chosen: list[int]) -> range:
            nonlocal next_row
            self._chosen.host[:] = chosen
            self._predicting.run()
            Program.copy(self._batch_predictions, self._predictions, next_row)
            batch_rows = range(next_row, next_row + len(chosen))
            next_row = batch_rows.stop
            return batch_rows

        regions = expand(regions_by_image)
        rows = in_batches(predict_batch, regions.items, len(self._chosen.host))
        return regions.collapse(rows)

    def _instances(self, image: int) -> Instances:
        """Copy one image's results out of the last run's, with boxes in its own pixels."""
        best = self._best[image]
        present = best[:, 0] >= 0
        array = best[present, 1:]
        array[:, :4] /= self._box_scale
        return Instances(self._classes, array)


def _feature_shapes(config: InstanceConfig, images: Buffer) -> list[tuple[int, int, int]]:
    """Return the shapes of the features stage's outputs: the levels, and then the anchors' maps."""
    _, height, width, _ = images.shape

    def shape(stride: int, channels: int) -> tuple[int, int, int]:
        return ceil(height / stride), ceil(width / stride), channels

    levels = [shape(stride, config.pyramid_channels) for stride in STRIDES]
    anchor_maps = [shape(stride, _ANCHOR_CHANNELS) for stride in _ANCHOR_STRIDES]
    return levels + anchor_maps
