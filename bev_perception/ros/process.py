"""A node's life as a process: start, logging and exit."""

import logging
import os
import signal
import sys
import traceback
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

import rclpy
from rclpy.logging import get_logger
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from bev_perception.compute.heap import keep_freed_memory
from bev_perception.errors import GpuError, PerceptionError
from bev_perception.ros.dds import profile_variables
from bev_perception.ros.limited_yaml import read_limited
from bev_perception.ros.log_folder import log_folder, logging_arguments

REFUSED = 1
"""The exit status after a refused model or parameter, which starting again cannot mend."""
CRASHED = 70
"""The exit status after a GPU failure or an unexpected error, which starting again may mend."""


def _printable(text: str) -> str:
    """Escape the bytes of a path that is not UTF-8, which rclpy cannot log."""
    return text.encode(errors="backslashreplace").decode()


class _RosLogHandler(logging.Handler):
    """Passes Python's log records to a node's logger."""

    def __init__(self, node: Node) -> None:
        super().__init__()
        self._logger = node.get_logger()

    def emit(self, record: logging.LogRecord) -> None:
        message = _printable(record.getMessage())
        # rclpy allows only one severity for each line of code.
        if record.levelno >= logging.WARNING:
            self._logger.warning(message)
        else:
            self._logger.info(message)


def forward_logging(node: Node) -> None:
    """Send this package's log, from INFO up, to a node's logger."""
    logger = logging.getLogger("bev_perception")
    logger.addHandler(_RosLogHandler(node))
    logger.setLevel(logging.INFO)


class _StopRequest:
    """Notes Ctrl-C, SIGTERM or a hang-up. A second one does not cut the shutdown short."""

    def __init__(self) -> None:
        self.made = False
        self.interrupts = True
        """Whether the request raises KeyboardInterrupt, in whatever code is running."""
        signal.signal(signal.SIGINT, self._note)
        signal.signal(signal.SIGTERM, self._note)
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # As it is under nohup.
            signal.signal(signal.SIGHUP, self._note)

    def _note(self, _number: int, _frame: object) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Under ros2 launch, Ctrl-C may arrive twice.
        is_first = not self.made
        self.made = True
        if is_first and self.interrupts:
            raise KeyboardInterrupt


def start_ros(arguments: list[str]) -> None:
    """Start rclpy with a command line's arguments, and with no log file if none can be written."""
    for argument in arguments:
        if _printable(argument) != argument:
            raise PerceptionError(f"ROS takes only UTF-8: rename {argument}, or give a link to it")
    os.environ.update(profile_variables(os.environ))
    without_log_file = logging_arguments(os.environ)
    try:
        for option, value in pairwise(arguments):
            if option == "--params-file" and Path(value).is_file():
                read_limited(Path(value))
        # rclpy's own handlers would end the context under a frame that is being published.
        rclpy.init(
            args=arguments + without_log_file, signal_handler_options=SignalHandlerOptions.NO
        )
    except (RuntimeError, OSError) as error:
        raise PerceptionError(f"ROS cannot start: {error}") from error
    if without_log_file:
        get_logger("bev_perception").warning(
            f"{_printable(log_folder(os.environ))} cannot be written, so there is no log file: "
            "set ROS_LOG_DIR to keep one"
        )


def _spin(node: Node, stop: _StopRequest) -> None:
    """Run a node's callbacks until a stop is requested, which its next timer brings to light."""
    # rclpy turns an exception inside its C++ code, as in take_message, into another or a crash.
    stop.interrupts = False
    executor = rclpy.get_global_executor()
    executor.add_node(node)
    try:
        while executor.context.ok() and not stop.made:
            executor.spin_once()
    finally:
        executor.remove_node(node)


def run_node(make_node: Callable[[], Node]) -> int:
    """Make a node, spin it until it ends or is interrupted, and return the exit status."""
    stop = _StopRequest()
    try:
        start_ros(sys.argv[1:])
        node = make_node()
        try:
            keep_freed_memory()
            _spin(node, stop)
        finally:
            node.destroy_node()
    except GpuError as error:
        get_logger("bev_perception").fatal(str(error))
        rclpy.try_shutdown()
        os._exit(CRASHED)  # CUDA libraries abort if they are torn down after a failure.
    except PerceptionError as error:
        get_logger("bev_perception").fatal(_printable(str(error)))
        return REFUSED
    except Exception:
        if stop.made and stop.interrupts:  # A library has disguised the KeyboardInterrupt.
            return 0
        get_logger("bev_perception").fatal(_printable(traceback.format_exc()))
        return CRASHED
    except KeyboardInterrupt:
        pass
    finally:
        rclpy.try_shutdown()
    return 0
