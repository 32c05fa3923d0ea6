import json
import os
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache

import pytest

from bev_perception.bevdet.settings import BevDetSettings
from bev_perception.engines import engine as engines
from bev_perception.engines.onnxruntime_engine import OnnxRuntimeEngine
from bev_perception.evaluation import job as scoring
from bev_perception.evaluation.fleet import ThisProcess, score_fleet
from bev_perception.evaluation.job import Job
from test.cli.pose_inputs import pose_bag
from test.command import bev_perception, in_this_process
from test.instances.labelled import labelled_bag
from test.replaying import BEVDET
from test.simulated import simulated_bag


@pytest.fixture(scope="module")
def bags(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fleet")
    (folder / "bad.mcap").write_text("no bag")
    good = [simulated_bag(folder / f"{seed}", seed=seed, seconds=2, rate=2) for seed in (1, 2, 3)]
    return [good[0], folder / "bad.mcap", *good[1:]]


def evaluated(bags, out, *options):
    result = bev_perception(
        "eval", *bags, "--model", "demo", "--engine", "onnxruntime", "--out", out, *options
    )
    assert (result.returncode, "1 of the bags failed" in result.stderr) == (1, True), result.stderr
    metrics = json.loads((out / "metrics.json").read_text())
    assert metrics.pop("latency_ms")["p50"] > 0
    return metrics


@pytest.fixture(scope="module")
def in_one_process(bags, tmp_path_factory):
    return evaluated(bags, tmp_path_factory.mktemp("scores"))


def test_one_bad_bag_costs_no_other(bags, in_one_process):
    assert (in_one_process["frames"], in_one_process["mAP"] > 0.7) == (12, True)
    assert "does not begin like one" in in_one_process["failed_inputs"][str(bags[1])]


class Watched(ThisProcess):
    def __init__(self):
        self.asked = []

    def score(self, jobs):
        self.asked.append([job.path for job in jobs])
        return super().score(jobs)


def test_an_interrupted_run_resumes_and_a_change_is_scored_again(bags, tmp_path):
    class Interrupted(ThisProcess):
        def score(self, jobs):
            yield next(super().score(jobs))
            raise KeyboardInterrupt

    jobs = [Job(BEVDET, BevDetSettings(model="demo"), bag) for bag in (bags[0], bags[2])]
    with pytest.raises(KeyboardInterrupt):
        score_fleet(jobs, tmp_path, Interrupted())
    watched = Watched()
    resumed, _ = score_fleet(jobs, tmp_path, watched)
    os.utime(bags[0] / "1.mcap")
    again, _ = score_fleet(jobs, tmp_path, watched)
    assert watched.asked == [[bags[2]], [bags[0]]]
    assert (
        again[0].tally.arrays["detections"].tobytes()
        == resumed[0].tally.arrays["detections"].tobytes()
    )


def test_scores_are_not_resumed_once_auto_takes_another_engine(bags, tmp_path, monkeypatch):
    class Other(OnnxRuntimeEngine):
        name = "tensorrt"

    jobs, watched = [Job(BEVDET, BevDetSettings(model="demo"), bags[0])], Watched()
    score_fleet(jobs, tmp_path, watched)
    monkeypatch.setattr(engines, "open_engine", lambda _: Other())
    # As in a new process.
    monkeypatch.setattr(scoring, "_load_once", cache(scoring._load_once.__wrapped__))
    score_fleet(jobs, tmp_path, watched)
    score_fleet(jobs, tmp_path, watched)
    assert watched.asked == [[bags[0]], [bags[0]], []]


def test_scores_are_not_resumed_after_a_library_is_upgraded(bags, tmp_path):
    command = "eval", bags[0], "--model", "demo", "--out", tmp_path / "scores"
    assert bev_perception(*command).returncode == 0
    assert "Resuming: 1 of 1" in bev_perception(*command).stderr
    (tmp_path / "numpy-99.dist-info").mkdir()
    (tmp_path / "numpy-99.dist-info/METADATA").write_text("Name: numpy\nVersion: 99\n")
    upgraded = bev_perception(*command, cwd=tmp_path)  # Python looks there first.
    assert (upgraded.returncode, "Resuming" in upgraded.stderr) == (0, False)
    assert "Scoring again after a change of: numpy\n" in upgraded.stderr


def test_an_address_without_a_cluster_is_refused_at_once(bags, tmp_path):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = "{}:{}".format(*unheard.getsockname())
        result = bev_perception(
            "eval", *bags, "--model", "demo", "--out", tmp_path, "--ray-address", address
        )
    assert f"cannot use the Ray cluster at {address}" in result.stderr
    with pytest.raises(ValueError, match="give HOST:PORT, or auto"):
        pytest.importorskip("bev_perception.evaluation.ray_runner")._require_listener("local")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Ray on loopback alone."""
    home = tmp_path_factory.mktemp("home")
    # Without this file, Ray asks cloud metadata servers where it runs, even with statistics off.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(home))
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        ray = pytest.importorskip("ray")
        assert not ray._private.ray_constants.ENABLE_RAY_CLUSTER
        options = {"num_cpus": 2, "num_gpus": 0, "object_store_memory": 100 << 20}
        address = ray.init("local", include_dashboard=False, **options).address_info["gcs_address"]
        assert address.startswith("127.0.0.1:")
        yield address
        ray.shutdown()


def test_ray_gives_the_same_result_though_a_worker_is_killed(
    bags, in_one_process, cluster, tmp_path
):
    import psutil

    def worker_in_mid_bag():
        for child in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                if (
                    "_call_or_exit" in " ".join(child.cmdline())
                    and child.children()
                    and any(f.path.endswith(".mcap") for f in child.open_files())
                ):
                    return child.pid
        return None

    with ThreadPoolExecutor(1) as thread:
        run = thread.submit(evaluated, bags, tmp_path, "--ray-address", cluster)
        while not (worker := worker_in_mid_bag()):
            assert not run.done(), run.result()
            time.sleep(0.02)
        os.kill(worker, signal.SIGKILL)
        assert run.result() == in_one_process
    options = "--model", "demo", "--engine", "onnxruntime", "--ray-address", cluster
    assert "Resuming: 3 of 4" in bev_perception("eval", *bags, "--out", tmp_path, *options).stderr


def test_ray_scores_poses_and_instances_too(cluster, small_model, tmp_path):
    inputs = {
        "ycb": pose_bag(tmp_path / "poses", "raw"),
        "faster_rcnn": labelled_bag(tmp_path / "images", small_model("faster_rcnn")),
    }
    for name, bag in inputs.items():
        command = "eval", bag, "--model", small_model(name), "--engine", "onnxruntime", "--out"
        assert in_this_process(*command, tmp_path / "here").exit_code == 0
        result = bev_perception(*command, tmp_path / "there", "--ray-address", cluster)
        assert result.returncode == 0, result.stderr
        here, there = (tmp_path / folder / "metrics.json" for folder in ("here", "there"))
        assert there.read_text() == here.read_text()
