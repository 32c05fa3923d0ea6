"""The lifecycle node of any family. It reports its health each second, and ends on a failure."""

import gc
from collections.abc import Callable
from functools import partial

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rclpy.clock import Clock
from rclpy.duration import Duration
from rclpy.lifecycle import LifecycleNode, TransitionCallbackReturn

from bev_perception.errors import GpuError, PerceptionError
from bev_perception.ros.parameters import Parameters
from bev_perception.ros.pipeline_runner import PipelineRunner
from bev_perception.ros.process import forward_logging, run_node
from bev_perception.seam.family import AnyFamily


def run_family(family: AnyFamily) -> int:
    """Run a family's node as this process, and return the exit status."""
    return run_node(partial(ModelNode, family))


class ModelNode(LifecycleNode):
    """A node that loads its model when configured, and subscribes to images when activated."""

    def __init__(self, family: AnyFamily) -> None:
        self._family = family
        self._runner: PipelineRunner | None = None
        self._active = False
        self._failure: Exception | None = None
        """Why the last transition failed, if it did."""
        super().__init__(family.node_name, automatically_declare_parameters_from_overrides=True)
        forward_logging(self)
        defaults = {"image_topics": family.default_topics} if family.default_topics else {}
        self._own_parameters = Parameters(self, family.settings_type, **defaults)
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._report_now = self.create_guard_condition(self._report).trigger
        self.create_timer(1.0, self._report, clock=Clock())  # Simulated time may stand still.
        if self.get_parameter("autostart").value:
            for transition in (self.trigger_configure, self.trigger_activate):
                transition()
                if self._failure:
                    raise self._failure

    def on_configure(self, _: object) -> TransitionCallbackReturn:
        return self._attempt(self._load)

    def on_activate(self, _: object) -> TransitionCallbackReturn:
        return self._attempt(self._start)

    def on_deactivate(self, _: object) -> TransitionCallbackReturn:
        return self._attempt(self._stop)

    def on_cleanup(self, _: object) -> TransitionCallbackReturn:
        result = self._attempt(self._release)
        gc.collect()  # The runner's callbacks hold its model in a cycle.
        return result

    on_shutdown = on_cleanup

    def destroy_node(self) -> None:
        self._release()
        super().destroy_node()

    def _load(self) -> None:
        settings = self._own_parameters.settings
        if not settings.model:
            raise PerceptionError("give model:=DIR, the folder that `bev-perception import` made")
        self._runner = PipelineRunner(self, self._family, settings, on_failure=self._report_now)
        self._own_parameters.freeze(self._family.changeable, self._runner.change)
        # A full collection of what PyTorch has imported would stall several frames.
        gc.collect()
        gc.freeze()

    def _start(self) -> None:
        if self._runner and not self._active:
            self._runner.start()
            self._active = True

    def _stop(self) -> None:
        if self._runner and self._active:
            self._runner.stop()
            self._active = False

    def _release(self) -> None:
        self._stop()
        if self._runner:
            self._runner.close()
            self._runner = None
            self._own_parameters.thaw()
            gc.unfreeze()

    def _attempt(self, transition: Callable[[], None]) -> TransitionCallbackReturn:
        self._failure = None
        try:
            transition()
        except Exception as error:  # rclpy would swallow it.
            self._failure = error
            return TransitionCallbackReturn.FAILURE
        return TransitionCallbackReturn.SUCCESS

    def _report(self) -> None:
        """Publish the diagnostics, or raise a failure from which the node cannot recover."""
        if self._failure and not isinstance(self._failure, PerceptionError):
            raise self._failure
        try:
            if isinstance(self._failure, GpuError):  # Configuring again could not help.
                raise self._failure
            statuses = self._runner.health() if self._runner else [DiagnosticStatus()]
        except Exception as error:
            self._publish([DiagnosticStatus(level=DiagnosticStatus.ERROR, message=str(error))])
            # What a process has just published may be lost when it ends.
            self._diagnostics.wait_for_all_acked(Duration(seconds=1))
            raise
        own_status = statuses[0]
        if self._failure:
            own_status.level = DiagnosticStatus.ERROR
            own_status.message = str(self._failure)
            self.get_logger().error(str(self._failure), throttle_duration_sec=30)
        elif not self._active:
            own_status.level = DiagnosticStatus.WARN
            own_status.message = f"Waiting to be {'activated' if self._runner else 'configured'}"
            statuses = [own_status]
        self._publish(statuses)

    def _publish(self, statuses: list[DiagnosticStatus]) -> None:
        node = self.get_fully_qualified_name()
        for status in statuses:
            status.name = f"{node}: {status.name}" if status.name else node
        array = DiagnosticArray(status=statuses)
        array.header.stamp = self.get_clock().now().to_msg()
        self._diagnostics.publish(array)
