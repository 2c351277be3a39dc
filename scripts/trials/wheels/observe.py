"""Imports each module in a process of its own, and prints what happened. Usage: observe.py MODULE...

A package is imported once, and the process forks for each module in it.
"""

import importlib
import json
import os
import signal
import sys
from itertools import groupby

# An import that hangs counts as a crash.
SECONDS = 120


def libraries():
    with open("/proc/self/maps") as maps:
        paths = {line[line.index("/") : -1] for line in maps if "/" in line}
    return sorted({os.path.basename(path) for path in paths if ".so" in path and sys.prefix in path})


def attempt(module):
    signal.alarm(SECONDS)
    try:
        importlib.import_module(module)
    except BaseException as error:
        return {"error": type(error).__name__, "detail": str(error)[:300]}
    finally:
        signal.alarm(0)
    return {"error": None, "libraries": libraries()}


def in_child(work):
    reader, writer = os.pipe()
    if not os.fork():
        os.dup2(2, 1)
        with os.fdopen(writer, "w") as pipe:
            json.dump(work(), pipe)
        os._exit(0)
    os.close(writer)
    with os.fdopen(reader) as pipe:
        text = pipe.read()
    os.wait()
    return json.loads(text or "null")


def package_results(package, modules):
    results = {package: attempt(package)}
    for module in modules:
        results[module] = in_child(lambda module=module: attempt(module)) or {"error": "crash", "detail": ""}
    return results


observed = {}
for package, names in groupby(sorted(sys.argv[1:]), lambda name: name.partition(".")[0]):
    modules = list(names)
    crashed = {package: {"error": "crash", "detail": ""}}
    observed |= in_child(lambda package=package, modules=modules: package_results(package, modules)) or crashed
print(json.dumps(observed))
