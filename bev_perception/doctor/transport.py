"""Whether DDS can carry the images of some cameras."""

from collections.abc import Iterator
from typing import Any

from bev_perception.recordings.cameras import first_message
from bev_perception.recordings.recording import BagRecording
from bev_perception.recordings.survey import Finding
from bev_perception.ros.dds import SEGMENT_BYTES
from bev_perception.sensors.topics import COMPRESSED

_LOSSY = 0.1
"""The share of lost images from which on there is a warning."""


def transport_findings(recording: BagRecording[Any]) -> Iterator[Finding]:
    source = recording.source
    set_bytes = 0
    for camera in recording.cameras:
        set_bytes += len(first_message(source, camera.image).data)
        images = source.count(camera.image)
        infos = source.count(camera.info) if camera.info else 0
        if images + 1 < (1 - _LOSSY) * infos:
            loss = f"{images} images came with {infos} CameraInfos: is DDS losing them?"
            yield Finding("warn", camera.image, loss)
    if set_bytes > SEGMENT_BYTES:
        remedy = f"raise segment_size in a copy of the profile, or use {COMPRESSED} topics"
        yield Finding("warn", "DDS", f"a set holds {set_bytes >> 20} MiB: {remedy}")
