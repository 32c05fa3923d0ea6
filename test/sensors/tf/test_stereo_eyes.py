"""A second eye is placed rightly, whichever eye's frame its CameraInfo names."""

import numpy as np
import pytest

from bev_perception.sensors.assembly.rig import RigAssembler
from bev_perception.sensors.settings import RigSettings
from bev_perception.sensors.transforms import BODY_FROM_OPTICAL, level_pose
from test.drives import START, Drive, camera_info, tf, transform

PLACES = {"left": [1, 0.06, 1.5], "right": [1, -0.06, 1.5]}


@pytest.mark.parametrize(
    ("named", "in_tf"), [("left", ["left"]), ("left", PLACES), ("right", PLACES)]
)
def test_the_baseline_counts_once(named, in_tf):
    settings = RigSettings(image_topics=["/right/image_rect"])
    rig = RigAssembler(settings.camera_topics(), settings)
    for eye in in_tf:
        mounting = level_pose(0, PLACES[eye]) @ BODY_FROM_OPTICAL
        rig.add_transforms(tf(transform(0, "base_link", eye, mounting)), static=True)
    info = camera_info(START, named)
    info.p[3] = -0.12 * info.p[0]
    rig.add_info(0, info)
    rig.add_image(0, next(m for _, topic, m in Drive(cameras=1).messages() if "image" in topic))
    [frame] = rig.finish()
    np.testing.assert_allclose(frame.views[0].base_from_camera[:3, 3], PLACES["right"], atol=1e-9)
