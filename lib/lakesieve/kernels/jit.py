"""How kernels are compiled, and the hash that they share."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numpy.typing import NDArray

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])

# Numba turns a sum of signed and unsigned integers into a float, so hashes use only these.
U = np.uint64
GOLDEN = U(0x9E3779B97F4A7C15)


class _Cache(FunctionCache):  # type: ignore[misc]
    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba would first import all that it needs to compile, in a third of a second."""
        rtsys.initialize(context)
        return self._load_overload(signature, context)


def kernel(function: Function) -> Function:
    """Compile on first use, cache on disk, and release the GIL: embedded tasks are threads."""
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    compiled._cache = _Cache(function)
    return cast(Function, compiled)


def mixed(value: Any) -> Any:
    """Spread every bit of uint64 values over all 64 (the SplitMix64 finaliser)."""
    value = (value ^ (value >> U(30))) * U(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> U(27))) * U(0x94D049BB133111EB)
    return value ^ (value >> U(31))


mix = kernel(mixed)


@kernel
def table_size(entries: int) -> int:
    """The slots of an open-addressing table that stays under two thirds full."""
    size = 16
    while size * 2 < entries * 3:
        size *= 2
    return size
