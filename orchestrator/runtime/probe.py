"""Imports modules, then records which files the process has mapped. Usage: probe.py OUTPUT MODULE..."""

import importlib
import json
import os
import sys


def mapped_files() -> "list[str]":
    if sys.platform == "linux":
        with open("/proc/self/maps", "rb") as maps:
            return [os.fsdecode(line[line.index(b"/") : -1]) for line in maps if b"/" in line]
    import ctypes

    if sys.platform == "win32":
        handles = (ctypes.c_void_p * 4096)()
        size, name = ctypes.c_ulong(), ctypes.create_unicode_buffer(32768)
        kernel = ctypes.WinDLL("kernel32")
        kernel.K32EnumProcessModules(ctypes.c_void_p(-1), handles, ctypes.sizeof(handles), ctypes.byref(size))
        used = handles[: size.value // ctypes.sizeof(ctypes.c_void_p)]
        return [name.value for handle in used if kernel.GetModuleFileNameW(ctypes.c_void_p(handle), name, len(name))]
    dyld = ctypes.CDLL(None)
    dyld._dyld_get_image_name.restype = ctypes.c_char_p
    return [os.fsdecode(dyld._dyld_get_image_name(index)) for index in range(dyld._dyld_image_count())]


def main() -> None:
    for module in sys.argv[2:]:
        importlib.import_module(module)
    # Relative to the working folder, so that a path means the same inside an emulator and outside it.
    here = os.path.realpath(os.getcwd()) + os.sep
    paths = {os.path.realpath(path) for path in mapped_files()}
    with open(sys.argv[1], "w", encoding="utf-8") as output:
        json.dump(
            sorted((path[len(here) :] if path.startswith(here) else path).replace(os.sep, "/") for path in paths),
            output,
        )
    # Some libraries crash while unloading under an emulator, split or not.
    os._exit(0)


if __name__ == "__main__":
    main()
