"""One CUDA device and stream: memory, kernel launches and graphs."""

from __future__ import annotations

import copy
import ctypes
import math
import threading
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from cuda.bindings import driver
from cuda.core import Device, EventOptions, LaunchConfig, Stream, launch
from numpy.typing import DTypeLike

from bev_perception.arrays import Array
from bev_perception.compute.compiler import compile_kernels
from bev_perception.compute.program import Buffer, NamedStep, Step
from bev_perception.errors import GpuError, UnavailableError

Extent = int | tuple[int, ...]
_BLOCK = 128
CAPTURING = threading.Lock()
"""A thread that may wait for the whole device takes it, since that would break a capture."""


def _checked(result: tuple[Any, ...]) -> Any:
    status, *values = result
    if status != driver.CUresult.CUDA_SUCCESS:
        raise GpuError(f"CUDA failed with {status.name}")
    return values[0] if len(values) == 1 else values


def _start_cuda() -> None:
    """Start the driver, and tell a machine that has no GPU from one whose GPU has failed."""
    absent = UnavailableError("no CUDA GPU and driver were found")
    try:
        [status] = driver.cuInit(0)
    except RuntimeError as error:  # The driver's library is not installed.
        raise absent from error
    if status in (driver.CUresult.CUDA_ERROR_NO_DEVICE, driver.CUresult.CUDA_ERROR_STUB_LIBRARY):
        raise absent
    _checked((status,))


class DeviceArray:
    """A contiguous array on the GPU. Copies are queued on the GPU's stream."""

    def __init__(self, gpu: CudaStream, shape: tuple[int, ...], dtype: DTypeLike) -> None:
        self.gpu, self.shape, self.dtype = gpu, shape, np.dtype(dtype)
        self.nbytes = math.prod(shape) * self.dtype.itemsize
        self.pointer = int(_checked(driver.cuMemAlloc(max(self.nbytes, 1))))
        self._owner: DeviceArray | None = None
        weakref.finalize(self, driver.cuMemFree, self.pointer).atexit = False

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        data = self.pointer, False
        return {"shape": self.shape, "typestr": self.dtype.str, "data": data, "version": 3}

    def viewed_as(self, shape: tuple[int, ...], dtype: DTypeLike, offset: int = 0) -> DeviceArray:
        """The same memory, from that many bytes on."""
        view = copy.copy(self)
        view.shape, view.dtype, view._owner = shape, np.dtype(dtype), self
        view.nbytes, view.pointer = math.prod(shape) * view.dtype.itemsize, self.pointer + offset
        assert offset + view.nbytes <= self.nbytes
        return view

    def upload(self, host: Array) -> None:
        """Copy a contiguous array to the start of this one."""
        assert host.flags.c_contiguous
        assert host.nbytes <= self.nbytes
        source, stream = host.ctypes.data, self.gpu.stream_handle
        _checked(driver.cuMemcpyHtoDAsync(self.pointer, source, host.nbytes, stream))

    def copy_rows(self, source: Any, first_row: int) -> None:
        offset = first_row * self.nbytes // self.shape[0]
        assert offset + source.nbytes <= self.nbytes
        target, stream = self.pointer + offset, self.gpu.stream_handle
        _checked(driver.cuMemcpyDtoDAsync(target, source.pointer, source.nbytes, stream))

    def download(self, host: Array) -> None:
        assert host.nbytes == self.nbytes
        target, stream = host.ctypes.data, self.gpu.stream_handle
        _checked(driver.cuMemcpyDtoHAsync(target, self.pointer, self.nbytes, stream))


class KernelModule:
    """A compiled file of plugins/."""

    def __init__(self, gpu: CudaStream, name: str, code: Any) -> None:
        self._gpu, self._name, self._code = gpu, name, code

    def step(
        self,
        name: str,
        blocks: Extent,
        threads: Extent,
        *arguments: Buffer | float | None,
        shared_bytes: int = 0,
    ) -> Step:
        """A launch of one kernel. Python's ints and floats are passed in 32 bits."""
        kernel = self._code.get_kernel(name)
        if shared_bytes:
            limit = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            _checked(driver.cuKernelSetAttribute(limit, shared_bytes, kernel.handle, 0))
        config = LaunchConfig(grid=blocks, block=threads, shmem_size=shared_bytes)
        return NamedStep(
            self._name,
            self._gpu,
            lambda: launch(self._gpu.stream, config, kernel, *map(_kernel_argument, arguments)),
        )

    def over(self, name: str, threads: int, batch: int, *arguments: Buffer | float) -> Step:
        """A launch with at least that many threads along x, for each example along y."""
        return self.step(name, (math.ceil(threads / _BLOCK), batch), _BLOCK, *arguments)


