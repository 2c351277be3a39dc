"""Releases whose wheels differ between Pythons in more than their bindings."""

import os
import shlex
import sys
from email import message_from_bytes

import pytest
from kit import (
    CP,
    PLATFORM,
    SUFFIX,
    cli,
    cli_json,
    compile_to,
    contents,
    extension,
    library,
    make_wheel,
    pair_in,
    run,
    simple_files,
)
from packaging.requirements import Requirement

from orchestrator.base.errors import InputError
from orchestrator.formats.wheels.read import read_sound_wheel
from orchestrator.split.cutting.differences import BuildsDifferError, shared_part
from orchestrator.split.cutting.shared_metadata import check_metadata_fits, shared_metadata

BINDINGS = ("--relocate", "bindings")
CORE = "demo/lib/libcore.so.1"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return simple_files(tmp_path_factory.mktemp("files"))


def wheel_for(python, folder, files, abi=None, platform=PLATFORM, **options):
    renamed = {path.replace(f"-{CP[2:]}-", f"-{python[2:]}-"): data for path, data in files.items()}
    return make_wheel(folder / "whole", renamed, tag=f"{python}-{abi or python}-{platform}", **options)


def read_for(python, folder, files=None, **options):
    return read_sound_wheel(wheel_for(python, folder, files or {}, **options), folder)


def built_on(day, folder, more=""):
    code = f'const char *built = "day {day}"; int answer(void) {{ return 42; }} {more}'
    return library(folder / str(day) / "libcore.so.1", code)


@pytest.mark.quick
@pytest.mark.parametrize(
    ("path", "one", "other", "is_harmless"),
    [
        ("a.h", "/* built\n by me */ int a;", "// by you\nint a;", True),
        ("a.h", '#define AT "Fri Sep  9 20:04:59 2026"', '#define AT "Sat Sep 10 01:00:00 2026"', True),
        ("a.h", '#define AT "2026-09-11T20:04:59Z"', '#define AT "2026-09-12T01:00:00Z"', True),
        ("a.h", "#define SIZE 4", "#define SIZE 8", False),
        ("a.h", '#define URL "x://a" 1', '#define URL "x://a" 2', False),
        ("a.h", '#include "one/a/b.h"', '#include "one/a/c.h"', False),
        ("a.cmake", 'set(P "/tmp/tmp129qz1xa/wheel")', 'set(P "/tmp/tmp1172g6x2/wheel")', True),
        ("a.cmake", r'set(P "C:\\Temp\\x1")', r'set(P "C:\\Temp\\y2")', True),
        ("a.cmake", "set(L ${top}/lib/one.so)", "set(L ${top}/lib/two.so)", False),
        ("a.pc", "Cflags: -I/tmp/a1/include", "Cflags: -I/tmp/b2/include", True),
        ("a.pyi", "x: int", "x: object", True),
        ("six-1.dist-info/RECORD", "a.cpython-312.pyc,,", "a.cpython-313.pyc,,", True),
        ("six-1.dist-info/entry_points.txt", "a", "b", False),
        ("RECORD", "a", "b", False),
        ("a.json", '"2026-09-11"', '"2026-09-12"', False),
    ],
)
def test_only_traces_of_the_build_may_differ(tmp_path, path, one, other, is_harmless):
    path = f"demo/{path}"
    wheels = [read_for("cp312", tmp_path, {path: one}), read_for("cp313", tmp_path, {path: other})]
    if is_harmless:
        (finding,) = shared_part(wheels, tmp_path).findings
        assert finding.code == "one-copy-taken"
        assert path in finding.message
    else:
        with pytest.raises(BuildsDifferError, match=path):
            shared_part(wheels, tmp_path)


@pytest.mark.quick
def test_a_stub_that_code_reads_is_data(tmp_path):
    code = {"demo/__init__.py": "import lazy_loader\nlazy_loader.attach_stub(__name__, __file__)"}
    wheels = [read_for(python, tmp_path, code | {"demo/__init__.pyi": python}) for python in ("cp312", "cp313")]
    with pytest.raises(BuildsDifferError, match=r"__init__\.pyi"):
        shared_part(wheels, tmp_path)


