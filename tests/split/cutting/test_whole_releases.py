"""A release as its maintainer has it: many platforms, odd wheels, and successors."""

import random
import sys

import pytest
from kit import (
    CP,
    PLATFORM,
    SUFFIX,
    Venv,
    cli,
    cli_json,
    extension,
    library,
    make_wheel,
    pair_in,
    run,
    simple_files,
    write,
)
from parts_kit import ballast
from release_kit import WINDOWS, whole

from orchestrator.formats.wheels.names import supersedes
from orchestrator.formats.wheels.read import peek_wheel

AUTO = ("--relocate", "auto")
LINUX = PLATFORM.replace("linux", "manylinux_2_34")
ANSWER = "import demo; print(demo.answer())"


def files_with(folder, value=42, *flags):
    files = simple_files(folder)
    library(folder / "libcore.so.1", f"{ballast(100, str(value))}int answer(void) {{ return {value}; }}", *flags)
    return files


def wheel_for(folder, python, files, platform=LINUX, **options):
    renamed = {path.replace(CP[2:], python[2:]): content for path, content in files.items()}
    return make_wheel(folder / "in", renamed, tag=f"{python}-{python}-{platform}", **options)


def released(folder, *flags):
    """Return the report of `split`, and an environment with what an installer takes from the release."""
    report = cli_json("split", folder / "in", "--out", folder / "cut", *flags)
    cli("release", folder / "cut", "--out", folder / "upload")
    venv = Venv(folder / "env")
    venv.pip("install", "--no-index", "--find-links", folder / "upload", "demo")
    return report, venv


def roles(report):
    return sorted(wheel["role"] or "whole" for wheel in report["wheels"])


@pytest.mark.parametrize("layout", ["libraries", "bindings", "auto"])
@pytest.mark.parametrize("platform", ["pyodide_2024_0_wasm32", "android_24_x86_64", "ios_13_0_arm64_iphoneos"])
def test_a_wheel_for_a_foreign_system_passes_through(tmp_path, platform, layout):
    files = files_with(tmp_path)
    wheel_for(tmp_path, CP, files), wheel_for(tmp_path, "cp39", files)
    foreign = wheel_for(tmp_path, "cp313", files | {"demo/other.so": b"\0asm\1\0\0\0"}, platform)
    report, venv = released(tmp_path, "--relocate", layout)
    assert (roles(report), venv.output(ANSWER)) == (["native", "thin", "thin", "whole"], "42")
    assert (tmp_path / "cut" / foreign.name).read_bytes() == foreign.read_bytes()
    cli("split", foreign, "--relocate", layout, "--out", tmp_path / "alone", status=0 if layout == "auto" else 2)


def test_the_same_file_is_damage_on_linux(tmp_path):
    wheel_for(tmp_path, CP, files_with(tmp_path) | {"demo/other.so": b"\0asm\1\0\0\0"})
    assert "damaged" in cli("split", tmp_path / "in", "--out", tmp_path / "cut", status=2).stderr


@pytest.mark.parametrize("layout", ["libraries", "auto"])
def test_a_platform_with_nothing_to_share_stays_whole(tmp_path, layout):
    for python in (CP, "cp39"):
        wheel_for(tmp_path, python, files_with(tmp_path) | {"demo/python.py": f"{python!r}"})
        whole(tmp_path / "in", WINDOWS, python=f"{python}-{python}", text=f"{python!r}")
    report, venv = released(tmp_path, "--relocate", layout)
    assert (roles(report), venv.output(ANSWER)) == (["native", "thin", "thin", "whole", "whole"], "42")
    assert any("windows" in item["message"] for item in report["findings"] if item["code"] == "left-whole")


def test_one_python_with_another_library_stays_whole_and_the_rest_share(tmp_path):
    for python, value in (("cp38", 42), ("cp39", 42), (CP, 7)):
        wheel_for(tmp_path, python, files_with(tmp_path, value))
    report, venv = released(tmp_path, *AUTO)
    assert (roles(report), venv.output(ANSWER)) == (["native", "thin", "thin", "whole"], "7")


