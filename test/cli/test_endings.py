"""No worker outlives its command, and a hang-up ends a command in good order."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from bev_perception.cli import main
from test.test_atomic import soon

WORKERS = {
    "pool": """
from bev_perception.training.workers import worker_pool
with worker_pool(1) as pool:
    pool.submit(work).result()""",
    "producer": """
from bev_perception.replay.producer import produce_in_a_process
with produce_in_a_process(work) as items:
    next(items)""",
}
WORK = """
from functools import partial
work = partial(exec, "import os, time; os.write(2, b'%d\\\\n' % os.getpid()); time.sleep(60)")
"""


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except OSError:
        return True


@pytest.mark.parametrize(
    ("kind", "ending"),
    [("pool", signal.SIGKILL), ("pool", signal.SIGINT), ("producer", signal.SIGKILL)],
)
def test_a_busy_worker_ends_with_its_parent(kind, ending):
    allow_ctrl_c = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    command = [sys.executable, "-c", allow_ctrl_c + WORK + WORKERS[kind]]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as parent:
        worker = int(parent.stderr.readline())
        parent.send_signal(ending)
        assert soon(lambda: has_ended(worker))


@pytest.mark.parametrize(("before", "status"), [(signal.SIG_DFL, 129), (signal.SIG_IGN, 0)])
def test_a_hang_up_unwinds_a_command_except_under_nohup(monkeypatch, before, status):
    def hang_up(**_):
        assert signal.getsignal(signal.SIGHUP) != signal.SIG_DFL
        os.kill(os.getpid(), signal.SIGHUP)
        sys.exit(0)

    monkeypatch.setattr(main, "app", hang_up)
    monkeypatch.setattr(main, "keep_freed_memory", lambda: None)
    monkeypatch.setattr(main.logging, "getLogger", lambda *_: main.logging.Logger("spare"))
    handlers = {number: signal.getsignal(number) for number in (signal.SIGHUP, signal.SIGTERM)}
    signal.signal(signal.SIGHUP, before)
    try:
        with pytest.raises(SystemExit) as ended:
            main.main()
    finally:
        monkeypatch.undo()
        for number, handler in handlers.items():
            signal.signal(number, handler)
    assert ended.value.code == status
