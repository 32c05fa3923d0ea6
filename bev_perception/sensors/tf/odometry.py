"""The vehicle's poses, and since when they have been continuous. Times are in nanoseconds."""

from collections.abc import Sequence
from math import dist

from bev_perception.arrays import Transform
from bev_perception.sensors.stamps import SECOND
from bev_perception.sensors.tf.quaternion_pose import angle_between
from bev_perception.sensors.tf.transform_tree import TransformError, TransformTree

_SHORT_STEP = SECOND // 20
"""The time between the poses that are compared to find a jump."""
_LONG_STEP = SECOND // 4
"""A second such time, which finds a jump that interpolation between sparse poses has spread out."""
_LOOK_BACK = SECOND
"""How much of the past is checked at the start, after a pause, or after time has stepped back."""
_JUMP_METRES = 0.3
"""The distance from the expected position that is a jump, before any allowance for motion."""
_JUMP_RADIANS = 0.1
"""The angle from the expected attitude that is a jump, before any allowance for motion."""
_STAMP_JITTER_SECONDS = 0.03
"""The error that a pose's stamp may have. At speed, a pose that far off is no jump."""
_MOST_ACCELERATION = 10
"""The largest acceleration of a vehicle, in m/s² and in rad/s²."""


class Odometry:
    """Looks up the vehicle's poses in TF, and watches them for jumps and gaps."""

    def __init__(self, tree: TransformTree) -> None:
        self._tree = tree
        self._checked_until = 0
        self.since_ns = 0
        """The time since which the poses are known to have had no jump and no gap."""
        self.jumped = False
        """Whether the last set's poses follow a jump."""

    def poses(self, odom: str, base: str, stamps: Sequence[int]) -> list[Transform]:
        """Return odom_from_base at each of a set's exposures, and update `since_ns` and `jumped`.

        It raises `TransformError` if a pose is unknown, or if it jumps between the exposures.
        """
        # The newest comes first, since it is the likeliest to be still missing.
        newest_first = sorted(set(stamps), reverse=True)
        pose_at = {stamp: self._tree.lookup(odom, base, stamp) for stamp in newest_first}
        first = min(stamps)
        last = max(stamps)
        self._check_until(odom, base, last, pose_at[last])

        spread = last - first
        if self.since_ns > first and spread > 0:
            before = self._pose_if_known(odom, base, first - spread)
            if before is not None and _jumps(before, pose_at[first], pose_at[last], spread):
                raise TransformError(f"the pose of {base!r} in {odom!r} jumped between exposures")
        return [pose_at[stamp] for stamp in stamps]

    def _check_until(self, odom: str, base: str, now: int, pose: Transform) -> None:
        """Search the time since the last set for jumps and gaps. `pose` is the one at `now`."""
        if not 0 <= now - self._checked_until < _LOOK_BACK:
            self._checked_until = now - _LOOK_BACK
            self.since_ns = self._checked_until
        self.jumped = False
        self._find_break(odom, base, now, pose, _SHORT_STEP, oldest=now - 2 * _LOOK_BACK)
        self._find_break(odom, base, now, pose, _LONG_STEP, oldest=self.since_ns)
        self._checked_until = now

    def _find_break(
        self, odom: str, base: str, now: int, pose: Transform, step: int, oldest: int
    ) -> None:
        """Step back from `now`, and move `since_ns` up to the first jump or gap on the way.

        The search covers the time since the last set, but does not go past `oldest`.
        """
        # A jump shows in three successive poses, so the search overlaps the last one.
        stop = max(self._checked_until - 2 * step, oldest - 1)
        middle = pose
        later: Transform | None = None
        for stamp in range(now - step, stop, -step):
            earlier = self._pose_if_known(odom, base, stamp)
            if earlier is None:
                self.since_ns = max(self.since_ns, stamp)
                return
            if later is not None and _jumps(earlier, middle, later, step):
                self.since_ns = max(self.since_ns, stamp + 2 * step)
                self.jumped = True
                return
            later = middle
            middle = earlier

    def _pose_if_known(self, odom: str, base: str, stamp: int) -> Transform | None:
        try:
            return self._tree.lookup(odom, base, stamp)
        except TransformError:
            return None


def _jumps(first: Transform, second: Transform, third: Transform, step_ns: int) -> bool:
    """Tell whether two successive steps differ by more than a vehicle can make them."""
    seconds = step_ns / SECOND
    acceleration_slack = _MOST_ACCELERATION * seconds**2

    start, middle, end = (pose[:3, 3].tolist() for pose in (first, second, third))
    expected_end = [2 * near - far for far, near in zip(start, middle, strict=True)]
    speed = min(dist(start, middle), dist(middle, end)) / seconds
    allowed_metres = _JUMP_METRES + _STAMP_JITTER_SECONDS * speed + acceleration_slack

    first_turn = first[:3, :3].T @ second[:3, :3]
    second_turn = second[:3, :3].T @ third[:3, :3]
    swerve = angle_between(first_turn, second_turn)
    allowed_radians = _JUMP_RADIANS + acceleration_slack
    return dist(end, expected_end) > allowed_metres or swerve > allowed_radians
