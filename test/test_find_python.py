"""`make` chooses its Python among stand-ins, which are this one under other version numbers."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
NAMED = int((ROOT / ".python-version").read_text().split(".")[1])
STAND_IN = """#!{python} -IS
import collections, sys, types
sys.version_info = collections.namedtuple("Version", "major minor")(3, {minor})
for name in "bz2 ctypes ensurepip lzma sqlite3 ssl rclpy".split():
    sys.modules[name] = None if name in {lacks} else types.ModuleType(name)
print("Python 3.{minor}") if sys.argv[1] == "-V" else exec(sys.argv[2])
"""


@pytest.fixture
def checkout(tmp_path):
    for name in ("Makefile", ".python-version", "setup.cfg", "setup.py", "tools/find-python"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / name)
    return tmp_path


def install(path, minor, lacks=("rclpy",)):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(STAND_IN.format(python=sys.executable, minor=minor, lacks=lacks))
    path.chmod(0o755)
    return path


def plan(checkout, **variables):
    """Return what `make demo` would do."""
    environment = {"PATH": f"{checkout}/first:{checkout}/second", "HOME": str(checkout)} | variables
    command = [shutil.which("make"), "--dry-run", "demo"]
    return subprocess.run(command, cwd=checkout, env=environment, capture_output=True, text=True)


def test_ros_comes_first_then_the_named_version_then_any(checkout):
    install(checkout / "first/python3", NAMED + 1)
    assert_chosen(install(checkout / ".pyenv/versions/3.10.9/bin/python3", 10), plan(checkout))
    of_ros = install(checkout / "second/python3", 12, lacks=())
    assert_chosen(of_ros, plan(checkout))
    assert_chosen(install(checkout / f"second/python3.{NAMED}", NAMED), plan(checkout))
    assert_chosen(of_ros, plan(checkout, ROS_DISTRO="jazzy"))
    assert_chosen("mine", plan(checkout, PYTHON="mine"))


def assert_chosen(python, planned):
    assert planned.stdout.startswith(f'"{python}" -m venv'), planned.stderr


def test_without_a_python_that_works_one_line_says_what_to_install(checkout):
    install(checkout / "first/python3", NAMED + 1)
    install(checkout / "second/python3", 9)
    install(checkout / "first/python3.12", 12, lacks=("ensurepip",))
    install(checkout / "first/python3.11", 11, lacks=("sqlite3",))
    planned = plan(checkout)
    [line] = planned.stderr.splitlines()
    assert (planned.returncode, f"Install Python 3.{NAMED}" in line) == (2, True)


@pytest.mark.parametrize(("minor", "made_again"), [(12, False), (NAMED + 1, True)])
def test_an_environment_is_kept_if_its_python_works(checkout, minor, made_again):
    install(checkout / "first/python3", NAMED)
    install(checkout / ".venv/bin/python", minor)
    (checkout / ".venv/pyvenv.cfg").touch()
    (checkout / ".venv/has-package").touch()
    planned = plan(checkout)
    assert ("--clear" in planned.stdout, planned.returncode) == (made_again, 0)
