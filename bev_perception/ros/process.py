"""A node's life as a process: start, logging and exit."""

import logging
import os
import signal
import traceback
from collections.abc import Callable

import rclpy
from rclpy.logging import get_logger
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from bev_perception.compute.heap import keep_freed_memory
from bev_perception.errors import GpuError, PerceptionError
from bev_perception.ros.dds import profile_variables

REFUSED = 1
"""The exit status after a refused model or parameter, which starting again cannot mend."""
CRASHED = 70
"""The exit status after a GPU failure or an unexpected error, which starting again may mend."""


class _RosLogHandler(logging.Handler):
    """Passes Python's log records to a node's logger."""

    def __init__(self, node: Node) -> None:
        super().__init__()
        self._logger = node.get_logger()

    def emit(self, record: logging.LogRecord) -> None:
        # rclpy allows only one severity for each line of code.
        if record.levelno >= logging.WARNING:
            self._logger.warning(record.getMessage())
        else:
            self._logger.info(record.getMessage())


def forward_logging(node: Node) -> None:
    """Send this package's log, from INFO up, to a node's logger."""
    logger = logging.getLogger("bev_perception")
    logger.addHandler(_RosLogHandler(node))
    logger.setLevel(logging.INFO)


def _interrupt(_number: int, _frame: object) -> None:
    # Ctrl-C under ros2 launch may arrive twice, and must not cut the shutdown short.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    raise KeyboardInterrupt


def run_node(make_node: Callable[[], Node]) -> int:
    """Make a node, spin it until it ends or is interrupted, and return the exit status."""
    os.environ.update(profile_variables(os.environ))
    # rclpy's own handlers would end the context under a frame that is being published.
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    signal.signal(signal.SIGINT, _interrupt)
    signal.signal(signal.SIGTERM, _interrupt)
    try:
        node = make_node()
        keep_freed_memory()
        try:
            rclpy.spin(node)
        finally:
            node.destroy_node()
    except GpuError as error:
        get_logger("bev_perception").fatal(str(error))
        rclpy.try_shutdown()
        os._exit(CRASHED)  # CUDA libraries abort if they are torn down after a failure.
    except PerceptionError as error:
        get_logger("bev_perception").fatal(str(error))
        return REFUSED
    except Exception:
        get_logger("bev_perception").fatal(traceback.format_exc())
        return CRASHED
    except KeyboardInterrupt:
        pass
    finally:
        rclpy.try_shutdown()
    return 0
