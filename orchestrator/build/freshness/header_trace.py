"""Making compilers list the headers that they read, where no build tool asks them to, as with plain setuptools."""

import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from orchestrator.build.freshness.build_scripts import top_level_text
from orchestrator.build.freshness.reads import names_in_depfile

_GCC_VARIABLE = "SUNPRO_DEPENDENCIES"
NO_TRACE = {"gcc_trace": os.devnull, "clang_trace": os.devnull}
"""The placeholders, for commands whose headers are of no interest."""


def trace_variables(source: Path, env: Mapping[str, str]) -> dict[str, str]:
    variables = {"CC_PRINT_HEADERS": "1", "CC_PRINT_HEADERS_FILE": "{clang_trace}"}
    names_ccache = any("ccache" in value for name, value in env.items() if name in ("CC", "CXX") or "LAUNCHER" in name)
    # ccache caches nothing when it sees GCC's variable.
    if not names_ccache and not _gets_ccache_unasked(source, env.get("PATH")):
        variables[_GCC_VARIABLE] = "{gcc_trace}"
    return variables


def gcc_trace_variable(placeholders: Mapping[str, str]) -> dict[str, str]:
    """Return GCC's variable, for a build whose ccache does not get to see it."""
    return {_GCC_VARIABLE: placeholders["gcc_trace"]}


@cache
def _gets_ccache_unasked(source: Path, path: str | None) -> bool:
    if "ccache" in os.path.realpath(shutil.which("gcc", path=path) or ""):
        return True
    # Meson looks for it, and so do CMake projects that name it. Both record headers by themselves.
    looks_for_it = (source / "meson.build").exists() or "ccache" in top_level_text(source).lower()
    return looks_for_it and shutil.which("ccache", path=path) is not None


@dataclass(frozen=True)
class HeaderTrace:
    folder: Path

    @property
    def placeholders(self) -> dict[str, str]:
        # GCC would end the file's name at a space, and write somewhere else.
        gcc = os.devnull if " " in str(self.folder) else str(self.folder / "gcc")
        return {"gcc_trace": gcc, "clang_trace": str(self.folder / "clang")}

    def headers(self) -> set[str]:
        return names_in_depfile(self._text("gcc")) | set(self._text("clang").splitlines())

    def _text(self, name: str) -> str:
        path = self.folder / name
        return path.read_text("utf-8", "surrogateescape") if path.exists() else ""
