"""Imports modules, and records how each import went and which files the process has mapped.

Usage: probe.py PLAN REPORT. PLAN is JSON: the modules to import `first`, in order, and those to import `apart`.
REPORT gets one line of JSON for each import, so that a crash loses only its own line.
If PLAN has a `survey`, `survey.py` also records what these processes can see of the project.
"""

import importlib
import importlib.machinery
import json
import os
import signal
import sys

from split_build_survey import SECONDS_IN_A_FORK, Surveyor, in_fork  # type: ignore[import-not-found]

_dlopen_errors: "list[BaseException]" = []


def _watch_extension_loading() -> None:
    """Note the errors of the system's loader. To the code that imports, they look like any other ImportError."""
    loader = importlib.machinery.ExtensionFileLoader
    create_module = loader.create_module

    def watched(self: "importlib.machinery.ExtensionFileLoader", spec: "importlib.machinery.ModuleSpec") -> object:
        try:
            return create_module(self, spec)
        except ImportError as error:
            # Python sets `path` when it cannot open the file, and not when the module's own code raises.
            if error.path and os.path.basename(error.path) == os.path.basename(spec.origin or ""):
                _dlopen_errors.append(error)
            raise

    loader.create_module = watched  # type: ignore[method-assign, assignment]


def _raised_by_ctypes(error: BaseException) -> bool:
    trace = error.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    return isinstance(error, OSError) and trace is not None and trace.tb_frame.f_globals.get("__name__") == "ctypes"


def _loader_message(error: BaseException) -> "str | None":
    """Return what the system's loader said, if it is behind `error`. Packages often wrap it in their own advice."""
    chain: "list[BaseException]" = []
    cause: "BaseException | None" = error
    while cause is not None and cause not in chain:
        if cause in _dlopen_errors or _raised_by_ctypes(cause):
            return str(cause)
        chain.append(cause)
        cause = cause.__cause__ or cause.__context__
    return None


def _mapped_files() -> "list[str]":
    if sys.platform == "linux":
        with open("/proc/self/maps", "rb") as maps:
            return [os.fsdecode(line[line.index(b"/") : -1]) for line in maps if b"/" in line]
    import ctypes

    if sys.platform == "win32":
        handles = (ctypes.c_void_p * 4096)()
        size = ctypes.c_ulong()
        name = ctypes.create_unicode_buffer(32768)
        kernel = ctypes.WinDLL("kernel32")
        kernel.K32EnumProcessModules(ctypes.c_void_p(-1), handles, ctypes.sizeof(handles), ctypes.byref(size))
        used = handles[: size.value // ctypes.sizeof(ctypes.c_void_p)]
        return [name.value for handle in used if kernel.GetModuleFileNameW(ctypes.c_void_p(handle), name, len(name))]
    dyld = ctypes.CDLL(None)
    dyld._dyld_get_image_name.restype = ctypes.c_char_p
    return [os.fsdecode(dyld._dyld_get_image_name(index)) for index in range(dyld._dyld_image_count())]


class _Probe:
    def __init__(self, report: str, survey: "Surveyor | None") -> None:
        self._survey = survey
        # Taken now, because an import may change the working folder.
        self._report = os.path.abspath(report)
        self._here = os.path.realpath(os.getcwd()) + os.sep
        self._is_fork = False

    def attempt(self, module: str) -> bool:
        """Import `module`, report on it, and return whether that worked."""
        record: "dict[str, object]" = {"module": module}
        if sys.modules.get(module):
            self._survey_after(module)
            self._write(record)
            return True
        # A fork has none of its parent's threads, so it can wait for one for ever. The caller then tries afresh.
        if self._is_fork:
            signal.alarm(SECONDS_IN_A_FORK)
        try:
            importlib.import_module(module)
        except BaseException as error:
            record["error"] = f"{type(error).__name__}: {error}"
            record["loader_message"] = _loader_message(error)
        if self._is_fork:
            signal.alarm(0)
        record["mapped"] = sorted(self._portable(path) for path in set(_mapped_files()))
        self._survey_after(module)
        self._write(record)
        return "error" not in record

    def _survey_after(self, module: str) -> None:
        if self._survey:
            self._survey.after_import(module)

    def _write(self, record: "dict[str, object]") -> None:
        with open(self._report, "a", encoding="utf-8", errors="replace") as report:
            report.write(json.dumps(record, ensure_ascii=False) + "\n")

    def _portable(self, path: str) -> str:
        """Make a path relative to the working folder, so that it means the same inside an emulator and outside."""
        path = os.path.realpath(path)
        if path.startswith(self._here):
            path = path[len(self._here) :]
        return path.replace(os.sep, "/")

    def attempt_apart(self, modules: "list[str]", depth: int = 1) -> None:
        """Import each module after its parent packages alone, so that it cannot lean on what a sibling loaded."""
        families: "dict[str, list[str]]" = {}
        for module in modules:
            parts = module.split(".")
            if len(parts) >= depth:
                families.setdefault(".".join(parts[:depth]), []).append(module)
        for head, family in families.items():
            is_loaded = all(module in sys.modules for module in family)
            # Only Linux can fork safely after arbitrary imports. Elsewhere the modules share this process.
            if is_loaded or len(families) == 1 or sys.platform != "linux":
                self._attempt_family(head, family, depth)
                continue
            in_fork(self._attempt_family_in_fork, head, family, depth)

    def _attempt_family_in_fork(self, head: str, family: "list[str]", depth: int) -> None:
        self._is_fork = True
        self._attempt_family(head, family, depth)

    def _attempt_family(self, head: str, family: "list[str]", depth: int) -> None:
        if self.attempt(head):
            self.attempt_apart(family, depth + 1)


def main() -> None:
    with open(sys.argv[1], encoding="utf-8") as file:
        plan = json.load(file)
    survey = Surveyor(plan["survey"]) if plan["survey"] else None
    probe = _Probe(sys.argv[2], survey)
    if sys.platform == "win32":
        # Wine takes this from its registry, whatever the environment says.
        os.environ["LOCALAPPDATA"] = os.path.abspath("cache")
    # The modules under test must not take our arguments for theirs.
    del sys.argv[1:]
    _watch_extension_loading()
    if survey:
        survey.before_imports(plan["first"])
    for module in plan["first"]:
        probe.attempt(module)
    if survey:
        survey.after_main_imports()
    probe.attempt_apart(plan["apart"])
    if survey:
        survey.after_all_imports()
    # Some libraries crash while unloading under an emulator, split or not.
    os._exit(0)


if __name__ == "__main__":
    main()
