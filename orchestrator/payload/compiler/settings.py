"""What split-build tells the front, and what the front tells it."""

from __future__ import annotations

import marshal
import os

# Every Python reads this version of marshal's format. JSON's import alone would double our start-up time.
_FORMAT = 4


class Settings:
    """Those of one compiler in one build."""

    def __init__(self, **fields: object) -> None:
        self.compiler: list[str] = []
        self.is_nvcc = False
        self.launchers: dict[str, list[str]] = {}
        """The user's own programs to run the compiler under, such as sccache. That of "" is for every call."""
        self.folder = ""
        """For this build's own files."""
        self.scripts = ""
        """The folder of the scripts that lead here."""
        self.record = ""
        self.records_reads = False
        """Whether the record is to name the files that each call read."""
        self.ccache = ""
        """The program that stores objects. Without it, calls are only recorded."""
        self.ccache_variables: dict[str, str] = {}
        self.namespace = ""
        """Only builds with the same one share objects."""
        self.base = ""
        """The folder that holds the tree. If it is given, objects do not hold its path."""
        self.memo = ""
        """A folder that the Pythons of one run share, so that only the first preprocesses."""
        self.links = ""
        """The folder that keeps the links of modules, so that their libraries can be taken out."""
        self.way_in: list[str] = []
        """In a container, the command with which the host runs a program here."""
        self.python_flags: list[str] = []
        """Those that setuptools passes because this Python was compiled with them."""
        self.python_prefix = ""
        self.python_marks: list[str] = []
        """How the names of folders spell this Python's version, as in `cpython-312`."""
        vars(self).update(fields)


def marks_of(minor: int) -> list[str]:
    return [f"cpython-3{minor}", f"cp3{minor}", f"py3{minor}", f"python3.{minor}", f"-3.{minor}"]


class CallRecord:
    """One run of a compiler."""

    def __init__(self, **fields: object) -> None:
        self.folder = ""
        self.words: list[str] = []
        """The command, as the build would have run it without us."""
        self.source = ""
        """Empty unless it makes one object of one file."""
        self.output = ""
        self.is_reused = False
        self.obstacle = ""
        """Why its object can never be reused, if that is so."""
        self.flags: list[str] = []
        """Those that shape the object, besides the preprocessor's."""
        self.reads_python = False
        self.text = ""
        """A hash of the preprocessed text."""
        self.hidden_object = ""
        """The hash of its object, if links are kept and it was compiled with hidden visibility."""
        self.reads: list[str] | None = None
        """The source files and headers, if they were asked for and the compiler could tell."""
        vars(self).update(fields)


def save(path: str, value: object) -> None:
    """Other compilers may be reading it."""
    partial = f"{path}.{os.urandom(4).hex()}"
    with open(partial, "wb") as file:
        marshal.dump(value, file, _FORMAT)  # type: ignore[arg-type]
    os.replace(partial, path)


def load(path: str):  # type: ignore[no-untyped-def]
    """Return None if nothing was saved there."""
    try:
        with open(path, "rb") as file:
            return marshal.loads(file.read())
    except FileNotFoundError:
        return None


def append_record(path: str, record: CallRecord) -> None:
    # One write, so that the records of compilers that run side by side do not mix.
    with open(path, "ab", buffering=0) as file:
        file.write(marshal.dumps(vars(record), _FORMAT))


def read_records(path: str) -> list[CallRecord]:
    records = []
    try:
        with open(path, "rb") as file:
            while True:
                records.append(CallRecord(**marshal.load(file)))
    except (FileNotFoundError, EOFError):
        return records
