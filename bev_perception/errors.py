"""The errors that users see as a message, without a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager


class PerceptionError(Exception):
    """Something the user can put right. The message names the cause."""


class InputError(PerceptionError):
    """A camera or TF message that cannot be used. Later ones may be fine."""


class SetupError(InputError):
    """A camera's calibration, mounting or format is at fault, so its later images will fail too."""


class GpuError(PerceptionError):
    """CUDA has failed, and only a new process can use the GPU again."""


class UnavailableError(PerceptionError):
    """A library or a GPU is absent, or cannot do this kind of work. Nothing has failed."""


class ImageError(InputError):
    """One image of a frame cannot be used. The others may be fine."""

    def __init__(self, camera: int, cause: InputError) -> None:
        super().__init__(str(cause))
        self.camera = camera
        """The index of the camera that sent the image."""
        self.cause = cause


@contextmanager
def blamed_on(camera: int) -> Iterator[None]:
    """Turn an `InputError` of the block into an `ImageError` that names the camera."""
    try:
        yield
    except InputError as error:
        raise ImageError(camera, error) from error
