"""Lets ROS start where it cannot write its log files, as on a robot with a read-only home."""

import os
import tempfile
from collections.abc import Mapping


def logging_arguments(environment: Mapping[str, str]) -> list[str]:
    """Return the ROS arguments that turn the log file off, if it cannot be made."""
    folder = log_folder(environment)
    try:
        os.makedirs(folder, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return ["--ros-args", "--disable-external-lib-logs", "--"]
    return []


def log_folder(environment: Mapping[str, str]) -> str:
    """Return the folder that ROS chooses for its log files."""
    ros_home = environment.get("ROS_HOME") or "~/.ros"
    # Unlike pathlib, this does not raise an error for a user who has no home.
    return os.path.expanduser(environment.get("ROS_LOG_DIR") or f"{ros_home}/log")
