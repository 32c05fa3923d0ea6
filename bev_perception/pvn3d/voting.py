"""Turns the network's outputs into each object's voted landmarks: its keypoints and its centre."""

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
"""The bandwidth of mean shift, in metres."""
AGREEMENT = 0.02
"""Votes within this many metres agree."""
REGROUPING_SHARE = 0.8
"""A point moves to an object if it votes within this share of that one's radius from its centre."""
MOST_OBJECTS = 64
"""The most objects that one frame can have."""
_LEAST_SPACING = 0.025
"""The least distance between the centres of any two objects, in metres."""
_SPACING_SHARE = 0.75
"""The least distance between two objects of one class, as a share of their thickness."""


class Instance(NamedTuple):
    """One object that a group of points has voted for."""

    group: int
    """The index of that group."""
    label: int
    """The object's class, counted from 1."""
    landmarks: Array
    """The keypoints, and then the centre."""
    agreement: float
    """The share of the group's votes that agree with the landmarks."""


class Voting:
    """The steps that group the points into objects, and find the modes of each group's votes.

    With one object of each class, this is the original's voting.
    """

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
        """Add the steps to the program.

        With `by_centres`, points move to the object whose centre they vote for, and only the
        inliers of a centre vote for its keypoints.
        """
        self.min_points = program.input((1,), np.int32)
        """The number of points that must agree on an object's centre."""
        labels, centre_votes, keypoint_votes = cast_votes(program, logits, offsets, xyz, distinct)
        groups, group_labels = self._group_points(program, objects, labels, centre_votes, xyz)

        if by_centres:
            radii = np.array([0, *(rigid_object.radius for rigid_object in objects)])
            reaches = REGROUPING_SHARE * radii
            first_centres, _, _ = _find_modes(program, centre_votes, groups)
            groups = regroup(
                program, labels, centre_votes, groups, first_centres, group_labels, reaches
            )
        centres, centre_support, inliers = _find_modes(program, centre_votes, groups)
        voters = inliers if by_centres else groups
        keypoints, keypoint_support, _ = _find_modes(program, keypoint_votes, voters)

        self.groups = groups
        """Each point's group, or -1."""
        self.outputs = {
            "labels": group_labels,
            "keypoints": keypoints,
            "centres": centres,
            "keypoint_support": keypoint_support,
            "centre_support": centre_support,
        }
        """The results for each group, by their names in the single graph."""
        self._xyz = xyz
        self._inliers = inliers
        self._votes = keypoint_votes, centre_votes

        # Every run downloads these. The batch has one frame.
        self._labels = program.output(group_labels)[0]
        self._keypoints = program.output(keypoints)[0]
        self._centres = program.output(centres)[0]
        self._keypoint_support = program.output(keypoint_support)[0]
        self._centre_support = program.output(centre_support)[0]

    def _group_points(
        self,
        program: Program,
        objects: Sequence[RigidObject],
        labels: Buffer,
        centre_votes: Buffer,
        xyz: Buffer,
    ) -> tuple[Buffer, Buffer]:
        """Split the points into objects. Return each point's group, and each group's label."""
        extents: list[tuple[float, float]] = [(0, 0)]  # Label 0 is the background.
        for rigid_object in objects:
            reach = rigid_object.reach + AGREEMENT
            # Two objects of a class are about as far apart as they are thick, or farther.
            spacing = _SPACING_SHARE * rigid_object.size.min()
            extents.append((reach, spacing))
        table = np.maximum(extents, _LEAST_SPACING)
        fewest = self.min_points.buffer
        return find_instances(
            program, labels, centre_votes, xyz, fewest, table, AGREEMENT, MOST_OBJECTS
        )

    def instances(self) -> Iterator[Instance]:
        """Return the objects of the last run whose centres have at least `min_points` inliers."""
        # The support is [group, landmark, 2]: the inliers, and the votes that agree with the mode.
        support = np.concatenate([self._keypoint_support, self._centre_support], axis=1)
        centre_inliers = support[:, -1, 0]
        groups = np.flatnonzero(centre_inliers >= self.min_points.host[0])

        voters = centre_inliers[groups, None]
        agreeing = np.minimum(support[groups, :, 1], voters)
        agreement = (agreeing / voters).mean(axis=1)
        landmarks = np.concatenate([self._keypoints, self._centres], axis=1)[groups]
        labels = self._labels[groups].tolist()
        return map(Instance, groups.tolist(), labels, landmarks.astype(float), agreement.tolist())

    def points(self, instance: Instance) -> Array:
        """Read the points that agree on an instance's centre from the GPU."""
        return Program.read(self._xyz)[0, self._members(instance)]

    def votes(self, instance: Instance) -> Array:
        """Read the votes of an instance's `points` from the GPU, as [point, landmark, 3]."""
        members = self._members(instance)
        return np.hstack([Program.read(votes)[0, :, members] for votes in self._votes])

    def _members(self, instance: Instance) -> Array:
        """Return the indices of the inliers of an instance's centre."""
        return np.flatnonzero(Program.read(self._inliers) == instance.group)


def _find_modes(program: Program, votes: Buffer, groups: Buffer) -> tuple[Buffer, Buffer, Buffer]:
    """Add mean shift over each group's votes. Return the modes, their support and the inliers."""
    return mean_shift(program, votes, groups, MOST_OBJECTS, BANDWIDTH, AGREEMENT)
