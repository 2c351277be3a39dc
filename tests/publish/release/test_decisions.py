"""Tags, markers, pins, and when an earlier native wheel may be kept."""

import random

import pytest
from packaging.markers import Marker
from packaging.specifiers import SpecifierSet
from packaging.tags import parse_tag
from release_kit import ARM, LINUX, MAC, MUSL, WINDOWS, pair, relocated_pair, thin, whole

from orchestrator.audit.check.together import partly_split_findings
from orchestrator.base.errors import InputError
from orchestrator.base.progress import Progress
from orchestrator.formats.wheels.file import WheelFile
from orchestrator.formats.wheels.machines import installs_wherever
from orchestrator.formats.wheels.manifest import Manifest
from orchestrator.formats.wheels.markers import marker_for
from orchestrator.formats.wheels.metadata import Metadata
from orchestrator.formats.wheels.model import ANY_PYTHON, Wheel
from orchestrator.formats.wheels.pins import exact_requirement, pin_lines
from orchestrator.split.cutting.native import wheel_of_moved_files
from orchestrator.split.cutting.reuse import EarlierNatives

pytestmark = pytest.mark.quick

MANIFEST = Manifest(role="native", project="demo", native_name="demo-native", package="demo_native", build_id="a")


def wheel_of(tag, text="Name: demo\nVersion: 1.0\n"):
    return Wheel(metadata=Metadata.parse(text.encode()), tags=parse_tag(tag), files={})


@pytest.mark.parametrize(
    ("ours", "theirs", "expected"),
    [
        ("manylinux2014_x86_64", "manylinux_2_28_x86_64", True),
        ("manylinux_2_28_x86_64", "manylinux_2_28_x86_64.manylinux2014_x86_64", False),
        ("linux_x86_64", MUSL, True),
        (LINUX, "linux_x86_64", False),
        (LINUX, MUSL, False),
        (LINUX, ARM, False),
        ("macosx_11_0_arm64.macosx_10_9_x86_64", "macosx_10_9_universal2", True),
        ("macosx_14_0_universal2", MAC, False),
        ("win32", WINDOWS, False),
        ("any", WINDOWS, True),
        (WINDOWS, "any", False),
    ],
)
def test_which_tags_cover_which(ours, theirs, expected):
    assert installs_wherever(ours.split("."), theirs.split(".")) is expected


# What Python reports on each machine that accepts the tag, with 32-bit and emulated Pythons.
REPORTED = {
    LINUX: [("linux", "x86_64")],
    MUSL: [("linux", "x86_64")],
    "manylinux_2_17_i686": [("linux", "i686"), ("linux", "x86_64")],
    ARM: [("linux", "aarch64")],
    "manylinux_2_31_armv7l": [("linux", "armv7l"), ("linux", "aarch64")],
    "manylinux_2_17_s390x": [("linux", "s390x")],
    MAC: [("darwin", "arm64")],
    "macosx_10_9_universal2": [("darwin", "arm64"), ("darwin", "x86_64")],
    WINDOWS: [("win32", "AMD64"), ("win32", "ARM64")],
    "win_arm64": [("win32", "ARM64")],
}
PYTHONS = {
    "cp39-cp39": [("cpython", "3.9")],
    "cp313-cp313t": [("cpython", "3.13")],
    "cp311-abi3": [("cpython", "3.11"), ("cpython", "3.13")],
    "pp311-pypy311_pp73": [("pypy", "3.11")],
    "py3-none": [("cpython", "3.9"), ("pypy", "3.11")],
}


def verdicts(marker, tags):
    names = ("sys_platform", "platform_machine", "implementation_name", "python_version")
    found = set()
    for python, platform in tags:
        for machine in REPORTED[platform]:
            found |= {marker.evaluate(dict(zip(names, machine + item, strict=True))) for item in PYTHONS[python]}
    return found


def test_a_marker_holds_for_its_wheels_and_for_no_others():
    chance = random.Random(15)
    every = [(python, platform) for python in PYTHONS for platform in REPORTED]
    separated = 0
    for _ in range(300):
        tags = chance.sample(every, 4)
        wheels = [wheel_of("-".join(tag)) for tag in tags]
        if text := marker_for(wheels[:2], wheels[2:]):
            separated += 1
            assert verdicts(Marker(text), tags[:2]) == {True}
            assert verdicts(Marker(text), tags[2:]) == {False}
    assert separated > 150


def test_a_nightlys_pin_does_not_admit_that_dates_next():
    specifier = SpecifierSet(exact_requirement("", "1.0.dev20250304"), prereleases=True)
    assert "1.0.dev20250304" in specifier
    assert "1.0.dev20250304+2" not in specifier
    assert pin_lines("demo", "1.0.dev1") == ["demo==1.0.dev1", "demo===1.0.dev1"]  # Poetry reads only the first
    assert pin_lines("demo", "1.0-1") == ["demo==1.0.post1"]