@pytest.mark.quick
def test_one_python_may_vendor_more_but_not_another_version(tmp_path):
    def vendoring(python, *versions):
        return read_for(python, tmp_path, {f"demo/six-{version}.dist-info/METADATA": "" for version in versions})

    assert shared_part([vendoring("cp311"), vendoring("cp312", 1)], tmp_path).wheel.files
    with pytest.raises(BuildsDifferError):
        shared_part([vendoring("cp313", 2), vendoring("cp314", 1)], tmp_path)


def test_a_second_build_of_one_bundled_library_is_compared_too(tmp_path):
    def bundling(python, day):
        libraries = {"11111111": built_on(day, tmp_path), "22222222": built_on(0, tmp_path)}
        return read_for(python, tmp_path, {f"demo.libs/libcore-{key}.so.1": path for key, path in libraries.items()})

    with pytest.raises(BuildsDifferError, match="11111111"):
        shared_part([bundling("cp312", 1), bundling("cp313", 2)], tmp_path)


def test_the_hint_names_a_supplier_that_works_and_what_is_taken_is_named(files, tmp_path):
    """Only the later build has the symbol that its own bindings need."""
    later = built_on(2, tmp_path, "int more(void) { return 1; }")
    binding = extension(tmp_path, "_C", "more()", "int more(void);", needs=[later], runpath="$ORIGIN/lib")
    old = wheel_for("cp310", tmp_path, files | {CORE: built_on(1, tmp_path), "demo/a.dat": "1", "demo/old.dat": ""})
    new = wheel_for(CP, tmp_path, files | {CORE: later, f"demo/_C{SUFFIX}": binding, "demo/a.dat": "2"})
    command = ["split", old, new, *BINDINGS, "--out", tmp_path / "out"]
    assert f"--shared-from {shlex.quote(str(new))}" in cli(*command, status=2).stderr
    cli(*command, "--shared-from", old, status=1)
    assert not (tmp_path / "out").exists()
    found = cli_json(*command, "--shared-from", new)["findings"]
    assert {item["file"] for item in found if item["code"] == "one-build-taken"} == {CORE, "demo/a.dat", "demo/old.dat"}
    shared = contents(pair_in(tmp_path / "out")[0])
    assert (shared[CORE], shared["demo/a.dat"], shared["demo/old.dat"]) == (later.read_bytes(), b"2", b"")


def test_no_hint_leads_to_a_second_refusal(files, tmp_path):
    static = {f"demo/_C{SUFFIX}": extension(tmp_path, "_C", "1", "")}
    plugins = {python: {f"demo/lib{python}.so": built_on(1, tmp_path)} for python in ("cp310", CP)}
    wheels = [wheel_for(python, tmp_path, static | plugin) for python, plugin in plugins.items()]
    assert "--shared-from" not in cli("split", *wheels, *BINDINGS, "--out", tmp_path / "out", status=2).stderr
    said = cli("split", *wheels, "--out", tmp_path / "out", status=2).stderr
    assert "--relocate" not in said
    assert "refused too" in said


def test_a_wrong_supplier_is_refused(files, tmp_path):
    machine = PLATFORM.removeprefix("linux_")
    old = wheel_for("cp310", tmp_path, files, platform=f"manylinux_2_28_{machine}")
    new = wheel_for(CP, tmp_path, files, platform=f"manylinux_2_34_{machine}")
    for arguments, message in (
        ([old, "--shared-from", new], "is not one of the wheels"),
        ([old, new, "--shared-from", new.name], f"Give --shared-from {old.name}"),
        ([old, new, "--shared-from", old, "--shared-from", new], "two wheels for one platform"),
    ):
        assert message in cli("split", *arguments, *BINDINGS, "--out", tmp_path / "out", status=2).stderr


