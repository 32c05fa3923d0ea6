"""A CUDA stream, with the memory, kernel launches and graphs that use it."""

from __future__ import annotations

import copy
import ctypes
import math
import threading
import weakref
from collections.abc import Callable, Sequence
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
"""The size of a grid or a block, along x or along several axes."""

CAPTURING = threading.Lock()
"""The lock that is held while a graph is captured.

A thread that may wait for the whole device takes it too, since that would break a capture.
"""

_THREADS_PER_BLOCK = 128
"""The size of the blocks that `KernelModule.over` launches."""


def _checked(result: tuple[Any, ...]) -> Any:
    """Return the value or values of a driver call, or raise GpuError if its status is a failure."""
    status, *values = result
    if status != driver.CUresult.CUDA_SUCCESS:
        raise GpuError(f"CUDA failed with {status.name}")
    return values[0] if len(values) == 1 else values


def _release_with(owner: object, release: Callable[[Any], object], handle: object) -> None:
    """Release a driver's handle when its owner is garbage collected, but not at exit."""
    finaliser = weakref.finalize(owner, release, handle)
    finaliser.atexit = False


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
    """A contiguous array on the GPU. Copies are queued on its stream, and are not waited for."""

    def __init__(self, gpu: CudaStream, shape: tuple[int, ...], dtype: DTypeLike) -> None:
        self.gpu = gpu
        self.shape = shape
        self.dtype = np.dtype(dtype)
        self.nbytes = math.prod(shape) * self.dtype.itemsize
        self.pointer = int(_checked(driver.cuMemAlloc(max(self.nbytes, 1))))
        self._owner: DeviceArray | None = None
        """The array that this one is a view of, which must outlive it."""
        _release_with(self, driver.cuMemFree, self.pointer)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        read_only = False
        data = self.pointer, read_only
        return {"shape": self.shape, "typestr": self.dtype.str, "data": data, "version": 3}

    def viewed_as(self, shape: tuple[int, ...], dtype: DTypeLike, offset: int = 0) -> DeviceArray:
        """Return an array over the same memory, from `offset` bytes on."""
        view = copy.copy(self)
        view.shape = shape
        view.dtype = np.dtype(dtype)
        view.nbytes = math.prod(shape) * view.dtype.itemsize
        view.pointer = self.pointer + offset
        view._owner = self
        assert offset + view.nbytes <= self.nbytes
        return view

    def upload(self, host: Array) -> None:
        """Copy a contiguous host array to the start of this one."""
        assert host.flags.c_contiguous
        assert host.nbytes <= self.nbytes
        stream = self.gpu.stream_handle
        _checked(driver.cuMemcpyHtoDAsync(self.pointer, host.ctypes.data, host.nbytes, stream))

    def copy_rows(self, source: Any, first_row: int) -> None:
        """Copy the whole of another device array into this one, from `first_row` on."""
        offset = first_row * self.nbytes // self.shape[0]
        assert offset + source.nbytes <= self.nbytes
        target = self.pointer + offset
        stream = self.gpu.stream_handle
        _checked(driver.cuMemcpyDtoDAsync(target, source.pointer, source.nbytes, stream))

    def download(self, host: Array) -> None:
        """Copy this array to a host array of the same size."""
        assert host.nbytes == self.nbytes
        stream = self.gpu.stream_handle
        _checked(driver.cuMemcpyDtoHAsync(host.ctypes.data, self.pointer, self.nbytes, stream))


class KernelModule:
    """A compiled kernel file, whose kernels launch on one stream."""

    def __init__(self, gpu: CudaStream, name: str, code: Any) -> None:
        self._gpu = gpu
        self._name = name
        self._code = code

    def step(
        self,
        name: str,
        blocks: Extent,
        threads: Extent,
        *arguments: Buffer | float | None,
        shared_bytes: int = 0,
    ) -> Step:
        """Return a step that launches the named kernel.

        Python's ints and floats are passed in 32 bits, and None as a null pointer. The buffers'
        addresses are read at each launch.
        """
        kernel = self._code.get_kernel(name)
        if shared_bytes:
            limit = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            _checked(driver.cuKernelSetAttribute(limit, shared_bytes, kernel.handle, 0))
        config = LaunchConfig(grid=blocks, block=threads, shmem_size=shared_bytes)

        def launch_kernel() -> None:
            launch(self._gpu.stream, config, kernel, *map(_kernel_argument, arguments))

        return NamedStep(self._name, self._gpu, launch_kernel)

    def over(self, name: str, threads: int, batch: int, *arguments: Buffer | float) -> Step:
        """Return a launch with at least that many threads along x, for each example along y."""
        blocks = math.ceil(threads / _THREADS_PER_BLOCK), batch
        return self.step(name, blocks, _THREADS_PER_BLOCK, *arguments)