@pytest.mark.parametrize(("values", "copies"), [((42, 42), 1), ((41, 42), 2)])
@pytest.mark.parametrize("layout", ["auto", "bindings"])
def test_a_library_under_each_pythons_suffix(tmp_path, values, copies, layout):
    """Its own name must still lead to it."""
    for python, value in zip(("cp39", CP), values, strict=True):
        name = f"lib_core{SUFFIX.replace(CP[2:], python[2:])}"
        core = library(tmp_path / name, f"{ballast(100, 'core')}int answer(void) {{ return {value}; }}")
        module = extension(tmp_path, needs=[core], runpath="$ORIGIN")
        wheel_for(
            tmp_path,
            python,
            {"demo/__init__.py": "from ._C import answer", f"demo/{name}": core, f"demo/_C{SUFFIX}": module},
        )
    report, venv = released(tmp_path, "--relocate", layout)
    assert sum(wheel["size"] > 90_000 for wheel in report["wheels"]) == (copies if layout == "auto" else 2)
    by_name = f"import ctypes, demo; print(demo.answer(), ctypes.CDLL(demo.__path__[0] + '/lib_core{SUFFIX}').answer())"
    assert venv.output(by_name) == "42 42"


def rebuilt(folder, build, *pythons):
    for python in pythons:
        path = wheel_for(folder / build, python, files_with(folder, int(build)))
        run(sys.executable, "-m", "wheel", "tags", "--remove", "--build", build, path)
    return folder / build / "in"


@pytest.mark.parametrize("layout", ["libraries", "bindings"])
def test_a_rebuild_is_what_installers_take_if_it_serves_every_python(tmp_path, layout):
    index = ["--index", tmp_path / "index"]
    for build, pythons, status in (("2", ["cp39", CP], 0), ("3", [CP], 1), ("10", ["cp39", CP], 0)):
        cli("split", rebuilt(tmp_path, build, *pythons), "--relocate", layout, "--out", tmp_path / f"cut{build}")
        cli("publish", tmp_path / f"cut{build}", *index, status=status)
    for installer in ("pip", "uv"):
        venv = Venv(tmp_path / installer, installer)
        venv.pip("install", "--index-url", (tmp_path / "index/default").as_uri(), "demo")
        assert venv.output(ANSWER) == "10"
    both = cli_json("split", tmp_path / "2/in", tmp_path / "10/in", "--relocate", layout, "--out", tmp_path / "both")
    assert {peek_wheel(path).build for path in pair_in(tmp_path / "both")} == {"10"} and len(both["wheels"]) == 3
    cli("release", tmp_path / "cut2", "--out", tmp_path / "first")
    cli("release", tmp_path / "cut10", "--published", tmp_path / "first", "--out", tmp_path / "second")
    assert {peek_wheel(path).build for path in pair_in(tmp_path / "second")} == {"10"}


@pytest.mark.quick
@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [
        ("10-", "9-", True),
        ("1-", "", True),
        ("1b-", "1a-", True),
        ("1-", "1-", False),
        ("1sm90-", "1sm80-", False),
        ("1sm90-", "", False),
    ],
)
def test_which_build_tag_supersedes(one, other, expected):
    assert supersedes(f"a-1-{one}py3-none-any.whl", f"a-1-{other}py3-none-any.whl") == expected
    assert not supersedes(f"a-1-{one}py3-none-any.whl", f"a-1-{other}py2-none-any.whl")


@pytest.mark.quick
@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ('Demo[x]==1.0; extra == "all"', 'Demo[x]==1.0.dev1; extra == "all"'),
        ("demo[x]>=1.0", "demo[x]==1.0.dev1"),
        ("demo[x]>=0.5", "demo[x]>=0.5"),
        ("demo-data==1.0", "demo-data==1.0"),
    ],
)
def test_a_requirement_on_the_project_itself_follows_a_new_version(tmp_path, line, expected):
    wheel = peek_wheel(whole(tmp_path, WINDOWS, requires=[line]))
    assert wheel.with_version("1.0.dev1").requirement_lines == (expected,)


def test_a_pin_that_a_whole_wheel_gains_excuses_none_of_its_faults(tmp_path):
    cli("split", wheel_for(tmp_path, CP, files_with(tmp_path)), "--out", tmp_path / "cut")
    broken = wheel_for(tmp_path, "cp39", {"demo/__init__.py": "", f"demo/_C{SUFFIX}": extension(tmp_path)})
    given = [tmp_path / "cut", broken, "--out", tmp_path / "upload"]
    assert "missing-symbol" in cli("release", *given, status=1).stderr
    cli("release", *given, "--accept=missing-symbol")
    assert "missing-symbol" in cli("check", tmp_path / "upload" / broken.name, status=1).stdout


