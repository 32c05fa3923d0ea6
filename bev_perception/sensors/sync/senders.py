"""Checks that each image topic is one camera, which stamps its images by the rig's clock.

Times are in nanoseconds. An image's *lead* is its stamp minus the time at which it was received.
It is slightly negative for a camera on the receiver's clock.
"""

from collections import deque
from collections.abc import Mapping, Sequence
from statistics import median_low
from typing import Any

from bev_perception.errors import SetupError
from bev_perception.sensors.ledger import NeverWorkedError
from bev_perception.sensors.stamps import SECOND, frame_of, stamp_ns
from bev_perception.sensors.topics import CameraTopics

_STUCK_AFTER_IMAGES = 3
"""The number of images with a camera's first stamp which show that it sets none."""
_MOST_FRAME_IDS = 64
_SETTLED_AFTER_IMAGES = 12
"""The number of images in a row with one frame_id after which any others are forgotten."""
_MOST_LEAD = SECOND // 10
"""The largest lead that a coarse clock, or one time of recording for a whole set, explains."""
_USUAL_DELAY = SECOND
"""The longest delay of cameras that are taken to be on the receiver's clock."""
_MOST_DELAY = 3 * SECOND
"""The delay beyond which a camera is on another clock. No set would wait so long for it."""
_FAR_FROM_SET = SECOND // 10
"""The time outside the other stamps of its set from which an image's stamp is in doubt."""
_LEAST_TO_OUTVOTE = 3
"""The least number of images in a set of which one can be the odd one out."""
_ARRIVAL_JITTER = SECOND // 25
"""The time outside the other arrivals of its set within which an image comes with them."""


class _Sender:
    """What one topic's headers have shown so far."""

    def __init__(self, topic: str) -> None:
        self.topic = topic
        self.leads: deque[int] = deque(maxlen=2)
        """The leads of its last images."""
        self._images = 0
        self._first_stamp = 0
        self._stamps_differ = False
        self._frame_ids: list[str] = []
        """The recent frame_ids, with the newest last."""
        self._images_in_frame = 0
        self._alternates = False

    def add(self, message: Any) -> None:
        stamp = stamp_ns(message)
        if not self._images:
            self._first_stamp = stamp
        self._images += 1
        self._stamps_differ |= stamp != self._first_stamp
        self._add_frame_id(frame_of(message))

    def _add_frame_id(self, frame_id: str) -> None:
        """A camera may be renamed, but a name that comes back is another camera's."""
        if self._frame_ids[-1:] == [frame_id]:
            self._images_in_frame += 1
            if self._images_in_frame == _SETTLED_AFTER_IMAGES:
                self._frame_ids = [frame_id]
                self._alternates = False
        elif frame_id:
            self._alternates |= frame_id in self._frame_ids
            self._frame_ids = [*self._frame_ids[-_MOST_FRAME_IDS:], frame_id]
            self._images_in_frame = 1

    def fault(self) -> SetupError | None:
        if self._alternates:
            names = ", ".join(map(repr, sorted(set(self._frame_ids))))
            return NeverWorkedError(
                f"{self.topic} carries the images of several cameras, in the frames {names}: "
                "give each camera its own topics"
            )
        if self._images >= _STUCK_AFTER_IMAGES and not self._stamps_differ:
            return NeverWorkedError(
                f"every image on {self.topic} has the stamp {self._first_stamp / SECOND:.0f} s: "
                "make the driver stamp each with the time of its exposure"
            )
        return None


class Senders:
    """Watches the headers of the images of all cameras."""

    def __init__(self, topics: Sequence[CameraTopics]) -> None:
        self._senders = [_Sender(camera.image) for camera in topics]

    def add(self, camera: int, message: Any) -> None:
        """Take the header of an image."""
        self._senders[camera].add(message)

    def note_lead(self, camera: int, lead: int) -> None:
        """Take the lead of a camera's newest image."""
        self._senders[camera].leads.append(lead)

    def fault(self, camera: int) -> SetupError | None:
        """Return the reason why a camera's images cannot be used at present, if there is one."""
        sender = self._senders[camera]
        return sender.fault() or self._clock_fault(sender)

    def faults_in_set(self, stamps: Mapping[int, int]) -> dict[int, SetupError]:
        """Return the faults of a set's cameras, which may have shown since their images came."""
        faults = {camera: fault for camera in stamps if (fault := self.fault(camera))}
        in_order = sorted(stamps, key=stamps.__getitem__)
        if faults or len(in_order) < _LEAST_TO_OUTVOTE:
            return faults
        for camera, others in (in_order[0], in_order[1:]), (in_order[-1], in_order[:-1]):
            if self._comes_with_but_is_stamped_apart(camera, others, stamps):
                faults[camera] = SetupError(
                    f"the images of {self._senders[camera].topic} come with those of the other "
                    "cameras, but their stamps are far from them: synchronise its clock"
                )
        return faults

    def _comes_with_but_is_stamped_apart(
        self, camera: int, others: Sequence[int], stamps: Mapping[int, int]
    ) -> bool:
        """Tell a clock that is a little off from a delay, which would not move the stamp."""
        first = stamps[others[0]]
        last = stamps[others[-1]]
        if first - _FAR_FROM_SET <= stamps[camera] <= last + _FAR_FROM_SET:
            return False
        if not all(self._senders[each].leads for each in stamps):
            return False
        usual_lead = median_low(self._senders[other].leads[-1] for other in others)
        stamp_by_arrival = stamps[camera] - self._senders[camera].leads[-1] + usual_lead
        return first - _ARRIVAL_JITTER <= stamp_by_arrival <= last + _ARRIVAL_JITTER

    def _clock_fault(self, sender: _Sender) -> SetupError | None:
        """Return the fault of a camera whose clock is neither the receiver's nor the others'."""
        # One image proves nothing after a stall, when the others' leads are still from before it.
        lead = min(sender.leads, key=abs, default=0)
        if -_MOST_DELAY <= lead <= _MOST_LEAD:
            return None
        others = [other for other in self._senders if other is not sender]
        leads = [other.leads[-1] for other in others if other.leads]
        if not leads:
            return None
        usual_lead = median_low(leads)
        if not -_USUAL_DELAY <= usual_lead <= _MOST_LEAD:
            return None  # It is the receiver that is on another clock, which does no harm.
        if 0 < lead <= usual_lead + _MOST_LEAD:
            return None
        direction = "ahead of" if lead > 0 else "far behind"
        return SetupError(
            f"the stamps of {sender.topic} are {direction} the times at which its images come, "
            "unlike those of the other cameras: synchronise its clock"
        )
