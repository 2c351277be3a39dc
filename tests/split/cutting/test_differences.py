"""Releases whose wheels differ between Pythons in more than their bindings."""

import os
import shlex
import sys
from email import message_from_bytes

import pytest
from cutting_kit import cut
from kit import (
    CP,
    PLATFORM,
    SUFFIX,
    cli,
    cli_json,
    compile_to,
    contents,
    extension,
    in_one_prefix_and_two,
    library,
    make_wheel,
    pair_in,
    require,
    run,
    simple_files,
)
from packaging.requirements import Requirement

from orchestrator.base.errors import InputError
from orchestrator.formats.wheels.read import read_sound_wheel
from orchestrator.split.cutting.differences import BuildsDifferError, shared_part
from orchestrator.split.cutting.shared_metadata import check_metadata_fits, shared_metadata
from orchestrator.split.repair.sameness import are_same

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
    ("path", "one", "other", "is_same"),
    [
        ("a.h", "/* built\n by me */ int a;", "// by you\nint a;", True),
        ("a.h", "#define A 1 /* Mon\n */ + 2", "#define A 1 + 2 // Tue", True),
        ("a.h", "#define A 1\n+ 2", "#define A 1 + 2", False),
        ("a.h", "#define A \\\n\nint a;", "#define A \\\nint a;", False),
        ("a.h", '#define AT "2026-09-11"', '#define AT "2026-09-12"', False),
        ("a.h", "#define FORMAT 20240116", "#define FORMAT 20250127", False),
        ("a.h", '#define URL "x://a" 1', '#define URL "x://a" 2', False),
        ("a.h", 'auto a = R"x(")// 1)x";', 'auto a = R"x(")// 2)x";', False),
        ("a.h", """f('"', "//1");""", """f('"', "//2");""", False),
        ("a.h", "#include <a//b.h>", "#include <a//c.h>", False),
        ("a.cmake", "# at 10:00\nset(P 1) #[[ a\n]]", "set(P 1) # at 11:00", True),
        ("a.cmake", 'set(P "/tmp/tmp129qz1xa/wheel")', 'set(P "/tmp/tmp1172g6x2/wheel")', False),
        ("a.cmake", 'set(P "\n# 1")', 'set(P "\n# 2")', False),
        ("a.cmake", "set(P [=[ # 1 ]=])", "set(P [=[ # 2 ]=])", False),
        ("a.cmake", "set(P a\\#1)", "set(P a\\#2)", False),
        ("six-1.dist-info/RECORD", "a.cpython-312.pyc,,", "a.cpython-313.pyc,,", False),
        ("a.json", "// 1", "// 2", False),
    ],
)
def test_only_comments_may_differ(tmp_path, path, one, other, is_same):
    path = f"demo/{path}"
    wheels = [read_for("cp312", tmp_path, {path: one}), read_for("cp313", tmp_path, {path: other})]
    if is_same:
        assert shared_part(wheels).findings == []
    else:
        with pytest.raises(BuildsDifferError, match=path):
            shared_part(wheels)


def test_stubs_that_differ_are_joined_so_that_each_python_has_its_own(tmp_path):
    kinds = {"cp310": "int", "cp311": "str", "cp313": "bytes"}
    stub = 'from __future__ import annotations\ndef answer() -> {}:\n\t"""Why."""\n'
    wheels = [read_for(python, tmp_path, {"stubbed.pyi": stub.format(kind)}) for python, kind in kinds.items()]
    (tmp_path / "stubbed.pyi").write_bytes(shared_part(wheels).wheel.files["stubbed.pyi"].read())
    for python, kind in kinds.items():
        check = ["--python-version", f"3.{python[3:]}", "-c", "from stubbed import answer\nreveal_type(answer())"]
        assert f'{kind}"' in run(sys.executable, "-m", "mypy", *check, cwd=tmp_path).stdout
    for other in (
        read_for("cp313", tmp_path, {"stubbed.pyi": ""}, abi="cp313t"),
        read_for("cp39", tmp_path, {"stubbed.pyi": ""}, abi="abi3"),
    ):
        with pytest.raises(BuildsDifferError):
            shared_part([*wheels, other])