def test_pip_gives_each_python_its_own_requirements(files, tmp_path):
    def declaring(minor):
        headers = f"Requires-Python: >=3.{minor}\nClassifier: Programming Language :: Python :: 3.{minor}\n"
        return wheel_for(f"cp3{minor}", tmp_path, files, requires=[f"only{minor}"], headers=headers)

    cli("split", declaring(9), declaring(10), *BINDINGS, "--out", tmp_path / "out")
    metadata = message_from_bytes(contents(pair_in(tmp_path / "out")[0])["demo-1.0.dist-info/METADATA"])
    assert len(metadata.get_all("Classifier")) == 2
    requirements = [Requirement(line) for line in metadata.get_all("Requires-Dist")]
    on_39 = {item.name for item in requirements if not item.marker or item.marker.evaluate({"python_version": "3.9"})}
    assert on_39 == {"only9", "demo-bindings"}
    # pip judges markers by the Python that runs it, so only the pair is fetched.
    options = ["--no-index", "--find-links", tmp_path / "out", "--python-version", "3.9", "--only-binary", ":all:"]
    run(sys.executable, "-m", "pip", "download", *options, "--platform", PLATFORM, "--dest", tmp_path / "got", "demo")
    assert len(pair_in(tmp_path / "got")) == 2


@pytest.mark.quick
@pytest.mark.parametrize(
    ("older", "newer", "shared"),
    [(">=3.9.2,<4", ">=3.10,<4", "<4,>=3.9.2"), ("==3.9.*", "==3.10.*", ">=3.9"), ("", ">=3.10", ">=3.9")],
)
def test_requires_python_admits_every_python_given(tmp_path, older, newer, shared):
    limits = {"cp310": newer, "cp39": older}
    wheels = [read_for(python, tmp_path, headers=f"Requires-Python: {limit}\n") for python, limit in limits.items()]
    assert shared_metadata(wheels).get("Requires-Python") == shared


@pytest.mark.quick
def test_a_published_wheels_metadata_must_be_true_of_an_added_python(tmp_path):
    extra = 'a; extra == "x" or extra == "y"'
    wheels = [read_for("cp312", tmp_path, requires=[extra]), read_for("cp313", tmp_path)]
    given = wheels[0].with_metadata(shared_metadata(wheels))
    (requirement,) = given.metadata.requirements()
    assert not requirement.marker.evaluate({"extra": "x", "python_version": "3.13"})
    for wheel in (*wheels, read_for("cp314", tmp_path)):
        check_metadata_fits(given, wheel)
    with pytest.raises(InputError, match="Requires-Dist"):
        check_metadata_fits(given, read_for("cp311", tmp_path, requires=[extra]))
    with pytest.raises(InputError, match="locks out"):
        check_metadata_fits(given.with_field("Requires-Python", [">=3.12"]), read_for("cp310", tmp_path))
    with pytest.raises(InputError, match="no marker"):
        shared_metadata([wheels[0], read_for("cp312", tmp_path, abi="cp312t")])


def test_no_saving_is_claimed_for_a_wheel_that_serves_every_python(files, tmp_path):
    stable = {path.replace(SUFFIX, ".abi3.so"): data for path, data in files.items()}
    said = cli("split", wheel_for(CP, tmp_path, stable, abi="abi3"), "--out", tmp_path / "out").stdout
    assert "serves every Python already" in said
    assert "further Python" not in said


def test_static_libraries_may_differ_in_their_dates_alone(tmp_path):
    def archived(python, day, code):
        member = compile_to(tmp_path / python / "core.o", code, "-c")
        os.utime(member, (day * 86400, day * 86400))
        run("ar", "rcU", member.with_name("libcore.a"), member)
        return read_for(python, tmp_path, {"demo/libcore.a": member.with_name("libcore.a")})

    first = archived("cp312", 1, "int a = 1;")
    (finding,) = shared_part([first, archived("cp313", 2, "int a = 1;")], tmp_path).findings
    assert "demo/libcore.a" in finding.message
    with pytest.raises(BuildsDifferError):
        shared_part([first, archived("cp314", 1, "int a = 2;")], tmp_path)


@pytest.mark.quick
def test_each_pythons_import_library_is_kept(tmp_path):
    wheels = [read_for(python, tmp_path, {f"demo/_C.{python}-win_amd64.lib": python}) for python in ("cp312", "cp313")]
    assert len(shared_part(wheels, tmp_path).wheel.files) == 2
    with pytest.raises(BuildsDifferError):
        shared_part([read_for(python, tmp_path, {"demo/_C.lib": python}) for python in ("cp310", "cp311")], tmp_path)
