import json
import os
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from bev_perception.bevdet.settings import BevDetSettings
from bev_perception.evaluation.bags import BagJob
from bev_perception.evaluation.fleet import in_this_process, score_fleet
from test.command import bev_perception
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


def test_an_interrupted_run_resumes_and_a_change_is_scored_again(bags, tmp_path):
    jobs, asked = [BagJob(bag, BevDetSettings(model="demo")) for bag in (bags[0], bags[2])], []

    def interrupted(jobs):
        yield next(in_this_process(jobs))
        raise KeyboardInterrupt

    def watched(jobs):
        asked.append([job.path for job in jobs])
        return in_this_process(jobs)

    with pytest.raises(KeyboardInterrupt):
        score_fleet(jobs, tmp_path, interrupted)
    resumed, _ = score_fleet(jobs, tmp_path, watched)
    os.utime(bags[0] / "1.mcap")
    again, _ = score_fleet(jobs, tmp_path, watched)
    assert asked == [[bags[2]], [bags[0]]]
    assert again[0].detections.tobytes() == resumed[0].detections.tobytes()


def test_an_address_without_a_cluster_is_refused_at_once(bags, tmp_path):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = "{}:{}".format(*unheard.getsockname())
        result = bev_perception(
            "eval", *bags, "--model", "demo", "--out", tmp_path, "--ray-address", address
        )
    assert f"cannot use the Ray cluster at {address}" in result.stderr


@pytest.fixture
def cluster(tmp_path_factory, monkeypatch):
    """Ray on loopback alone."""
    home = tmp_path_factory.mktemp("home")
    # Without this file, Ray asks cloud metadata servers where it runs, even with statistics off.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    ray = pytest.importorskip("ray")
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
                    "_attempt" in " ".join(child.cmdline())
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