MINGW, DARWIN = ["x86_64-w64-mingw32-gcc"], ["clang", "--target=arm64-apple-macos11", "-fuse-ld=lld", "-nostdlib"]


@pytest.mark.parametrize(
    ("compiler", "name", "idle"),
    [
        (["cc"], "libcore.so", [["-g", "-Wl,--build-id=0x01"], ["-g3", "-Wl,--build-id=0x02"]]),
        (["cc"], "libcore.so", [["-Wl,-rpath,/tmp/a"], ["-s", "-Wl,-rpath,/tmp/b"]]),
        (
            MINGW,
            "core.dll",
            [
                ["-s", "-Wl,--insert-timestamp,--image-base=0x10000000"],
                ["-s", "-Wl,--no-insert-timestamp,--image-base=0x10000000"],
            ],
        ),
        (DARWIN, "libcore.dylib", [["-g", "-Wl,-install_name,libcore.dylib"], ["-Wl,-install_name,libcore.dylib"]]),
    ],
)
def test_binaries_are_the_same_only_if_all_that_acts_is(tmp_path, compiler, name, idle):
    require(compiler[0])
    code = 'const char *built = "Mon"; int table[9]; int first(void) { return 1; } int other(void) { return 2; }'

    def built(number, code, flags, trailer=b""):
        path = compile_to(tmp_path / str(number) / name, code, "-shared", *flags, compiler=compiler)
        return read_for("cp312", path.parent, {name: path.read_bytes() + trailer}).files[name]

    ours, again = built(0, code, idle[0]), built(1, code, idle[1])
    assert ours.digest != again.digest
    assert are_same(ours, again)
    swapped = code.replace("first", "?").replace("other", "first").replace("?", "other")
    for number, changed in enumerate((code.replace("Mon", "Tue"), code.replace("[9]", "[99]"), swapped), 2):
        assert not are_same(ours, built(number, changed, idle[0]))
    assert not are_same(ours, built(9, code, idle[0], b"appended"))


@pytest.mark.parametrize(
    "flag", ["-Wl,-z,execstack", "-Wl,-z,nodelete", "-Wl,-rpath,$ORIGIN", "-Wl,--no-as-needed,-lm"]
)
def test_what_only_the_loader_reads_can_act(tmp_path, flag):
    one, other = (library(tmp_path / str(len(flags)) / "libcore.so", "int a;", *flags) for flags in ([], [flag]))
    assert not are_same(*(read_for("cp312", path.parent, {CORE: path}).files[CORE] for path in (one, other)))


@pytest.mark.parametrize("layout", ["libraries", "bindings"])
def test_each_python_keeps_a_library_that_differs_and_shares_the_rest(tmp_path, layout):
    base = library(tmp_path / "libbase.so", "int base(void) { return 40; }")

    def wheel(python, value):
        code = f"int base(void); int answer(void) {{ return base() + {value}; }}"
        core = library(tmp_path / python / "libcore.so.1", code, needs=[base], runpath="$ORIGIN")
        module = extension(tmp_path / python, needs=[core], runpath="$ORIGIN/lib")
        files = {"demo/__init__.py": "from demo._C import answer", f"demo/_C{SUFFIX}": module}
        return wheel_for(python, tmp_path, files | {CORE: core, "demo/lib/libbase.so": base})

    def answer_after(out, *arguments):
        found = cli_json("split", *arguments, "--relocate", layout, "--out", tmp_path / out)["findings"]
        native, *_, thin = pair_in(tmp_path / out)
        assert base.read_bytes() in contents(native).values()
        said = {item["code"]: f"{item['message']} {item['hint']}" for item in found}
        return in_one_prefix_and_two(tmp_path / f"{out}-env", native, thin, "import demo; print(demo.answer())"), said

    other, ours = wheel("cp310", 1), wheel(CP, 2)
    answer, said = answer_after("own", other, ours)
    assert answer == "42"
    assert CORE in said["kept-apart"]
    assert "--shared-from cp310" in said["kept-apart"]
    answer, said = answer_after("taken", other, ours, "--shared-from", "cp310")
    assert answer == "41"
    assert CORE in said["one-build-taken"]
    later = ["split", ours, "--relocate", layout, "--out", tmp_path / "later", "--native-wheel"]
    cli(*later, pair_in(tmp_path / "own")[0])
    assert CORE in cli(*later, pair_in(tmp_path / "taken")[0], status=2).stderr


