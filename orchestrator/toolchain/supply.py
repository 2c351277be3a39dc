"""Giving the python phase the exact native wheel that was just built."""

import os
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from orchestrator.binaries.names import base_name
from orchestrator.system.files import remove
from orchestrator.toolchain.environments import Environment, is_installed
from orchestrator.wheels.model import StoredWheel, Wheel
from orchestrator.wheels.paths import folder_of


def install_native(native: StoredWheel, environment: Environment) -> Path:
    """Install it, with the names such as libfoo.so that linkers look for. Return its libraries' folder."""
    assert native.manifest
    site = environment.site_packages
    if not is_installed(native, [site]):
        remove(site / native.manifest.package)
        environment.install_files([native])
    for old, new in native.manifest.moved.items():
        alias = site / folder_of(new) / base_name(old)
        if not os.path.lexists(alias):
            _alias(site / new, alias)
    return site / next(iter(native.manifest.library_folders), native.manifest.package)


def copy_libraries(native: Wheel, library_folder: Path, target: Path) -> None:
    """For builds that look only in their own tree. Copies that are there already keep their times."""
    assert native.manifest
    target.mkdir(parents=True, exist_ok=True)
    scripts = set(map(base_name, native.manifest.linker_scripts))
    for path in sorted(library_folder.iterdir(), key=Path.is_symlink):
        copy = target / path.name
        if path.is_file() and path.name not in scripts and path.suffix != ".py" and not _is_current(copy, path):
            remove(copy)
            if path.is_symlink():
                _alias(target / path.readlink().name, copy)
            else:
                shutil.copy2(path, copy)


def search_variables(prefix: Path, library_folder: Path, env: Mapping[str, str]) -> dict[str, str]:
    """Put the native package first wherever CMake and pkg-config look."""
    wanted = {
        "CMAKE_PREFIX_PATH": [prefix],
        "PKG_CONFIG_PATH": [library_folder / "pkgconfig", prefix / "share" / "pkgconfig"],
    }
    return {
        name: os.pathsep.join(filter(None, [*map(str, folders), env.get(name)])) for name, folders in wanted.items()
    }


def _is_current(copy: Path, original: Path) -> bool:
    return copy.exists() and copy.stat().st_mtime_ns == original.stat().st_mtime_ns


def _alias(library: Path, name: Path) -> None:
    if sys.platform == "win32":
        shutil.copy2(library, name)
    else:
        name.symlink_to(library.name)
