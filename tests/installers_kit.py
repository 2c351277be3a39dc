"""Random releases, published whole and split, and what real pip and uv make of each on many machines."""

import io
import json
import os
import random
import sys
import tarfile
from dataclasses import dataclass, field

from kit import TOOLS, make_wheel, run, write
from uv import find_uv_bin

from orchestrator.base.progress import Progress
from orchestrator.formats.wheels.names import files_in
from orchestrator.host.interpreters import find_interpreter
from orchestrator.publish.index.storage import Folder
from orchestrator.publish.release.assembly import assemble
from orchestrator.publish.release.publishing import check_and_publish
from orchestrator.recipe.loading import recipe_for_wheel
from orchestrator.split.finish.standard import Standard

FREE_THREADED = TOOLS / "python3.14t/bin/python"
PYTHONS = ["cp310-cp310", "cp311-cp311", "cp312-cp312", "cp313-cp313", "cp314-cp314t", "cp312-abi3"]
# The tags of each platform, the oldest system first.
PLATFORMS = {
    "glibc": ["manylinux_2_17_x86_64", "manylinux_2_28_x86_64"],
    "musl": ["musllinux_1_2_x86_64"],
    "arm": ["manylinux_2_28_aarch64"],
    "mac": ["macosx_11_0_arm64", "macosx_14_0_arm64"],
    "windows": ["win_amd64"],
}
# For uv, which takes macOS to be 13. A version with a t needs that interpreter.
UV_MACHINES = [
    ("3.11", "x86_64-manylinux_2_28"),
    ("3.12", "x86_64-manylinux_2_17"),
    ("3.13", "x86_64-unknown-linux-musl"),
    ("3.14", "x86_64-manylinux_2_28"),
    ("3.14t", "x86_64-manylinux_2_28"),
    ("3.12", "aarch64-manylinux_2_28"),
    ("3.13", "aarch64-apple-darwin"),
    ("3.11", "x86_64-pc-windows-msvc"),
]
BACKEND = """import shutil
def build_wheel(folder, config_settings=None, metadata_directory=None):
    shutil.copy("{0}", folder)
    return "{0}"
"""


@dataclass
class RandomRelease:
    """Version 2 of a project whose version 1 suits every machine. Each wheel has a file that says what it is."""

    name: str
    chance: random.Random
    folder: object
    whole: list = field(default_factory=list)
    split: list = field(default_factory=list)
    added_later: list = field(default_factory=list)
    reused: list = field(default_factory=list)

    def __post_init__(self):
        chance = self.chance
        self.older = self.wheel("older", self.name, "py3-none-any", "older", version="1")
        self.sdist = [self.source_package()] if chance.random() < 0.75 else []
        layouts = chance.choice([["libraries"], ["bindings"], ["bindings"], ["libraries", "bindings"], ["reused"]])
        platforms = chance.sample(sorted(PLATFORMS), chance.randint(1, 4))
        pythons = chance.sample(PYTHONS, chance.randint(1, 4))
        # No marker tells glibc from musl, so those two cannot have different pins.
        linux_layout = chance.choice(layouts)
        for number, platform in enumerate(platforms):
            layout = linux_layout if platform in ("glibc", "musl") else chance.choice(layouts)
            tags = [f"{python}-{chance.choice(PLATFORMS[platform])}" for python in pythons]
            self.add_platform(platform, tags, layout if number == 0 or chance.random() < 0.6 else None)

    def wheel(self, folder, name, tag, says, version="2", requires=(), manifest=None):
        files = {f"{name}/{says}.txt": ""}
        if manifest:
            files[f"{name}-{version}.dist-info/split-build.json"] = json.dumps(manifest)
        return make_wheel(self.folder / folder, files, name, version, tag, requires)

    def source_package(self):
        built = self.wheel("built", self.name, "py3-none-any", "source")
        members = {
            "PKG-INFO": f"Metadata-Version: 2.4\nName: {self.name}\nVersion: 2\n".encode(),
            "pyproject.toml": b'[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n',
            "backend.py": BACKEND.format(built.name).encode(),
            built.name: built.read_bytes(),
        }
        path = self.folder / f"{self.name}-2.tar.gz"
        with tarfile.open(path, "w:gz") as archive:
            for member, data in members.items():
                entry = tarfile.TarInfo(f"{self.name}-2/{member}")
                entry.size = len(data)
                archive.addfile(entry, io.BytesIO(data))
        return path

    def add_platform(self, platform, tags, layout):
        wholes = [self.wheel("whole", self.name, tag, "whole") for tag in tags]
        self.whole += wholes
        if layout is None:
            self.split += wholes
            return
        # A free-threaded Python's wheel often stays whole.
        for tag, whole in list(zip(tags, wholes, strict=True))[1:]:
            if "cp314t" in tag and self.chance.random() < 0.5:
                tags.remove(tag)
                self.split.append(whole)
        oldest = min((tag.split("-")[2] for tag in tags), key=PLATFORMS[platform].index)
        native, thins = (self.relocated_bindings if layout == "bindings" else self.relocated_libraries)(
            f"py3-none-{oldest}", tags, platform, "1" if layout == "reused" else "2"
        )
        (self.reused if layout == "reused" else self.split).append(native)
        if len(thins) > 1 and tags[0].endswith(oldest) and self.chance.random() < 0.3:
            self.added_later.append(thins.pop())
        self.split += thins

    def relocated_libraries(self, native_tag, tags, build, version):
        new = f"{self.name}_native"
        shared = {"project": self.name, "native-name": new, "package": new, "build-id": build}
        native = self.wheel("split", new, native_tag, build, version, manifest=shared | {"role": "native"})
        thin = {"requires": [f"{new}=={version}"], "manifest": shared | {"role": "thin"}}
        return native, [self.wheel("split", self.name, tag, f"needs {new} {build}", **thin) for tag in tags]

    def relocated_bindings(self, native_tag, tags, build, version):
        new = f"{self.name}_bindings"
        shared = {"schema": 3, "layout": "bindings", "project": self.name, "package": new, "build-id": build}
        shared |= {"native-name": self.name, "thin-name": new}
        named = {"requires": [f"{new}=={version}"], "manifest": shared | {"role": "native"}}
        native = self.wheel("split", self.name, native_tag, f"needs {new} {build}", **named)
        return native, [self.wheel("split", new, tag, build, manifest=shared | {"role": "thin"}) for tag in tags]

    def publish(self, place, *files):
        paths = {"default": files}
        check_and_publish(paths, Folder(self.folder / place), None, recipe_of, Standard(), Progress())

    def release(self, out, *files):
        assemble(files, self.folder / out, recipe_of, Standard(), Progress())
        return files_in(self.folder / out)

    def publish_both(self):
        self.publish("whole-index", self.older, *self.whole, *self.sdist)
        self.publish("split-index", self.older, *self.reused)
        pins = {path.name.split("-")[0] for path in (*self.split, *self.reused)} - {self.name}
        is_uniform = len(pins) == 1 and set(self.whole).isdisjoint(self.split)
        if is_uniform and self.chance.random() < 0.5:
            # Straight from `split`, and in several runs.
            for files in (self.split, *self.chance.sample([self.sdist, self.added_later], 2)):
                self.publish("split-index", *files)
            return
        first = self.release("first", *self.split, *self.reused, *self.sdist)
        self.publish("split-index", *first)
        if self.added_later:
            # `publish` refuses a published file that has changed.
            self.publish("split-index", *self.release("second", *first, *self.reused, *self.added_later))


