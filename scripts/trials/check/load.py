"""Loads binaries of an installed wheel, each in a process of its own, and prints what the loader refused as JSON.

Usage: load.py FILE...    (run it with the environment's Python; paths are relative to site-packages)

A package is imported once and the process then forks for each of its members. That gives each module the same
start as a fresh `import package.module`, at a fraction of the cost.
"""

import ctypes
import importlib
import json
import os
import re
import signal
import sys
import sysconfig
import traceback
from collections import defaultdict

LOADER_MESSAGE = re.compile(
    r".*(cannot open shared object|undefined symbol|version `.*' not found|static TLS|executable stack|invalid ELF).*"
)
SECONDS = 300
SITE = sysconfig.get_path("platlib")


def name_parts(file):
    """The packages on the way to a file, and then its own name. A .pth file may have added a deeper root."""
    path = os.path.join(SITE, file)
    root = max((entry for entry in sys.path if path.startswith(entry + "/")), key=len)
    *folders, name = os.path.relpath(path, root).split("/")
    return [*folders, name.partition(".")[0]]


def refusal(action, argument):
    try:
        action(argument)
    except BaseException:
        found = LOADER_MESSAGE.search(traceback.format_exc())
        return found[0] if found else None
    return None


def in_child(function, *arguments):
    if os.fork() == 0:
        signal.alarm(SECONDS)
        function(*arguments)
        os._exit(0)
    os.wait()


def report(file, failure):
    if failure:
        os.write(RESULTS, json.dumps([file, failure]).encode() + b"\n")


def load_file(file):
    is_module = re.search(r"\.(cpython-[^.]*|abi3)\.so$", file) or not os.path.basename(file).startswith("lib")
    failure = refusal(importlib.import_module, ".".join(name_parts(file))) if is_module else None
    # An import may also have stopped early for some other reason, or have fallen back on Python code.
    report(file, failure or refusal(ctypes.CDLL, os.path.join(SITE, file)))


def load_package(package, files):
    failure = refusal(importlib.import_module, ".".join(package)) if package else None
    inner = defaultdict(list)
    for file in files:
        parts = name_parts(file)
        if failure:
            report(file, failure)
        elif len(parts) == len(package) + 1:
            in_child(load_file, file)
        else:
            inner[parts[len(package)]].append(file)
    for name, members in inner.items():
        in_child(load_package, [*package, name], members)


# What the packages print must not mix with the results.
RESULTS = os.dup(1)
os.dup2(2, 1)
load_package([], sys.argv[1:])
