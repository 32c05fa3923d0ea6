"""A managed node that runs a job, reports its health each second, and ends if the job fails."""

import gc
from collections.abc import Callable, Collection
from typing import Any, Generic, Protocol, TypeVar

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rclpy.clock import Clock
from rclpy.duration import Duration
from rclpy.lifecycle import LifecycleNode, TransitionCallbackReturn

from bev_perception.engines.settings import ModelSettings
from bev_perception.errors import GpuError, PerceptionError
from bev_perception.ros.parameters import Parameters
from bev_perception.ros.process import forward_logging

Settings = TypeVar("Settings", bound=ModelSettings)


class Job(Protocol):
    """It lives from configuration to clean-up."""

    changeable: Collection[str]
    """The parameters that `change` applies."""

    def change(self, settings: Any) -> None: ...
    def start(self) -> None: ...
    def stop(self) -> None: ...
    def close(self) -> None: ...

    def health(self) -> list[DiagnosticStatus]:
        """The node's own status comes first. Raises what has ended the job's work."""


class ManagedNode(LifecycleNode, Generic[Settings]):
    def __init__(
        self,
        name: str,
        kind: type[Settings],
        make_job: Callable[["ManagedNode[Settings]", Settings], Job],
        **defaults: object,
    ) -> None:
        self._job: Job | None = None
        self._active = False
        self._failure: Exception | None = None
        super().__init__(name, automatically_declare_parameters_from_overrides=True)
        forward_logging(self)
        self._own_parameters, self._make_job = Parameters(self, kind, **defaults), make_job
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self.report_now = self.create_guard_condition(self._report).trigger
        """For any thread."""
        self.create_timer(1.0, self._report, clock=Clock())  # Simulated time may stand still.
        if self.get_parameter("autostart").value:
            for transition in (self.trigger_configure, self.trigger_activate):
                transition()
                if self._failure:
                    raise self._failure

    def on_configure(self, _: object) -> TransitionCallbackReturn:
        def configure() -> None:
            if not (settings := self._own_parameters.settings).model:
                raise PerceptionError(
                    "give model:=DIR, the folder that `bev-perception import` made"
                )
            self._job = job = self._make_job(self, settings)
            self._own_parameters.freeze(job.changeable, job.change)
            # A full collection of what PyTorch has imported would stall several frames.
            gc.collect()
            gc.freeze()

        return self._attempt(configure)

    def on_activate(self, _: object) -> TransitionCallbackReturn:
        return self._attempt(lambda: self._set_active(True))

    def on_deactivate(self, _: object) -> TransitionCallbackReturn:
        return self._attempt(lambda: self._set_active(False))

    def on_cleanup(self, _: object) -> TransitionCallbackReturn:
        result = self._attempt(self._release)
        gc.collect()  # The job's callbacks hold its model in a cycle.
        return result

    on_shutdown = on_cleanup

    def destroy_node(self) -> None:
        self._release()
        super().destroy_node()

    def _set_active(self, active: bool) -> None:
        if self._job and active != self._active:
            (self._job.start if active else self._job.stop)()
            self._active = active

    def _release(self) -> None:
        self._set_active(False)
        if self._job:
            self._job.close()
            self._job = None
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
        if self._failure and not isinstance(self._failure, PerceptionError):
            raise self._failure
        try:
            if isinstance(self._failure, GpuError):  # Configuring again could not help.
                raise self._failure
            statuses = self._job.health() if self._job else [DiagnosticStatus()]
        except Exception as error:
            self._publish([DiagnosticStatus(level=DiagnosticStatus.ERROR, message=str(error))])
            # What a process has just published may be lost when it ends.
            self._diagnostics.wait_for_all_acked(Duration(seconds=1))
            raise
        if self._failure:
            statuses[0].level, statuses[0].message = DiagnosticStatus.ERROR, str(self._failure)
            self.get_logger().error(str(self._failure), throttle_duration_sec=30)
        elif not self._active:
            del statuses[1:]
            statuses[0].level = DiagnosticStatus.WARN
            statuses[0].message = f"Waiting to be {'activated' if self._job else 'configured'}"
        self._publish(statuses)

    def _publish(self, statuses: list[DiagnosticStatus]) -> None:
        for status in statuses:
            status.name = ": ".join(filter(None, [self.get_fully_qualified_name(), status.name]))
        array = DiagnosticArray(status=statuses)
        array.header.stamp = self.get_clock().now().to_msg()
        self._diagnostics.publish(array)
