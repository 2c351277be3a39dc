"""For the tests of `check`: its findings in this process, the real loaders, and wheels that exist only on paper."""

import os
import sys
import zipfile
from pathlib import Path

from kit import CP, compile_to, make_wheel, require, run
from packaging.tags import parse_tag

import orchestrator
from orchestrator.audit.check.contents import platform_tag_findings
from orchestrator.audit.check.interpreters import interpreter_findings
from orchestrator.audit.check.static import check_together
from orchestrator.formats.binaries.model import Binary, Import, Need
from orchestrator.formats.wheels.file import WheelFile
from orchestrator.formats.wheels.metadata import Metadata
from orchestrator.formats.wheels.model import Wheel, by_path
from orchestrator.formats.wheels.sets import WheelSet

ARCH = os.uname().machine
MANYLINUX = f"{CP}-{CP}-manylinux_2_36_{ARCH}"
MUSLLINUX = f"{CP}-{CP}-musllinux_1_2_{ARCH}"
WINDOWS_TAG = "cp311-cp311-win_amd64"
MACOS_TAG = "cp311-cp311-macosx_11_0_arm64"

_OPENER = """#include <dlfcn.h>
#include <stdio.h>
int main(int count, char **paths) {
    for (int at = 1; at < count; at++)
        if (!dlopen(paths[at], RTLD_NOW)) { puts(dlerror()); return 1; }
}"""


def found(*wheels):
    """The findings about wheel files or paper wheels, less what only PyPI minds."""
    if isinstance(wheels[0], Path):
        findings = orchestrator.check_wheels(wheels)
    else:
        findings = check_together(WheelSet(wheels)).findings
        for wheel in wheels:
            findings += [*platform_tag_findings(wheel), *interpreter_findings(wheel)]
    return [finding for finding in findings if not finding.code.startswith("pypi-")]


def verdicts(*wheels):
    return {(finding.severity, finding.code) for finding in found(*wheels)}


def errors(*wheels):
    return [finding for finding in found(*wheels) if finding.severity == "error"]


def error_codes(*wheels):
    return {finding.code for finding in errors(*wheels)}


class RealLoader:
    """Opens files one after the other in one process, as Python would."""

    def __init__(self, folder, compiler, tag, runner=()):
        require(compiler, *runner[:1])
        self.tag = tag
        self._command = [*runner, compile_to(folder / "open", _OPENER, "-ldl", compiler=[compiler])]

    def refusal(self, *paths):
        """Return the loader's message, or None if all were opened."""
        done = run(*self._command, *paths, status=None)
        return done.stdout + done.stderr if done.returncode else None


def wheel_of_tree(folder, tag=MANYLINUX, sources=None, **options):
    """Pack the libraries under `folder` where they lie, so that the wheel and the real loader see one layout."""
    files = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*.so*") if path.is_file()}
    return make_wheel(folder, {**files, **(sources or {})}, tag=tag, **options)


def import_failure(folder, module, *wheels):
    """Unpack the wheels and import the module. Return what Python complained of, or None."""
    for wheel in wheels:
        zipfile.ZipFile(wheel).extractall(folder / "site")
    done = run(sys.executable, "-BS", "-c", f"import {module}", cwd=folder / "site", status=None)
    return done.stderr if done.returncode else None


def paper_binary(needs=(), imports=(), exports=(), format="elf", arch="x86_64", **fields):
    return Binary(
        format=format,
        arch=arch,
        needs=tuple(Need(need) if isinstance(need, str) else need for need in needs),
        imports=tuple(Import(symbol) if isinstance(symbol, str) else symbol for symbol in imports),
        read_exports=lambda: exports,
        extension=any(name.startswith(("PyInit_", "PyModExport_")) for name in exports),
        **fields,
    )


def paper_module(needs=(), imports=(), name="_C", **fields):
    return paper_binary(needs, imports, [f"PyInit_{name}"], **fields)


def paper_wheel(files, tag="cp311-cp311-manylinux_2_28_x86_64", name="demo", version="1.0", headers="", manifest=None):
    """A value of `files` is a Binary, or text."""

    def file(path, content):
        if isinstance(content, Binary):
            return WheelFile.of(path, b"", 0o755)._replace(binary=content)
        return WheelFile.of(path, content)

    metadata = Metadata.parse(f"Metadata-Version: 2.4\nName: {name}\nVersion: {version}\n{headers}".encode())
    members = by_path(file(path, content) for path, content in files.items())
    path = Path(f"{name.replace('-', '_')}-{version}-{tag}.whl")
    return Wheel(metadata=metadata, tags=parse_tag(tag), files=members, manifest=manifest).stored_at(path)
