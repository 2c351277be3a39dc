"""Which files a binary seems to know by name. This reads strings and runs nothing, so it is evidence only."""

import re

from orchestrator.binaries.names import base_name
from orchestrator.binaries.sections import constant_data
from orchestrator.system.files import scratch_folder
from orchestrator.wheels.file import WheelFile

_PATH_LIKE = re.compile(rb"[\w./\\%+{}-]{4,}")
# Compilers leave the names of source files in assertions, and these say nothing about the wheel.
_SOURCE_FILE = re.compile(r"\.(c|cc|cpp|cxx|cu|cuh|h|hh|hpp|inc|inl|rs|f|f90|go|proto|py|pyx|pxd|pxi)$")
_NOT_IN_A_WHEEL = ("/usr/", "/etc/", "/proc/", "/sys/", "/dev/", "/opt/", "/tmp/", "/var/", "/home/", "//")


class BinaryStrings:
    """The names of files and folders in one binary's constant data."""

    def __init__(self, file: WheelFile) -> None:
        self._names: set[str] = set()
        self._folders: set[str] = set()
        for text in _path_like_strings(file):
            if _SOURCE_FILE.search(text) or text.startswith(_NOT_IN_A_WHEEL):
                continue
            self._names.add(base_name(text))
            if "/" in text:
                # "%s/../share/%s" says "share".
                parts = [part for part in text.split("/") if part.strip(".") and not set("%{") & set(part)]
                self._folders.add("/".join(parts))

    def names(self, path: str) -> bool:
        name = base_name(path)
        # A name with no suffix is too easily an ordinary word.
        return "." in name and name in self._names

    def leads_to(self, path: str) -> bool:
        """Whether it names the file, or by a path with a slash in it, a folder that the file lies in."""
        parts = path.split("/")
        # For demo/share/x these are demo/share, share, demo/share/x, share/x and x.
        # "demo" alone is left out, because the top-level package is named everywhere.
        sub_paths = ("/".join(parts[start:end]) for end in range(2, len(parts) + 1) for start in range(end))
        return self.names(path) or not self._folders.isdisjoint(sub_paths)


def _path_like_strings(file: WheelFile) -> set[str]:
    found: set[bytes] = set()
    with scratch_folder() as scratch:
        for chunk in constant_data(file.unpacked or file.extract(scratch / "binary")):
            found.update(_PATH_LIKE.findall(chunk))
    texts = (text.decode().replace("\\", "/") for text in found)
    return {text for text in texts if "." in text or "/" in text}
