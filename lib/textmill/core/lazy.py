"""Lazy imports of the array libraries, which reduce start-up time."""

import importlib
from typing import TYPE_CHECKING, Any

__all__ = ["Array", "Matrix", "np", "pa", "pl", "pq", "sparse", "special"]


class _LazyModule:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("__"):
            raise AttributeError(attribute)
        value = getattr(importlib.import_module(self._name), attribute)
        setattr(self, attribute, value)
        return value


if TYPE_CHECKING:
    import numpy as np
    import polars as pl
    import pyarrow as pa
    import pyarrow.parquet as pq
    from scipy import sparse, special

    Array = np.ndarray[Any, Any]
else:
    np, pl = _LazyModule("numpy"), _LazyModule("polars")
    pa, pq = _LazyModule("pyarrow"), _LazyModule("pyarrow.parquet")
    sparse, special = _LazyModule("scipy.sparse"), _LazyModule("scipy.special")
    Array = Any

Matrix = Any  # a SciPy CSR matrix or a two-dimensional array