def recipe_of(name):
    return recipe_for_wheel(name, None)


def outcome(site, name):
    """What a user has got: a working wheel, the source package, the older version, or a broken pair."""
    (says,) = [path.stem for path in (site / name).glob("*.txt")]
    if not says.startswith("needs"):
        return "wheel" if says == "whole" else says
    _, partner, build = says.split()
    return "wheel" if (site / partner / f"{build}.txt").exists() else "broken"


class Installers:
    """Each method installs some projects from one index into `site`."""

    def __init__(self, folder, index):
        self.folder, self.url = folder, f"{index.as_uri()}/"
        # uv builds each source package once, and keeps the result in this cache.
        self.env = {"UV_CACHE_DIR": str(folder.parent / "uv-cache"), "PIP_CONFIG_FILE": os.devnull}
        self.env |= {"UV_NO_CONFIG": "1", "PIP_FIND_LINKS": "", "PIP_CONSTRAINT": os.devnull}

    def uv(self, site, machine, *wanted):
        version, platform = machine
        python = [f"--python={FREE_THREADED}"] if "t" in version else [f"--python={sys.executable}"]
        python += [] if "t" in version else [f"--python-version={version}"]
        options = [*python, f"--python-platform={platform}", "--no-build-isolation", "--default-index", self.url]
        run(find_uv_bin(), "pip", "install", "--target", site, *options, *wanted, env=self.env)

    def uv_lock(self, site, machine, *names):
        locked = self.folder / "app/pylock.toml"
        if not locked.exists():
            project = '[project]\nname = "app"\nversion = "0"\nrequires-python = ">=3.11"\n'
            write(locked.parent, {"pyproject.toml": f"{project}dependencies = {json.dumps(names)}\n"})
            options = ["--python", sys.executable, "--default-index", self.url, "--no-emit-project", "-o", locked]
            run(find_uv_bin(), "export", *options, cwd=locked.parent, env=self.env)
        self.uv(site, machine, "-r", locked)

    def pip(self, site, version, *names):
        python = FREE_THREADED if "t" in version else find_interpreter(version).executable
        options = ["--no-build-isolation", "--no-cache-dir", "--no-compile", "--index-url", self.url, "--target", site]
        run(sys.executable, "-m", "pip", "--python", python, "install", *options, *names, env=self.env)


def differences(folder, seed, count, pip_versions=("3.11", "3.14t")):
    """Yield, for each installer and machine, what it chose from the whole releases, and where the split ones differ."""
    chance = random.Random(seed)
    releases = [RandomRelease(f"demo{number}", chance, folder / f"demo{number}") for number in range(count)]
    for release in releases:
        release.publish_both()
        for side in ("whole", "split"):
            (folder / side / "index").mkdir(parents=True, exist_ok=True)
            for project in release.folder.glob(f"{side}-index/default/*/"):
                (folder / side / "index" / project.name).symlink_to(project)
    names = [release.name for release in releases]
    # With no source package, a lock file fails on some machine for whole wheels too.
    lockable = [release.name for release in releases if release.sdist]
    runs = [(Installers.uv, machine, names) for machine in UV_MACHINES]
    runs += [(Installers.uv_lock, machine, lockable) for machine in UV_MACHINES]
    runs += [(Installers.pip, version, names) for version in pip_versions]
    for number, (install, machine, wanted) in enumerate(runs):
        got = {}
        for side in ("whole", "split"):
            site = folder / side / f"site-{number}"
            install(Installers(folder / side, folder / side / "index"), site, machine, *wanted)
            got[side] = {name: outcome(site, name) for name in wanted}
        unlike = {name: (was, got["split"][name]) for name, was in got["whole"].items() if was != got["split"][name]}
        yield f"{install.__name__} {machine}", list(got["whole"].values()), unlike
