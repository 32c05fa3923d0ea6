import os
import pty
import subprocess
import sys
from importlib.metadata import version

from test.command import bev_perception

SIMULATE = "simulate", "--seconds", "1", "--rate", "1", "--cameras", "1", "-o"


def test_the_version_is_shown():
    assert bev_perception("--version").stdout == f"bev-perception {version('bev_perception')}\n"


def test_help_loads_no_model_code():
    result = bev_perception("replay", "--help", without=["scipy", "rosbags", "onnxruntime"])
    assert (result.returncode, "Example:" in result.stdout) == (0, True)


def test_a_progress_bar_shows_on_a_terminal_but_not_in_a_pipe(tmp_path, monkeypatch):
    monkeypatch.delenv("TQDM_DISABLE", raising=False)
    monkeypatch.setenv("TQDM_NCOLS", "80")
    monkeypatch.setenv("TQDM_NROWS", "24")
    assert bev_perception(*SIMULATE, tmp_path / "piped").stderr == ""
    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "bev_perception", *SIMULATE, tmp_path / "shown"]
    subprocess.run(command, stderr=terminal, check=True)
    os.close(terminal)
    assert b"Simulating" in os.read(screen, 4096)
    os.close(screen)
