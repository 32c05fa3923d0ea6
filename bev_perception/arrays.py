"""Names for the array types of signatures."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
"""A NumPy array of any shape and element type."""
Transform = Array
"""A rigid 4x4 float64 matrix. `a_from_b` takes points in frame b to frame a."""
