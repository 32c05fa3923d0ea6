"""Faster R-CNN after preprocessing: proposals, a second stage over all images' regions, and NMS."""

from math import ceil

import numpy as np

from bev_perception.batching import expand, in_batches
from bev_perception.compute.program import Buffer, Program
from bev_perception.engines.engine import Engine, add_stage
from bev_perception.engines.model_folder import ModelFolder
from bev_perception.instances.config import MOST_INSTANCES, InstanceConfig
from bev_perception.instances.settings import Options
from bev_perception.ops.images.crop import Crop
from bev_perception.ops.regions.box_nms import Limits, box_nms
from bev_perception.ops.regions.class_boxes import class_boxes
from bev_perception.ops.regions.propose import propose
from bev_perception.ops.regions.roi_align import roi_align
from bev_perception.results.instances.instances import Instances

_REGIONS_IN_BATCH = 1000


class FasterRcnn:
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
        (batch, height, width, _), wanted, classes = (
            images.shape,
            options.proposals,
            len(config.classes),
        )
        self._classes, self._scale = config.classes, np.tile(crop.scale, 2)

        self._first = program
        sizes = [(ceil(height / n), ceil(width / n)) for n in (4, 8, 16, 32, 64)]
        shapes = [*((*s, config.pyramid_channels) for s in sizes[:4]), *((*s, 16) for s in sizes)]
        maps = add_stage(program, engine, model.stage("features"), shapes, images=images)
        regions = propose(program, maps[4:], crop.resized_size, crop.size, wanted)
        self._regions = program.output(regions)

        self._second = second = program.branch(program.gpu)
        self._chosen = second.input((size := min(batch * wanted, _REGIONS_IN_BATCH),), np.int32)
        pooled = roi_align(second, maps[:4], regions, self._chosen.buffer)
        [self._predicted] = add_stage(second, engine, model.stage("regions"), pooled=pooled)

        self._last = last = program.branch(program.gpu)
        rows = size * ceil(batch * wanted / size)
        self._predictions = last.zeros((rows, *self._predicted.shape[1:]), last.feature_dtype)
        self._rows, self._floor = last.input((batch, wanted), np.int32), last.input((1,), "f4")
        boxes, scores = class_boxes(
            last, self._predictions, self._rows.buffer, regions, classes, crop.resized_size
        )
        limits = Limits(wanted, 0.01, 0.5, MOST_INSTANCES)
        self._found = last.output(
            box_nms(last, boxes, scores, self._floor.buffer, [wanted] * classes, limits)
        )

        for each in (program, second, last):
            each.prepare()
        self.programs = [program, *[second] * (rows // size), last]
        """As they run when every image has all its proposals."""
        self.tensors = {"images": images, "regions": regions}
        self.tensors |= {f"level{index}": level for index, level in enumerate(maps[:4])}

    def run(self, count: int, score_threshold: float) -> list[Instances]:
        """Of the first images of the batch."""
        self._first.run()
        wanted, found = self._regions.shape[1], (self._regions[:count, :, 0] >= 0).sum(axis=1)
        regions = expand(range(i * wanted, i * wanted + n) for i, n in enumerate(found.tolist()))
        filled = 0

        def predict(chosen: list[int]) -> range:
            """The predictions stay on the GPU, so their rows there are the results."""
            nonlocal filled
            self._chosen.host[:] = chosen
            self._second.run()
            Program.copy(self._predicted, self._predictions, filled)
            return range(filled, filled := filled + len(chosen))

        rows = in_batches(predict, regions.items, len(self._chosen.host))
        self._rows.host[:], self._floor.host[:] = -1, score_threshold
        for image, own in enumerate(regions.collapse(rows)):
            self._rows.host[image, : len(own)] = own
        self._last.run()

        arrays = [each[each[:, 0] >= 0, 1:] for each in self._found[:count]]
        for array in arrays:
            array[:, :4] /= self._scale
        return [Instances(self._classes, array) for array in arrays]
