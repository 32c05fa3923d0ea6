"""The baseline of Faster R-CNN, which is torchvision's own model."""

from collections.abc import Sequence

import torch

from bev_perception.arrays import Array
from bev_perception.benchmark.compiling import compiled
from bev_perception.instances.pytorch.faster_rcnn import FasterRcnn
from bev_perception.ops.regions.propose import MOST_PROPOSALS
from bev_perception.results.instances.instances import Instances


class TorchvisionBaseline:
    """torchvision's Faster R-CNN with a network's weights. With `half`, it runs in FP16."""

    name = "torchvision"

    def __init__(
        self, network: FasterRcnn, device: str, half: bool, proposals: int = MOST_PROPOSALS
    ) -> None:
        from torchvision import models, ops

        config = network.config
        self._device = device
        self._half = half
        self._classes = config.classes

        block = models.resnet.BasicBlock if config.basic_blocks else models.resnet.Bottleneck
        body = models.ResNet(
            block,
            config.backbone_blocks,
            norm_layer=lambda channels: ops.FrozenBatchNorm2d(channels, config.norm_epsilon),
        )
        trainable_layers = 0
        backbone = models.detection.backbone_utils._resnet_fpn_extractor(body, trainable_layers)
        longer_limit, shorter_limit = config.side_limits
        self.model = models.detection.FasterRCNN(
            backbone,
            len(config.classes) + 1,
            shorter_limit,
            longer_limit,
            rpn_post_nms_top_n_test=proposals,
        )
        self.model.load_state_dict(network.state_dict())
        self.model.eval().to(device, memory_format=torch.channels_last)

    def compile(self) -> None:
        """Compile the layers whose shapes are fixed."""
        self.model.backbone.forward = compiled(self.model.backbone.forward, self._device)
        self.model.rpn.head.forward = compiled(self.model.rpn.head.forward, self._device)

    @torch.no_grad()
    def __call__(self, images: Sequence[Array], threshold: float) -> list[Instances]:
        """Return the instances in each RGB image."""
        torch.compiler.cudagraph_mark_step_begin()
        self.model.roi_heads.score_thresh = threshold
        inputs = [torch.from_numpy(rgb).to(self._device).permute(2, 0, 1) / 255 for rgb in images]
        with torch.autocast(self._device, torch.float16, self._half):
            results = self.model(inputs)
        instances = []
        for result in results:
            labels = result["labels"] - 1  # torchvision's class 0 is the background.
            rows = torch.column_stack([result["boxes"], result["scores"], labels])
            instances.append(Instances(self._classes, rows.cpu().numpy()))
        return instances
