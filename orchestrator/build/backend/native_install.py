"""Giving the python phase the exact native wheel that was just built."""

import os
import shutil
import sys
from pathlib import Path
from zipfile import ZipFile

from orchestrator.base import records
from orchestrator.base.files import remove
from orchestrator.formats.binaries.names import base_name
from orchestrator.formats.wheels.file import DATA
from orchestrator.formats.wheels.model import StoredWheel
from orchestrator.formats.wheels.native import NativeWheel
from orchestrator.formats.wheels.paths import folder_of
from orchestrator.host.environments import Environment
from orchestrator.recipe.model import Recipe


def library_folder(native: NativeWheel[StoredWheel], environment: Environment) -> Path:
    manifest = native.manifest
    return environment.site_packages / next(iter(manifest.library_folders), manifest.package)


def outside_folders(recipe: Recipe, environment: Environment) -> list[str]:
    """Return those of the usual places that hold a library which the recipe does not let the native wheel bundle."""
    sites = [environment.site_packages, *map(Path, environment.interpreter.site_folders)]
    folders = [Path(environment.interpreter.executable).parent.with_name("lib"), *map(Path, recipe.repair.search)]
    folders += [site / rule.folder for rule in recipe.repair.external if rule.folder for site in sites]
    globs = [glob for rule in recipe.repair.external for glob in rule.libraries]
    return [str(folder) for folder in folders if any(next(folder.glob(glob), None) for glob in globs)]


def install_native(native: NativeWheel[StoredWheel], environment: Environment) -> None:
    """Install it, with the names such as libfoo.so that linkers look for."""
    wheel, site = native.wheel, environment.site_packages
    record_path = environment.path / "split-build-native.json"
    installed = records.load(record_path, dict[str, str]) or {}
    wanted = {path: file.digest for path, file in wheel.files.items()}
    if installed == wanted:
        return
    remove(record_path)
    if installed.keys() != wanted.keys():
        remove(site / native.manifest.package)
        installed = {}
    if _has_scripts_or_data(wheel):
        environment.install_files([wheel])
        installed = {path: digest for path, digest in wanted.items() if os.path.lexists(site / path)}
    else:
        _unpack_metadata(wheel, site)
    # Not through an installer: unchanged headers must keep their times, or all that includes them is compiled again.
    for path, file in wheel.files.items():
        if installed.get(path) != file.digest and not path.startswith(DATA):
            remove(site / path)
            file.extract(site / path)
    for old, new in native.manifest.moved.items():
        alias = site / folder_of(new) / base_name(old)
        if alias.relative_to(site).as_posix() not in wheel.files:
            _alias(site / new, alias)
    records.save(record_path, wanted)


def copy_libraries(native: NativeWheel[StoredWheel], libraries: Path, target: Path) -> list[Path]:
    """For builds that look only in their own tree. Return the copies made; current ones keep their times."""
    target.mkdir(parents=True, exist_ok=True)
    linker_scripts = {base_name(path) for path in native.manifest.linker_scripts}
    copies = []
    # Links last, so that what they lead to is there.
    for path in sorted(libraries.iterdir(), key=Path.is_symlink):
        copy = target / path.name
        is_library = path.is_file() and path.name not in linker_scripts and path.suffix != ".py"
        if not is_library or _is_current(copy, path):
            continue
        if path.is_symlink():
            _alias(target / path.readlink().name, copy)
        else:
            remove(copy)
            shutil.copy2(path, copy)
        copies.append(copy)
    return copies


def _has_scripts_or_data(wheel: StoredWheel) -> bool:
    """Only an installer knows where these go."""
    entry_points = wheel.info.get("entry_points.txt")
    has_scripts = entry_points is not None and b"_scripts]" in entry_points.read()
    return has_scripts or any(path.startswith(DATA) for path in wheel.files)


def _unpack_metadata(wheel: StoredWheel, site: Path) -> None:
    """Backends find the native package through its entry points."""
    distribution = wheel.stem.partition("-")[0]
    for old in site.glob(f"{distribution}-*.dist-info"):
        remove(old)
    with ZipFile(wheel.path) as archive:
        archive.extractall(site, [name for name in archive.namelist() if name.partition("/")[0].endswith(".dist-info")])


def _is_current(copy: Path, original: Path) -> bool:
    return copy.exists() and os.stat(copy).st_mtime_ns == os.stat(original).st_mtime_ns


def _alias(library: Path, name: Path) -> None:
    remove(name)
    if sys.platform == "win32":
        shutil.copy2(library, name)
    else:
        name.symlink_to(library.name)
