"""Which cameras a model cannot read, and what their users can do about it."""

from bev_perception.bevdet.views.view_plan import ViewPlan
from bev_perception.errors import SetupError
from bev_perception.sensors.frame import View

_TRAIN = "fine-tune the model with `bev-perception train`"
_GROUND = "set base_height to the base frame's height over the ground"


class UnfitError(SetupError):
    """The message does not name the camera, which only the caller knows."""


def require_usable(view: View) -> None:
    """Refuse what no model can read. The view's base must be on the ground."""
    if (height := view.base_from_camera[2, 3]) <= 0:
        raise UnfitError(
            f"the camera would be {abs(height):.2f} m under the ground: "
            f"{_GROUND}, or publish base_footprint in TF"
        )
    if view.mask is not None and view.mask.shape[::-1] != view.image.size:
        raise UnfitError(
            "its mask is {}x{}, but its images are {}x{}: draw the mask on one of them".format(
                *view.mask.shape[::-1], *view.image.size
            )
        )


def misfit(view: View, plan: ViewPlan) -> str | None:
    """Say why the camera is outside the range that the model serves, if it is."""
    height, (lowest, highest) = view.base_from_camera[2, 3], plan.rig.served_heights(plan.trained)
    if not lowest <= height <= highest:
        return (
            f"the camera is {height:.2f} m above the ground, and the model serves {lowest:.2f} to "
            f"{highest:.2f} m: if that height is wrong, {_GROUND}, and otherwise {_TRAIN}"
        )
    if (focal := view.intrinsics[0, 0]) < (least := plan.rig.served_focal(plan.trained)):
        return (
            f"the camera's focal length is {focal:.0f} pixels, and the model needs {least:.0f}: "
            f"publish larger images, or {_TRAIN}"
        )
    if not plan.field.sees_horizon:
        return f"the camera does not see the horizon: aim it more level, or {_TRAIN}"
    if not plan.field.sees_ground:
        return f"the camera sees too little of the ground: aim it lower, or {_TRAIN}"
    return None
