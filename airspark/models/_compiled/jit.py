"""How kernels are compiled, and where their machine code is kept between processes."""

import hashlib
import os
import stat
import tempfile
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import caching
from numba.extending import register_jitable
from numpy.typing import ArrayLike, DTypeLike

# A change to any of these must discard the cache; numba would watch only each kernel's own file.
_SOURCES = ("jit.py", "simd.py", "backprop.py", "kernels.py", "solver.py")
# Kernels allocate nothing, so they go without reference counting (_nrt), which is slow in inner loops.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use, or load what an earlier process compiled."""
    compiled: Any = numba.njit(nogil=True, **_OPTIONS)(function)
    if cache_folder():
        compiled._cache = _Cache(function)
    return compiled


def inlined(function: Callable[..., Any], **options: Any) -> Any:
    """A part of a kernel, which Python cannot call."""
    return register_jitable(forceinline=True, **_OPTIONS, **options)(function)


def inlined_sum(function: Callable[..., Any]) -> Any:
    """As `inlined`, for a loop whose sum may be regrouped so that it vectorises."""
    return inlined(function, fastmath={"reassoc"})


def dense(values: ArrayLike, dtype: DTypeLike = np.float32) -> np.ndarray:
    """The one kind of array that kernels take: strided or read-only ones would each be compiled anew."""
    array = np.ascontiguousarray(values, dtype)
    return array if array.flags.writeable else array.copy()


@cache
def cache_folder() -> Path | None:
    """A folder that only this user can write, or None: numba unpickles whatever it finds there.

    numba's own places do not serve executors, where the package is a new zip in every job and the home
    may be read-only.
    """
    try:
        folder = Path(os.environ.get("NUMBA_CACHE_DIR") or tempfile.gettempdir(), f"airspark-{os.getuid()}")
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        found = folder.lstat()
    except (OSError, AttributeError):  # Windows has no getuid
        return None
    private = found.st_uid == os.getuid() and found.st_mode & ~stat.S_ISGID == stat.S_IFDIR | 0o700
    return folder / _source_hash() if private and os.access(folder, os.W_OK) else None


def _source_hash() -> str:
    sources = b"".join(files(__package__).joinpath(name).read_bytes() for name in _SOURCES)
    return hashlib.sha256(sources + numba.__version__.encode()).hexdigest()[:16]


class _Locator(caching._CacheLocator):
    def get_cache_path(self) -> str:
        return str(cache_folder())

    def get_source_stamp(self) -> str:
        return ""  # the folder's name is the stamp

    def get_disambiguator(self) -> str:
        return "0"

    @classmethod
    def from_function(cls, *_: object) -> "_Locator":
        return cls()


class _Store(caching.CompileResultCacheImpl):
    _locator_classes: list[Any] = [_Locator]  # noqa: RUF012


class _Cache(caching.FunctionCache):
    _impl_class = _Store

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        # numba numbers its files, so two executors that compile at once could swap each other's code.
        self._cache_file._data_name_pattern = f"{function.__name__}-{uuid.uuid4().hex}.{{number}}.nbc"

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            # Not `load_overload`, which first spends half a second on what only a compilation needs.
            return self._load_overload(sig, target_context)
        except Exception:  # A damaged pickle can raise anything. Without the index, all is compiled anew.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):  # A full disk, or a folder emptied meanwhile, only costs a compilation.
            super().save_overload(sig, data)
