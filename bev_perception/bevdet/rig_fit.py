"""How a rig compares with the one that a model was trained on."""

from collections.abc import Iterator, Sequence

from bev_perception.bevdet.config import BevDetConfig
from bev_perception.bevdet.framing import full_width
from bev_perception.bevdet.trained_rig import TrainedCamera
from bev_perception.sensors.frame import Frame

_REMEDY = "fine-tune the model with `bev-perception train`"


def base_height(frame: Frame, config: BevDetConfig) -> float:
    """Where TF does not show the ground, the network takes it to be where it was in training."""
    if frame.base_height is not None or not (config.rig and config.rig.cameras):
        return frame.base_height or 0.0
    heights = [float(view.base_from_camera[2, 3]) for view in frame.present.values()]
    return config.rig.height_shortfall(heights)


def rig_warnings(frame: Frame, config: BevDetConfig, names: Sequence[str]) -> Iterator[str]:
    if not (config.rig and config.rig.cameras):
        return
    height = base_height(frame, config)
    if height and frame.base_height is None:
        yield (
            f"Taking {frame.frame_id!r} to be {height:.2f} m above the ground, which puts the "
            "cameras at the height of the model's training rig. Set base_height to confirm it. "
            f"If it is wrong, so are all distances: {_REMEDY}"
        )
    for camera, view in frame.grounded(height).present.items():
        if found := config.rig.differences(TrainedCamera.of(view, full_width(view, config))):
            differences = " and ".join(found)
            yield f"{names[camera]} is far from the training rig. It {differences}: {_REMEDY}"