def test_the_new_wheel_shares_licences_and_links_and_describes_itself():
    text = (
        "Metadata-Version: 2.4\nName: demo\nVersion: 1.0-1\nHome-page: UNKNOWN\nLicense-Expression: MIT\n"
        "Project-URL: Source, https://example.com\nRequires-Dist: six\nClassifier: Private :: Do Not Upload\n\nOurs."
    )
    source = wheel_of(f"cp311-cp311-{LINUX}", text).with_info([WheelFile.of(p, "") for p in ("licenses/A", "top.txt")])
    made = wheel_of_moved_files(source, {}, MANIFEST)
    assert (made.name, made.version, list(made.info)) == ("demo-native", "1.0.post1", ["licenses/A"])
    assert [name for name, _ in made.metadata.headers[4:-1]] == ["License-Expression", "Project-URL", "Classifier"]
    assert "native libraries of `demo`" in made.metadata.body
    bindings = wheel_of_moved_files(
        source, {}, MANIFEST.updated(role="thin", layout="bindings", thin_name="demo-bindings")
    )
    assert bindings.name == "demo-bindings"
    assert "bindings of `demo`" in bindings.metadata.body


class Said(Progress):
    text = ""

    def warn(self, text):
        self.text += text


def native_of(version, platform=LINUX, core="code"):
    files = [WheelFile.of("demo_native/libcore.so", core), WheelFile.of("demo_native/_identity.py", version)]
    info = [WheelFile.of("licenses/LICENSE", "terms"), WheelFile.of("sboms/tool.json", version)]
    wheel = wheel_of(f"py3-none-{platform}", f"Name: demo-native\nVersion: {version}\n")
    return wheel.with_files(files).with_info(info).with_manifest(MANIFEST)


def test_an_unchanged_native_wheel_is_chosen_by_platform_and_variant():
    earlier = [native_of("1.0+cpu", MAC), native_of("1.0+gpu"), native_of("1.0+cpu")]
    new = native_of("1.1+cpu", "manylinux_2_28_x86_64")
    assert EarlierNatives(earlier).unchanged(new, Progress()) is earlier[2]
    assert EarlierNatives([release := native_of("1.0")]).unchanged(native_of("1.0.dev2025"), Progress()) is release


@pytest.mark.parametrize(
    ("earlier", "reason"),
    [
        (native_of("1.0", core="other code"), "demo_native/libcore.so differs"),
        (native_of("1.0").adding([WheelFile.of("demo_native/libcore.so", "code", 0o755)]), "execute bit"),
        (native_of("1.0").adding([WheelFile.of("demo_native/sub/_identity.py", "")]), "sub/_identity.py is gone"),
        (native_of("1.0").with_info([]), "licenses/LICENSE is new"),
        (native_of("1.0").with_field("Requires-Dist", ["six"]), "Requires-Dist differs"),
        (native_of("1.0").with_field("License-Expression", ["MIT"]), "License-Expression differs"),
        (native_of("1.0").with_tags([ANY_PYTHON], ["manylinux_2_28_x86_64"]), "does not install on every machine"),
        (native_of("1.1rc1"), "pre-release"),
        (native_of("1.0+cpu"), "local label"),
        (native_of("1.0", MUSL), "No --native-wheel has the name and platform"),
    ],
)
def test_why_a_native_wheel_is_not_reused(earlier, reason):
    said = Said()
    assert EarlierNatives([earlier]).unchanged(native_of("1.1"), said) is None
    assert reason in said.text


def test_what_cannot_be_an_earlier_native_wheel(tmp_path):
    with pytest.raises(InputError, match="later version"):
        EarlierNatives([native_of("1.2")]).unchanged(native_of("1.1"), Progress())
    with pytest.raises(InputError, match="belongs to demo"):
        EarlierNatives([native_of("1.0")]).check_projects(["other"])
    with pytest.raises(InputError, match="not a native wheel"):
        EarlierNatives.read([thin(tmp_path, LINUX)], tmp_path)
    with pytest.raises(InputError, match="does not apply"):
        EarlierNatives.read(relocated_pair(tmp_path)[:1], tmp_path)
    with pytest.raises(InputError, match="no native wheel to reuse"):
        EarlierNatives.read([], tmp_path)


@pytest.mark.parametrize("make", [pair, relocated_pair])
def test_a_version_is_partly_split_while_a_whole_wheel_has_no_pair(make, tmp_path):
    made, given = make(tmp_path / "out"), tmp_path / "in"
    whole(given, LINUX)
    whole(given, WINDOWS, "0.9")
    assert partly_split_findings(made, [given, tmp_path / "out"]) == []
    left = whole(given, WINDOWS)
    (finding,) = partly_split_findings(made, [given, tmp_path / "out"])
    assert left.name in finding.message
    assert "split-build release" in finding.hint