def _kernel_argument(value: Any) -> object:
    if isinstance(value, int | float):
        return np.int32(value) if isinstance(value, int) else np.float32(value)
    return np.uint64(0 if value is None else value.pointer)


class CudaStream:
    """The first device of CUDA_VISIBLE_DEVICES."""

    def __init__(self) -> None:
        _start_cuda()
        self._device = Device(0)
        self.activate()
        self.stream = self._device.create_stream()
        self.stream_handle = int(self.stream.handle)
        self.name: str = self._device.name
        self.architecture = "sm_{}{}".format(*self._device.compute_capability)
        self.shared_bytes: int = self._device.properties.max_shared_memory_per_block_optin
        """The most that one block can have."""
        self.multiprocessors: int = self._device.properties.multiprocessor_count
        self.driver_version: int = _checked(driver.cuDriverGetVersion())

    def new_stream(self) -> CudaStream:
        """The same device with another stream."""
        return CudaStream()

    def activate(self) -> None:
        """Each thread must call this before it uses the GPU."""
        self._device.set_current()

    def use_stream(self, handle: int) -> None:
        """Another library's, from now on."""
        self.activate()
        if handle != self.stream_handle:
            self.stream, self.stream_handle = Stream.from_handle(handle), handle

    def clear(self, address: int, size: int) -> None:
        if size:
            _checked(driver.cuMemsetD8Async(address, 0, size, self.stream_handle))

    def wait(self) -> None:
        _checked(driver.cuStreamSynchronize(self.stream_handle))

    def wait_for(self, other: CudaStream) -> None:
        """Later work on this stream waits for what is on the other so far."""
        self.stream.wait(other.stream)

    def event(self) -> Any:
        """For `mark`."""
        return self._device.create_event(options=EventOptions(True))

    def mark(self, event: Any) -> None:
        """In a graph that is being captured. One event less another is then in milliseconds."""
        external = driver.CUevent_record_flags.CU_EVENT_RECORD_EXTERNAL
        _checked(driver.cuEventRecordWithFlags(event.handle, self.stream_handle, external))

    def used_bytes(self) -> int:
        """Of the whole device, with every context and process on it."""
        free, total = _checked(driver.cuMemGetInfo())
        return total - free

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> DeviceArray:
        array = DeviceArray(self, shape, dtype)
        self.clear(array.pointer, array.nbytes)
        return array

    def pinned(self, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        """Zeroed host memory that a graph can copy to and from."""
        size = math.prod(shape) * np.dtype(dtype).itemsize
        pointer = int(_checked(driver.cuMemAllocHost(max(size, 1))))
        memory = (ctypes.c_char * size).from_address(pointer)
        weakref.finalize(memory, driver.cuMemFreeHost, pointer).atexit = False
        ctypes.memset(pointer, 0, size)
        return np.frombuffer(memoryview(memory), dtype).reshape(shape)

    def kernels(self, name: str | Path, **constants: int) -> KernelModule:
        return KernelModule(
            self, Path(name).stem, compile_kernels(name, constants, self.architecture)
        )

    def capture(self, steps: Sequence[Step]) -> Step:
        """Record the steps as a CUDA graph, and return its launch."""
        # Relaxed, so that the garbage collector may free unrelated memory meanwhile.
        mode = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
        with CAPTURING:
            _checked(driver.cuStreamBeginCapture(self.stream_handle, mode))
            try:
                for step in steps:
                    step()
            finally:
                captured = driver.cuStreamEndCapture(self.stream_handle)
        graph = _checked(captured)
        executable = _checked(driver.cuGraphInstantiate(graph, 0))
        _checked(driver.cuGraphDestroy(graph))

        def replay() -> None:
            _checked(driver.cuGraphLaunch(executable, self.stream_handle))

        weakref.finalize(replay, driver.cuGraphExecDestroy, executable).atexit = False
        return replay
