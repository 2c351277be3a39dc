"""What a target system supplies. This is data about the wheel's platform; the host is never asked."""

import json
import re
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from orchestrator.binaries.model import PYTHON_LIBRARY, Binary
from orchestrator.binaries.names import base_name
from orchestrator.wheels.platforms import Platform

_HERE = Path(__file__).parent


@dataclass(frozen=True)
class Policy:
    """One manylinux or musllinux level, for one architecture."""

    tags: tuple[str, ...]
    libraries: frozenset[str]
    versions: dict[str, list[str]]

    def allows(self, version: str) -> bool:
        family, _, number = version.partition("_")
        return family not in self.versions or number in self.versions[family]


@cache
def _data() -> dict[str, Any]:
    return tomllib.loads((_HERE / "system.toml").read_text(encoding="utf-8"))


@cache
def _pattern(key: str) -> re.Pattern[str]:
    return re.compile("|".join(_data()[key]), re.I if key in ("host", "windows") else 0)


@cache
def _words(file: str) -> frozenset[str]:
    return frozenset((_HERE / file).read_text(encoding="utf-8").split())


@cache
def policies(platform: Platform) -> list[Policy]:
    """From the oldest system to the newest."""
    spec = find_spec("auditwheel")
    assert spec and spec.origin
    name = "musllinux-policy.json" if platform.musl else "manylinux-policy.json"
    levels = json.loads((Path(spec.origin).parent / "policy" / name).read_bytes())
    arch = platform.archs[0]
    return [
        Policy(
            tuple(f"{name}_{arch}" for name in (level["name"], *level["aliases"])),
            frozenset(level["lib_whitelist"]),
            level["symbol_versions"][arch],
        )
        for level in sorted(levels, key=lambda level: -level["priority"])
        if arch in level["symbol_versions"]
    ]


def is_system_library(name: str, platform: Platform) -> bool:
    if platform.system == "macos":
        return bool(_pattern("macos").match(name) or PYTHON_LIBRARY.search(name))
    if platform.system == "windows":
        listed = name.lower().removesuffix(".dll") in _words("windows_dlls.txt")
        return listed or bool(_pattern("windows").match(name) or PYTHON_LIBRARY.search(name))
    levels = policies(platform)
    is_loader = name.startswith(("ld-", "ld64", "libc.musl"))
    return is_c_runtime(name) if is_loader or not levels else name in levels[-1].libraries


def is_c_runtime(name: str) -> bool:
    return _pattern("c-runtime").match(name) is not None


def is_c_runtime_symbol(name: str) -> bool:
    return name in _words("c_runtime_symbols.txt") or _pattern("c-runtime-symbols").match(name) is not None


def is_host_library(name: str) -> bool:
    return _pattern("host").match(base_name(name)) is not None


def may_ship_libraries(requirement: str) -> bool:
    return requirement not in _data()["no-libraries"].split()


def beyond_policy(binaries: Iterable[Binary], policy: Policy, platform: Platform) -> list[str]:
    """The system libraries and symbol versions that `binaries` need and `policy` does not have."""
    excess = set()
    for binary in binaries:
        newer = policies(platform)[-1].libraries - policy.libraries
        excess |= {need.name for need in binary.needs} & newer
        excess |= {
            version
            for library, version in binary.versions_needed
            if not policy.allows(version) and is_system_library(library, platform)
        }
    return sorted(excess)
