"""Which cameras a model cannot read, and what their users can do about it."""

from bev_perception.bevdet.views.camera_field import CameraField
from bev_perception.bevdet.views.trained_rig import TrainedCamera, TrainedRig
from bev_perception.errors import SetupError
from bev_perception.sensors.frame import View

_FINE_TUNE = "fine-tune the model with `bev-perception train`"
_SET_HEIGHT = "set base_height to the base frame's height over the ground"


class UnfitError(SetupError):
    """A camera that the model cannot read.

    The message does not name the camera, which only the caller knows.
    """


def require_usable(view: View) -> None:
    """Refuse what no model can read. The view's base must be on the ground."""
    height = view.base_from_camera[2, 3]
    if height <= 0:
        raise UnfitError(
            f"the camera would be {abs(height):.2f} m under the ground: "
            f"{_SET_HEIGHT}, or publish base_footprint in TF"
        )
    if view.mask is None:
        return
    mask_size = view.mask.shape[::-1]
    if mask_size != view.image.size:
        message = "its mask is {}x{}, but its images are {}x{}: draw the mask on one of them"
        raise UnfitError(message.format(*mask_size, *view.image.size))


def describe_misfit(
    view: View, field: CameraField, rig: TrainedRig, trained: TrainedCamera
) -> str | None:
    """Say why a camera is outside the range that the rig serves as `trained`, if it is."""
    height = view.base_from_camera[2, 3]
    lowest, highest = rig.served_heights(trained)
    if not lowest <= height <= highest:
        return (
            f"the camera is {height:.2f} m above the ground, "
            f"and the model serves {lowest:.2f} to {highest:.2f} m: "
            f"if that height is wrong, {_SET_HEIGHT}, and otherwise {_FINE_TUNE}"
        )
    focal = view.intrinsics[0, 0]
    least_focal = rig.served_focal(trained)
    if focal < least_focal:
        return (
            f"the camera's focal length is {focal:.0f} pixels, "
            f"and the model needs {least_focal:.0f}: publish larger images, or {_FINE_TUNE}"
        )
    if not field.sees_horizon:
        return f"the camera does not see the horizon: aim it more level, or {_FINE_TUNE}"
    if not field.sees_ground:
        return f"the camera sees too little of the ground: aim it lower, or {_FINE_TUNE}"
    return None
