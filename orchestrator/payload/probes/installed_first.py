"""Makes the installed packages win over folders of the same names, wherever those are on `sys.path`.

Test runners put a checkout's root, or its `src`, first on the path. The tests would then miss the wheels.
"""

import importlib.machinery
import json
import os
import sys

_HERE = os.path.dirname(os.path.abspath(__file__))

with open(os.path.join(_HERE, "split-build-installed.json"), encoding="utf-8") as _file:
    _FOLDER_OF: "dict[str, str]" = json.load(_file)


class _InstalledFirst:
    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> "importlib.machinery.ModuleSpec | None":
        if name not in _FOLDER_OF:
            return None
        folder = os.path.normpath(os.path.join(_HERE, _FOLDER_OF[name]))
        return importlib.machinery.PathFinder.find_spec(name, [folder])


def start() -> None:
    sys.meta_path.insert(0, _InstalledFirst)
