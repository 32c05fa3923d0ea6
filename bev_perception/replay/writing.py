"""Replays a recording into JSON Lines, a bag of results and a video."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, NamedTuple

from bev_perception.atomic import require_unused
from bev_perception.bags.writer import bag_writer
from bev_perception.engines.settings import ModelSettings
from bev_perception.messages.sensors import Entry
from bev_perception.messages.typestore import blank
from bev_perception.output_files import file_output, require_apart, text_output
from bev_perception.progress import progress_bar
from bev_perception.replay.loop import Replay
from bev_perception.results.jsonl import results_file
from bev_perception.results.outputs import OutputTopic
from bev_perception.seam.family import AnyFamily


class Targets(NamedTuple):
    """The files to write. If there is none, the JSON Lines go to standard output."""

    jsonl: Path | None
    bag: Path | None
    video: Path | None


def write_results(
    family: AnyFamily,
    settings: ModelSettings,
    path: Path,
    start_offset: float,
    targets: Targets,
    inputs: Sequence[Path | None],
) -> None:
    """Replay the recording at `path`. No target may replace one of the `inputs`."""
    require_apart(*targets)
    with ExitStack() as stack:
        # The targets come first, since opening a compressed bag can take minutes.
        lines = record = draft_video = append_picture = None
        if targets.jsonl or not any(targets):
            kind = results_file(family.json_key)
            lines = stack.enter_context(text_output(targets.jsonl, kind, inputs))
        if targets.bag:
            require_unused(targets.bag.expanduser())
            record = stack.enter_context(bag_writer(targets.bag.expanduser()))
        if targets.video:
            from bev_perception.drawing.video import VIDEO, video_writer

            draft_video = stack.enter_context(file_output(targets.video, VIDEO, inputs))

        recording = stack.enter_context(family.open(path, settings, start_offset))
        outputs = family.outputs(settings, recording.cameras)
        topics = [outputs.topics(queue) for queue in range(recording.queues)]
        if draft_video:
            append_picture = stack.enter_context(video_writer(draft_video, recording.rate))
        results = stack.enter_context(closing(iter(Replay(family, recording, settings))))
        for result, _ in progress_bar(results, total=recording.expected_frames, unit="frame"):
            queue = recording.queue_of(result.frame)
            if lines:
                lines.write(outputs.json_line(result))
            if record:
                for entry in _entries(result, topics[queue], family.node_name):
                    record(*entry)
            if append_picture:
                picture = outputs.picture(result)
                if picture is not None and queue == recording.pacing_queue:
                    append_picture(picture)


def _entries(result: Any, topics: Sequence[OutputTopic[Any]], node_name: str) -> Iterator[Entry]:
    """Yield the messages of a result, to be recorded at the stamp of its frame."""
    for topic in topics:
        message = topic.convert(result, blank) if topic.recorded else None
        if message:
            yield result.frame.stamp_ns, topic.name.replace("~", f"/{node_name}"), message
