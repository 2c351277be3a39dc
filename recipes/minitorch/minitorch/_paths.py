"""The files that are found by path, not by linking."""

import ctypes
import os

_PACKAGE = os.path.dirname(os.path.abspath(__file__))


def _find(path):
    return os.path.join(_PACKAGE, path)


def load_global_deps():
    ctypes.CDLL(_find("lib/libminitorch_global_deps.so"), mode=ctypes.RTLD_GLOBAL)


def shm_manager():
    """The path of the shared-memory manager."""
    return _find("bin/minitorch_shm_manager")
