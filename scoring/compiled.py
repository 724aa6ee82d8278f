"""How kernels are compiled, and the array types they take."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]

_Function = TypeVar("_Function", bound=Callable[..., Any])

# Values are clipped to this size, so that sums of their squares stay finite.
LARGEST = 1e100


def kernel(function: _Function) -> _Function:
    """Compile on first use and cache on disk. No fast-math: a replay must match to the bit."""
    try:
        compiled = numba.njit(cache=True, nogil=True, error_model="numpy")(function)
    except RuntimeError:  # no writable cache folder: compile at every start instead
        compiled = numba.njit(nogil=True, error_model="numpy")(function)
    return cast(_Function, compiled)