def test_a_recipe_cannot_move_a_library_that_differs(files, tmp_path):
    wheels = [
        wheel_for(python, tmp_path, files | {CORE: built_on(day, tmp_path)}) for day, python in enumerate(("cp310", CP))
    ]
    with pytest.raises(BuildsDifferError, match=CORE):
        cut(wheels, tmp_path / "out", "libraries", 'move = ["*.so.1"]')
    assert len(cut(wheels, tmp_path / "out", "libraries", f'move = ["*.so.1"]\nshared-from = "{CP}"')) == 3
    assert "has no wheel here" in cli("split", *wheels, "--shared-from", "cp38", status=2).stderr


@pytest.mark.quick
def test_a_stub_that_code_reads_is_data(tmp_path):
    code = {"demo/__init__.py": "import lazy_loader\nlazy_loader.attach_stub(__name__, __file__)"}
    wheels = [read_for(python, tmp_path, code | {"demo/__init__.pyi": python}) for python in ("cp312", "cp313")]
    with pytest.raises(BuildsDifferError, match=r"__init__\.pyi"):
        shared_part(wheels)


@pytest.mark.quick
@pytest.mark.parametrize(
    ("path", "is_inert"), [("more.h", True), ("more.pyi", True), ("six-1.dist-info/METADATA", False)]
)
def test_only_a_header_or_a_stub_may_be_added_for_a_python_that_lacked_it(tmp_path, path, is_inert):
    wheels = [read_for("cp311", tmp_path), read_for("cp312", tmp_path, {f"demo/{path}": ""})]
    if is_inert:
        assert list(shared_part(wheels).wheel.files) == [f"demo/{path}"]
    else:
        with pytest.raises(BuildsDifferError):
            shared_part(wheels)


def test_a_second_build_of_one_bundled_library_is_compared_too(tmp_path):
    def bundling(python, day):
        libraries = {"11111111": built_on(day, tmp_path), "22222222": built_on(0, tmp_path)}
        return read_for(python, tmp_path, {f"demo.libs/libcore-{key}.so.1": path for key, path in libraries.items()})

    with pytest.raises(BuildsDifferError, match="11111111"):
        shared_part([bundling("cp312", 1), bundling("cp313", 2)])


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
    assert "--shared-from" not in said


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
        member = compile_to(tmp_path / python / "core.o", code, "-c", "-g")
        os.utime(member, (day * 86400, day * 86400))
        run("ar", "rcU", member.with_name("libcore.a"), member)
        return read_for(python, tmp_path, {"demo/libcore.a": member.with_name("libcore.a")})

    first = archived("cp312", 1, "int a = 1;")
    assert shared_part([first, archived("cp313", 2, "int a = 1; /* debug information differs */\n")]).findings == []
    with pytest.raises(BuildsDifferError):
        shared_part([first, archived("cp314", 1, "int a = 2;")])


@pytest.mark.quick
def test_each_pythons_import_library_is_kept(tmp_path):
    wheels = [read_for(python, tmp_path, {f"demo/_C.{python}-win_amd64.lib": python}) for python in ("cp312", "cp313")]
    assert len(shared_part(wheels).wheel.files) == 2
    with pytest.raises(BuildsDifferError):
        shared_part([read_for(python, tmp_path, {"demo/_C.lib": python}) for python in ("cp310", "cp311")])
