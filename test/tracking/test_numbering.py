from bev_perception.results.poses.poses import Pose, Poses
from bev_perception.sensors.transforms import level_pose
from bev_perception.tracking.numbering import Numbering
from test.small_models import OBJECTS


def test_numbers_stay_with_objects_as_their_order_changes_and_they_come_and_go():
    numbering = Numbering()

    def numbers(seconds, *places):
        poses = [Pose(OBJECTS[0], 1, level_pose(0, (x, 0, 1))) for x in places]
        poses.append(Pose(OBJECTS[1], 1, level_pose(0, (seconds, 0, 1))))
        *alike, other = numbering(Poses(int(seconds * 1e9), "camera", poses)).poses
        assert other.id == "box_2_0"
        return [pose.number for pose in alike]

    assert numbers(0, 0, 0.3) == [0, 1]
    assert numbers(0.1, 0.31, 0.6, 0.01) == [1, 2, 0]
    assert numbers(0.2, 0.61) == [2]
    assert numbers(0.3, 0.32, 0.02) == [1, 0]
    assert numbers(5, 0.6) == [0]
