"""Times a case through `replay` and through its live node, each in a process of its own."""

import logging
import subprocess
import sys
import time
from collections.abc import Iterator
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from bev_perception.bags.writer import write_bag
from bev_perception.benchmark.scenes import PERIOD, Scene
from bev_perception.benchmark.timing import figures, peak_host_mb
from bev_perception.errors import PerceptionError
from bev_perception.messages.sensors import Entry
from bev_perception.messages.typestore import serialised
from bev_perception.scratch import scratch_folder
from bev_perception.seam.family import AnyFamily
from bev_perception.seam.requests import Case
from bev_perception.sensors.stamps import SECOND

logger = logging.getLogger(__name__)
_FEWEST_SETS = 6
_LARGEST_BAG_BYTES = 1 << 30
_CLI_SCRIPT = "from bev_perception.cli.main import main; main()"


def interface_cases(
    family: AnyFamily, case: Case, scene: Scene, settings: dict[str, Any], seconds: float
) -> list[Case]:
    """Time a case's scene through `replay`, and through the live node if ROS is there.

    The new cases keep the baseline of `case`, which is spared reading and messages.
    """
    with scratch_folder() as scratch:
        parameters = Path(scratch, "parameters.yaml")
        for_any_node = {"/**": {"ros__parameters": scene.parameters | settings}}
        parameters.write_text(yaml.safe_dump(for_any_node))
        new_cases = [_time_replay(case, scene, parameters, seconds)]
        if find_spec("rclpy"):
            new_cases.append(_time_node(family, case, scene, parameters, seconds))
        else:
            logger.warning("Source ROS to time the live node too")
    baseline = {"baseline": case["baseline"], "baseline_ms": case["baseline_ms"]}
    return [new_case | baseline for new_case in new_cases]


def _time_replay(case: Case, scene: Scene, parameters: Path, seconds: float) -> Case:
    """Write a bag beside the parameter file, and time the lines that `replay` prints of it."""
    set_count = _sets_in_bag(case, scene, seconds)
    bag = write_bag(parameters.with_name("bag"), _bag_entries(scene, set_count))
    log = parameters.with_name("replay.log")
    command = [sys.executable, "-uc", _CLI_SCRIPT, "replay", str(bag), "--params", str(parameters)]

    result_times = []
    memory_mb = 0.0
    start = time.perf_counter()
    with (
        log.open("w") as errors,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors) as process,
    ):
        assert process.stdout
        for _ in process.stdout:
            result_times.append(time.perf_counter())
            if len(result_times) == set_count // 3:  # The process must still be running.
                memory_mb = peak_host_mb(process.pid)

    results_per_set = len(scene.results)
    if process.returncode or len(result_times) != set_count * results_per_set:
        raise PerceptionError(
            f"replay gave {len(result_times)} results of {set_count} sets: {log.read_text()}"
        )
    set_times = result_times[::results_per_set]
    warm_up_sets = set_count // 6
    intervals_ms = 1000 * np.diff(set_times)[warm_up_sets:]
    # Replay overlaps its frames, so results come in bursts and only the mean shows the rate.
    mean_ms = intervals_ms.mean()
    return figures(f"{case['name']}, replay", intervals_ms.tolist()) | {
        "ms": mean_ms,
        "sets_per_second": 1000 / mean_ms,
        "start_s": result_times[0] - start,
        "host_memory_mb": memory_mb,
    }


def _sets_in_bag(case: Case, scene: Scene, seconds: float) -> int:
    """Return how many sets take about `seconds` to replay, within the limits on a bag."""
    set_bytes = sum(len(serialised(message)) for _, _, message in scene.messages(0))
    sets_in_time = int(1000 * seconds / case["ms"])
    sets_in_space = _LARGEST_BAG_BYTES // set_bytes
    return max(min(sets_in_time, sets_in_space), _FEWEST_SETS)


def _bag_entries(scene: Scene, set_count: int) -> Iterator[Entry]:
    for index in range(set_count):
        for stamp, topic, message in scene.messages(index):
            yield stamp, f"/{topic}", message


def _time_node(
    family: AnyFamily, case: Case, scene: Scene, parameters: Path, seconds: float
) -> Case:
    """Time the latency of the family's node, for about `seconds`."""
    from bev_perception.ros.stopwatch import stopwatch

    seconds_per_set = max(PERIOD / SECOND, case["ms"] / 1000)
    set_count = max(int(seconds / seconds_per_set), _FEWEST_SETS)
    patience = 1 + case["ms"] / 200  # A second, and five times as long as the case itself takes.
    endless_sets = map(scene.messages, count())
    with stopwatch(family, parameters) as watch:
        latencies_ms = watch.latencies(endless_sets, scene.results, set_count, patience)
        memory_mb = peak_host_mb(watch.process.pid)
    return figures(f"{case['name']}, live", latencies_ms) | {"host_memory_mb": memory_mb}