def test_pairs_of_two_sources_are_refused_and_an_unread_edit_counts_without_a_build(plain, tmp_path):
    def build(python, name):
        report = cli_json(*plain.arguments("all", "--no-verify"), f"--python={python}", "--out", tmp_path / name)
        return [wheel["origin"] for wheel in report["wheels"]]

    other = "3.13" if CP == "cp312" else "3.12"
    write(plain.source, {"NOTES.txt": ""})
    build(sys.executable, "first")
    write(plain.source, {"plain/more.py": ""})
    build(other, "edited")
    for command in (["release", "--out"], ["publish", "--index"]):
        said = cli(command[0], tmp_path / "first", tmp_path / "edited", command[1], tmp_path / "refused", status=1)
        assert "sources-differ" in said.stderr and not list(tmp_path.glob("refused/**/*.whl"))
    write(plain.source, {"NOTES.txt": "Nothing reads this."})
    build(sys.executable, "same")
    assert "built" not in build(other, "same")
    cli("release", tmp_path / "same", "--out", tmp_path / "upload")


def test_split_and_release_give_one_saving_and_two_phases_claim_none(tmp_path, plain):
    wholes = [wheel_for(tmp_path, python, files_with(tmp_path)) for python in (CP, "cp39")]
    cut = cli_json("split", *wholes, "--out", tmp_path / "cut")
    saved = sum(path.stat().st_size for path in wholes) - sum(wheel["size"] for wheel in cut["wheels"])
    assert cut["bytes_saved"] == saved == cli_json("release", tmp_path / "cut", "--out", tmp_path / "up")["bytes_saved"]
    assert cli_json(*plain.arguments("all", "--no-verify"), "--python=3.12", "--python=3.13")["bytes_saved"] == 0


@pytest.mark.parametrize(("types", "is_said"), [(20_000, True), (100, False)])
def test_much_debug_information_is_pointed_out(tmp_path, types, is_said):
    names = random.Random(0)
    code = "".join(f"struct s{names.getrandbits(64)} {{ int m{names.getrandbits(64)}; }};" for _ in range(types))
    files = simple_files(tmp_path)
    library(
        tmp_path / "libcore.so.1", code + "int answer(void) { return 42; }", "-g", "-fno-eliminate-unused-debug-types"
    )
    arguments = ["split", wheel_for(tmp_path, CP, files), *AUTO, "--out", tmp_path / "cut"]
    assert ("--debug-symbols" in cli(*arguments).stdout) == is_said
    said = cli(*arguments, "--debug-symbols", tmp_path / "symbols").stdout
    assert not any(words in said for words in ("unchanged", "--debug-symbols", "serves every Python"))


def test_one_cause_is_told_once_and_two_twice(tmp_path):
    files = {f"demo/part{number}/_C{SUFFIX}": extension(tmp_path) for number in range(5)}
    files[f"demo/_D{SUFFIX}"] = extension(tmp_path, "_D", "other()", "int other(void);")
    wheel_for(tmp_path, CP, files), wheel_for(tmp_path, "cp39", files)
    said = cli("check", tmp_path / "in", status=1).stdout
    assert (said.count("needs answer"), said.count("needs other")) == (1, 1) and "10 such, in 2 wheels" in said
    assert cli("check", tmp_path / "in", "-v", status=1).stdout.count("needs answer") == 10


def test_the_bindings_can_have_another_name(tmp_path):
    wheel_for(tmp_path, CP, files_with(tmp_path)), whole(tmp_path / "in", "pyodide_2024_0_wasm32")
    recipe = '[project]\nname = "demo"\n[split]\nrelocate = "bindings"\nbindings-name = "Demo.Compiled"'
    _, venv = released(tmp_path, "--recipe", write(tmp_path, {"recipe.toml": recipe}) / "recipe.toml")
    assert venv.output(ANSWER) == "42" and list(venv.site.glob("demo_compiled-1.0.dist-info"))
    cli("publish", tmp_path / "upload", "--index", tmp_path / "index")
