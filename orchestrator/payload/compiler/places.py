"""The folders whose paths differ from one Python's build to another's, and from one clone to another."""

from __future__ import annotations

import os

from .call import FOLDER_FLAGS, Call
from .settings import Settings


class Places:
    def __init__(self, call: Call, settings: Settings) -> None:
        self.working_folder = os.getcwd()
        self._base, self._python_prefix = settings.base, settings.python_prefix
        self.names: dict[str, str] = {}
        """What debug information is to call each folder. Inner folders come later."""
        self._temporary: dict[str, str] = {}
        """The folders outside the tree that have another path in each build, with their names."""
        if settings.base:
            self._temporary = self._temporary_folders(call, is_in_container=bool(settings.way_in))
            self.names = {settings.base: ".", self.working_folder: ".", **self._temporary}
            for path in (*call.values_of(*FOLDER_FLAGS, "-include", "-include-pch"), call.source):
                self._name_folder_of_python(path, settings.python_marks)
        self._folders = [*self.names, *self._pythons_own(call)]
        self._innermost_first = sorted(self._folders, key=len, reverse=True)
        self.names = dict(sorted(self.names.items(), key=lambda pair: len(pair[0])))

    def _temporary_folders(self, call: Call, is_in_container: bool) -> dict[str, str]:
        """A backend may build in one. In a container, the packages that the build requires lie in another."""
        folders = {self.working_folder: "."}
        for path in call.values_of(*FOLDER_FLAGS) if is_in_container else ():
            before, found, _ = path.partition("/site-packages/")
            if found:
                folders[f"{before}/site-packages"] = "site-packages"
        return {folder: name for folder, name in folders.items() if not f"{folder}/".startswith(f"{self._base}/")}

    def _name_folder_of_python(self, path: str, marks: list[str]) -> None:
        """As `build/temp.linux-x86_64-cpython-312` is, or an environment's `lib/python3.12`."""
        own = next((folder for folder in (self.working_folder, self._base) if path.startswith(f"{folder}/")), "")
        if os.path.isabs(path) and not own:
            return
        for mark in marks:
            before, found, after = path[len(own) :].rpartition(mark)
            if found and not after[:1].isdigit():
                name = ("." if own else "") + before + "3"
                self.names[own + before + mark] = name.replace(mark, "3")
                return

    def _pythons_own(self, call: Call) -> list[str]:
        folders = call.values_of(*FOLDER_FLAGS)
        return [folder for folder in folders if self.is_pythons(f"{folder}/") and not folder.startswith(self._base)]

    def is_pythons(self, path: str) -> bool:
        """Whether it is among the interpreter's own headers. The system's Python shares its prefix with all else."""
        if self._python_prefix in ("/usr", "/usr/local"):
            return path.startswith((f"{self._python_prefix}/include/python3", f"{self._python_prefix}/include/pypy"))
        return path.startswith(f"{self._python_prefix}/include/")

    @property
    def flags(self) -> list[str]:
        """What makes the compiler write no path of this tree into the object. Where two apply, the later wins."""
        if not self._base:
            return []
        flags = [f"-fdebug-prefix-map={folder}={name}" for folder, name in self.names.items()]
        flags += [f"-fmacro-prefix-map={folder}/={name}/" for folder, name in self._temporary.items()]
        return [*flags, f"-fmacro-prefix-map={self._base}={self.way_to_base}"]

    @property
    def way_to_base(self) -> str:
        """__FILE__ starts with this, and so still leads to the file from where it was compiled."""
        is_inside = self._base and self.working_folder.startswith(f"{self._base}/")
        return os.path.relpath(self._base) if is_inside else "."

    def as_in_object(self, path: str) -> str:
        for folder in reversed(self.names):
            if path.startswith(folder):
                return self.names[folder] + path[len(folder) :]
        return path

    def without_base(self, flag: str) -> str:
        return flag.replace(self._base, ".") if self._base else flag

    def portable(self, path: str) -> tuple[int, str]:
        """Return the number of the folder that holds a path, or -1, and the rest of the path."""
        for folder in self._innermost_first:
            if path.startswith(folder):
                return self._folders.index(folder), path[len(folder) :]
        return -1, path

    def local(self, number: int, rest: str) -> str:
        """Undo `portable`, for this build."""
        return self._folders[number] + rest if number >= 0 else rest
