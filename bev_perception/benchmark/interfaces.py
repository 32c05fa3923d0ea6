"""Times a case through `replay` and through its live node, each in a process of its own."""

import logging
import subprocess
import sys
import tempfile
import time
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
from bev_perception.messages.typestore import serialised
from bev_perception.seam.family import AnyFamily
from bev_perception.seam.requests import Case
from bev_perception.sensors.stamps import SECOND

logger = logging.getLogger(__name__)
_FEWEST_SETS, _LARGEST_BAG = 6, 1 << 30


def interface_cases(
    family: AnyFamily, case: Case, scene: Scene, settings: dict[str, Any], seconds: float
) -> list[Case]:
    """They keep the baseline of `case`, which is spared reading and messages."""
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "parameters.yaml")
        file.write_text(yaml.safe_dump({"/**": {"ros__parameters": scene.parameters | settings}}))
        found = [_replayed(case, scene, file, seconds)]
        if find_spec("rclpy"):
            found.append(_live(family, case, scene, file, seconds))
        else:
            logger.warning("Source ROS to time the live node too")
    return [each | {key: case[key] for key in ("baseline", "baseline_ms")} for each in found]


def _replayed(case: Case, scene: Scene, parameters: Path, seconds: float) -> Case:
    set_bytes = sum(len(serialised(message)) for _, _, message in scene.messages(0))
    sets = max(min(int(1000 * seconds / case["ms"]), _LARGEST_BAG // set_bytes), _FEWEST_SETS)
    entries = (
        (t, f"/{topic}", m) for index in range(sets) for t, topic, m in scene.messages(index)
    )
    bag, log = write_bag(parameters.with_name("bag"), entries), parameters.with_name("replay.log")
    command = [sys.executable, "-uc", "from bev_perception.cli.main import main; main()", "replay"]
    times, memory, start = [], 0.0, time.perf_counter()
    with (
        log.open("w") as errors,
        subprocess.Popen(
            [*command, bag, "--params", parameters], stdout=subprocess.PIPE, stderr=errors
        ) as process,
    ):
        for _ in process.stdout or ():
            times.append(time.perf_counter())
            if len(times) == sets // 3:
                memory = peak_host_mb(process.pid)
    if process.returncode or len(times) != sets * len(scene.results):
        raise PerceptionError(f"replay gave {len(times)} results of {sets} sets: {log.read_text()}")
    ms = 1000 * np.diff(times[:: len(scene.results)])[sets // 6 :]
    # Its stages overlap, so results come in bursts and only the mean shows the rate.
    return figures(f"{case['name']}, replay", ms.tolist()) | {
        "ms": ms.mean(),
        "sets_per_second": 1000 / ms.mean(),
        "start_s": times[0] - start,
        "host_memory_mb": memory,
    }


def _live(family: AnyFamily, case: Case, scene: Scene, parameters: Path, seconds: float) -> Case:
    from bev_perception.ros.stopwatch import stopwatch

    wanted = max(int(seconds / max(PERIOD / SECOND, case["ms"] / 1000)), _FEWEST_SETS)
    with stopwatch(family, parameters) as watch:
        patience = 1 + case["ms"] / 200
        ms = watch.latencies(map(scene.messages, count()), scene.results, wanted, patience)
        memory = peak_host_mb(watch.process.pid)
    return figures(f"{case['name']}, live", ms) | {"host_memory_mb": memory}
