"""From the network's outputs to each object's voted keypoints."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bev_perception.arrays import Array
from bev_perception.compute.program import Buffer, Program
from bev_perception.ops.points.cast_votes import cast_votes
from bev_perception.ops.points.find_instances import find_instances
from bev_perception.ops.points.mean_shift import mean_shift
from bev_perception.ops.points.regroup import regroup
from bev_perception.results.poses.objects import RigidObject

BANDWIDTH = 0.08
AGREEMENT = 0.02
"""Votes within this many metres agree."""
MOST_OBJECTS = 64
_LEAST_SPACING = 0.025


class Instance(NamedTuple):
    group: int
    label: int
    """From 1."""
    landmarks: Array
    """The keypoints, and then the centre."""
    agreement: float
    """The share of its points' votes that agree with those."""


class Voting:
    """With one object of each class, this is the original's voting."""

    def __init__(
        self,
        program: Program,
        objects: Sequence[RigidObject],
        logits: Buffer,
        offsets: Buffer,
        xyz: Buffer,
        distinct: Buffer,
        *,
        by_centres: bool,
    ) -> None:
        """`by_centres` lets points change objects, and lets only the centre's inliers vote."""
        self.min_points = program.input((1,), np.int32)
        labels, for_centre, for_keypoints = cast_votes(program, logits, offsets, xyz, distinct)
        self.groups, group_labels = self._split(program, objects, labels, for_centre, xyz)

        def climb(votes: Buffer, voters: Buffer) -> tuple[Buffer, Buffer, Buffer]:
            return mean_shift(program, votes, voters, MOST_OBJECTS, BANDWIDTH, AGREEMENT)

        if by_centres:
            radii = 0.8 * np.array([0, *(each.radius for each in objects)])
            found = climb(for_centre, self.groups)[0], group_labels, radii
            self.groups = regroup(program, labels, for_centre, self.groups, *found)
        centre, centre_support, self._inliers = climb(for_centre, self.groups)
        keypoints, support, _ = climb(for_keypoints, self._inliers if by_centres else self.groups)

        self._xyz, self._votes = xyz, (for_keypoints, for_centre)
        self.outputs = {
            "labels": group_labels,
            "keypoints": keypoints,
            "centres": centre,
            "keypoint_support": support,
            "centre_support": centre_support,
        }
        self._labels = program.output(group_labels)[0]
        self._modes = [program.output(modes)[0] for modes in (keypoints, centre)]
        self._support = [program.output(counts)[0] for counts in (support, centre_support)]

    def _split(
        self,
        program: Program,
        objects: Sequence[RigidObject],
        labels: Buffer,
        votes: Buffer,
        xyz: Buffer,
    ) -> tuple[Buffer, Buffer]:
        # Two objects of a kind are about as far apart as they are thick, or farther.
        extents = [(each.reach + AGREEMENT, 0.75 * each.size.min()) for each in objects]
        table = np.maximum([(0, 0), *extents], _LEAST_SPACING)
        fewest = self.min_points.buffer
        return find_instances(program, labels, votes, xyz, fewest, table, AGREEMENT, MOST_OBJECTS)

    def instances(self) -> Iterator[Instance]:
        """Of the last run."""
        support = np.concatenate(self._support, axis=1)
        groups = np.flatnonzero(support[:, -1, 0] >= self.min_points.host[0])
        voters, landmarks = support[groups, -1, :1], np.concatenate(self._modes, axis=1)[groups]
        agreement = (np.minimum(support[groups, :, 1], voters) / voters).mean(axis=1)
        labels = self._labels[groups].tolist()
        return map(Instance, groups.tolist(), labels, landmarks.astype(float), agreement.tolist())

    def points(self, instance: Instance) -> Array:
        """Those that agree on its centre. This and `votes` read from the GPU."""
        return Program.read(self._xyz)[0, self._members(instance)]

    def votes(self, instance: Instance) -> Array:
        """Of those points: [point, landmark, 3]."""
        members = self._members(instance)
        return np.hstack([Program.read(votes)[0, :, members] for votes in self._votes])

    def _members(self, instance: Instance) -> Array:
        return np.flatnonzero(Program.read(self._inliers) == instance.group)