def _kernel_argument(value: Any) -> object:
    if isinstance(value, int):
        return np.int32(value)
    if isinstance(value, float):
        return np.float32(value)
    if value is None:
        return np.uint64(0)
    return np.uint64(value.pointer)


class CudaStream:
    """A stream on the first device of CUDA_VISIBLE_DEVICES, with that device's properties."""

    def __init__(self) -> None:
        _start_cuda()
        self._device = Device(0)
        self.activate()
        self.stream = self._device.create_stream()
        self.stream_handle = int(self.stream.handle)
        self.name: str = self._device.name
        major, minor = self._device.compute_capability
        self.architecture = f"sm_{major}{minor}"
        self.shared_bytes: int = self._device.properties.max_shared_memory_per_block_optin
        """The most shared memory that one block can have."""
        self.multiprocessors: int = self._device.properties.multiprocessor_count
        self.driver_version: int = _checked(driver.cuDriverGetVersion())

    def new_stream(self) -> CudaStream:
        """Create another stream on the same device."""
        return CudaStream()

    def activate(self) -> None:
        """Make the device current. Each thread must call this before it uses the GPU."""
        self._device.set_current()

    def use_stream(self, handle: int) -> None:
        """Queue all later work on the stream with this handle, which another library owns."""
        self.activate()
        if handle != self.stream_handle:
            self.stream = Stream.from_handle(handle)
            self.stream_handle = handle

    def clear(self, address: int, size: int) -> None:
        """Queue the zeroing of `size` bytes of device memory."""
        if size:
            _checked(driver.cuMemsetD8Async(address, 0, size, self.stream_handle))

    def wait(self) -> None:
        """Block until all the work on this stream is done."""
        _checked(driver.cuStreamSynchronize(self.stream_handle))

    def wait_for(self, other: CudaStream) -> None:
        """Make later work on this stream wait for what is on the other so far."""
        self.stream.wait(other.stream)

    def event(self) -> Any:
        """Create a timing event for `mark`."""
        return self._device.create_event(options=EventOptions(True))

    def mark(self, event: Any) -> None:
        """Record an event in the graph that is being captured.

        After a run, one event less another is the time between them in milliseconds.
        """
        external = driver.CUevent_record_flags.CU_EVENT_RECORD_EXTERNAL
        _checked(driver.cuEventRecordWithFlags(event.handle, self.stream_handle, external))

    def used_bytes(self) -> int:
        """Return the memory in use on the whole device, by every context and process."""
        free, total = _checked(driver.cuMemGetInfo())
        return total - free

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> DeviceArray:
        """Allocate device memory, and queue its zeroing."""
        array = DeviceArray(self, shape, dtype)
        self.clear(array.pointer, array.nbytes)
        return array

    def pinned(self, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        """Allocate zeroed host memory that a graph can copy to and from."""
        size = math.prod(shape) * np.dtype(dtype).itemsize
        pointer = int(_checked(driver.cuMemAllocHost(max(size, 1))))
        memory = (ctypes.c_char * size).from_address(pointer)
        _release_with(memory, driver.cuMemFreeHost, pointer)
        ctypes.memset(pointer, 0, size)
        return np.frombuffer(memoryview(memory), dtype).reshape(shape)

    def kernels(self, name: str | Path, **constants: int) -> KernelModule:
        """Compile a kernel file for this device, with the constants as macros."""
        code = compile_kernels(name, constants, self.architecture)
        return KernelModule(self, Path(name).stem, code)

    def capture(self, steps: Sequence[Step]) -> Step:
        """Record the steps as a CUDA graph, and return a step that launches it."""
        # The mode is relaxed, so that the garbage collector may free unrelated memory meanwhile.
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

        def launch_graph() -> None:
            _checked(driver.cuGraphLaunch(executable, self.stream_handle))

        _release_with(launch_graph, driver.cuGraphExecDestroy, executable)
        return launch_graph
