"""Outputs and scratch folders under a second run, a kill and a mount."""

import os
import signal
import subprocess
import sys
import time

import pytest

from bev_perception.atomic import require_unused, reserved, written_atomically
from bev_perception.errors import PerceptionError
from test.namespaces import in_namespaces

WRITER = """
import sys
from pathlib import Path
from bev_perception.atomic import written_atomically
from bev_perception.scratch import scratch_folder

with scratch_folder() as scratch, written_atomically(Path(sys.argv[1])) as draft:
    (scratch / "cache").write_text("large")
    if sys.argv[1].endswith(".txt"):
        draft.write_text("new" * int(sys.argv[2]))
    else:
        draft.mkdir()
        (draft / "part").write_text("new")
    print(flush=True)
    sys.stdin.read()
"""


def soon(condition):
    deadline = time.monotonic() + 20
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.01)
    return condition()


@pytest.mark.parametrize("name", ["a.txt", "new folder", "."])
def test_a_second_run_is_refused_and_a_kill_leaves_nothing(tmp_path, name):
    out, scratch = tmp_path / "out", tmp_path / "scratch"
    out.mkdir()
    scratch.mkdir()
    with subprocess.Popen(
        [sys.executable, "-c", WRITER, out / name, "1"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"TMPDIR": str(scratch)},
        start_new_session=True,
    ) as first:
        first.stdout.readline()
        with pytest.raises(PerceptionError, match="another run"), written_atomically(out / name):
            pass
        assert [len(list(folder.iterdir())) for folder in (out, scratch)] == [1, 1]
        os.killpg(first.pid, signal.SIGKILL)
    assert soon(lambda: not [*out.iterdir(), *scratch.iterdir()])


def test_a_reservation_refuses_another_but_not_its_own_writing(tmp_path):
    with reserved(tmp_path):
        with pytest.raises(PerceptionError, match="another run"), reserved(tmp_path):
            pass
        with written_atomically(tmp_path) as draft:
            (draft / "part").mkdir(parents=True)
    assert os.listdir(tmp_path) == ["part"]


def test_what_a_power_loss_left_is_cleared(tmp_path):
    (tmp_path / ".partial-draft/work/old").mkdir(parents=True)
    require_unused(tmp_path)
    with written_atomically(tmp_path) as draft:
        (draft / "part").mkdir(parents=True)
    assert os.listdir(tmp_path) == ["part"]


def test_a_folder_that_was_filled_meanwhile_is_kept(tmp_path):
    def write():
        with written_atomically(tmp_path / "bag") as draft:
            (draft / "ours").mkdir(parents=True)
            (tmp_path / "bag/theirs").mkdir(parents=True)

    with pytest.raises(PerceptionError, match="bag already exists"):
        write()
    assert [path.name for path in tmp_path.rglob("*")] == ["bag", "theirs"]


@pytest.mark.parametrize("parent_mode", ["rw", "ro"])
@pytest.mark.parametrize(("name", "repeats"), [("a.txt", 1), ("a.txt", 9), ("folder", 1)])
def test_a_mount_point_is_written_in_place(tmp_path, name, repeats, parent_mode):
    (tmp_path / "parent").mkdir()
    host, target = tmp_path / name, tmp_path / "parent" / name
    for path in (host, target):
        path.mkdir() if name == "folder" else path.write_text("older")
    script = f"""mount --bind parent parent && mount -o remount,bind,{parent_mode} parent &&
        mount --bind {name} parent/{name} && exec "$@" """
    command = "sh", "-c", f"cd {tmp_path} && {script}", "sh", sys.executable, "-c", WRITER
    subprocess.run(in_namespaces("--mount", *command, target, repeats), input=b"", check=True)
    [written] = host.iterdir() if name == "folder" else [host]
    assert written.read_text() == "new" * repeats
    assert os.listdir(tmp_path / "parent") == [name]
