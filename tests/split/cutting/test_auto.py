"""`--relocate auto` takes the smallest release."""

import random

import pytest
from cuda_kit import container, cuda_files, payload
from kit import (
    CP,
    PLATFORM,
    SUFFIX,
    Venv,
    cli,
    cli_json,
    contents,
    extension,
    library,
    make_wheel,
    pair_in,
    simple_files,
    write,
)

import orchestrator
from orchestrator.base.progress import Progress
from orchestrator.formats.wheels.read import read_sound_wheel
from orchestrator.recipe.model import Project, Recipe, Split
from orchestrator.split.cutting.reuse import EarlierNatives
from orchestrator.split.cutting.splitting import cut_built

AUTO = ("--relocate", "auto")
OTHER = "cp310"


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return simple_files(tmp_path_factory.mktemp("small"))


@pytest.fixture(scope="module")
def large(small):
    """The same, with a library that is most of the wheel."""
    return small | {"demo/lib/libcore.so.1": small["demo/lib/libcore.so.1"].read_bytes() + noise(300_000)}


def release(folder, files, ours=None, theirs=None, platform=PLATFORM, **options):
    """The wheels for this Python and for another."""
    wheels = []
    for python, own in ((CP, ours), (OTHER, theirs)):
        renamed = {path.replace(f"-{CP[2:]}-", f"-{python[2:]}-"): data for path, data in (files | (own or {})).items()}
        wheels.append(make_wheel(folder / "whole", renamed, tag=f"{python}-{python}-{platform}", **options))
    return wheels


def auto(wheels, out, *flags):
    """The names that are delivered, and what is said about the choice."""
    result = cli_json("split", *wheels, *AUTO, "--out", out, *flags)
    said = [item for item in result["findings"] if item["code"] in ("layout-chosen", "left-whole")]
    return {wheel["name"] for wheel in result["wheels"]}, " ".join(f"{item['message']} {item['hint']}" for item in said)


def size_of(wheels):
    return sum(wheel.stat().st_size for wheel in wheels)


def test_large_data_takes_the_bindings_layout_and_the_sizes_are_real(large, tmp_path):
    wheels = release(tmp_path, large | {"demo/big.py": f"DATA = {noise(100_000, 1).hex()!r}"})
    names, said = auto(wheels, tmp_path / "out")
    assert names == {"demo", "demo-bindings"}
    pair = pair_in(tmp_path / "out")
    assert f"{size_of(pair):,} bytes, against {size_of(wheels):,} whole" in said
    venv = Venv(tmp_path / "venv").install(pair[0], *(wheel for wheel in pair if CP in wheel.name))
    assert venv.output("import demo; print(demo.answer())") == "42"
    planned = cli_json("split", *wheels, *AUTO, "--dry-run", "--out", tmp_path / "none")
    assert {item["side"] for item in planned["files"] if item["file"] == "demo/big.py"} == {"native"}
    assert not (tmp_path / "none").exists()


def test_all_platforms_get_the_layout_that_gives_the_smallest_release(large, tmp_path):
    files = large | {"demo/big.py": f"DATA = {noise(100_000, 1).hex()!r}"}
    agreeing = release(tmp_path, files, platform=PLATFORM.replace("linux", "musllinux_1_2"))
    differing = release(tmp_path, files, {"demo/table.dat": "1"}, {"demo/table.dat": "2"})
    names, said = auto([*agreeing, *differing], tmp_path / "out", "--accept", "wrong-tag")
    assert names == {"demo", "demo-native"}
    assert "`bindings` gives" in said


@pytest.mark.parametrize("count", [1, 2])
def test_without_gain_the_wheels_are_delivered_unchanged(small, tmp_path, count):
    binding = {f"demo/_C{SUFFIX}": small[f"demo/_C{SUFFIX}"].read_bytes() + noise(300_000)}
    wheels = release(tmp_path, small | binding)[:count]
    done = cli("split", *wheels, *AUTO, "--out", tmp_path / "out")
    assert "stays whole" in done.stdout
    assert "Each further Python" not in done.stdout
    assert {path.name: path.read_bytes() for path in pair_in(tmp_path / "out")} == {
        path.name: path.read_bytes() for path in wheels
    }
    assert "stays whole" in cli("split", *wheels, *AUTO, "--dry-run").stdout


def test_a_pair_that_fails_the_checks_is_not_chosen(large, tmp_path):
    """The other Python's library lacks what our binding needs, and it would supply both."""
    lacking = library(tmp_path / "libcore.so.1", "int other(void) { return 0; }").read_bytes() + noise(300_000)
    binding = library(
        tmp_path / "_C.so",
        "int PyInit__C(void) { return other(); }",
        needs=[tmp_path / "libcore.so.1"],
        runpath="$ORIGIN/lib",
    )
    wheels = release(tmp_path, large, None, {"demo/lib/libcore.so.1": lacking, f"demo/_C{SUFFIX}": binding})
    names, said = auto(wheels, tmp_path / "out")
    assert names == {"demo"}
    assert "libcore.so.1" in said
    names, said = auto(wheels, tmp_path / "chosen", "--shared-from", OTHER)
    assert names == {"demo"}
    assert "`libraries` fails the check" in said


def test_a_given_or_reused_native_wheel_settles_the_layout(large, tmp_path):
    ours, theirs = release(tmp_path, large)
    for layout, name in (("bindings", "demo-bindings"), ("libraries", "demo")):
        cli("split", theirs, "--relocate", layout, "--out", tmp_path / layout)
        native = pair_in(tmp_path / layout)[0]
        assert auto([ours], tmp_path / f"more-{layout}", "--native-wheel", native)[0] == {name}
    later = release(tmp_path, large, version="1.1")[0]
    auto([later], tmp_path / "later", "--native-wheel", native, "--reuse-native")
    (thin,) = pair_in(tmp_path / "later")
    assert b"demo-native==1.0" in contents(thin)["demo-1.1.dist-info/METADATA"]


def test_the_python_api_takes_auto_from_a_recipe(large, tmp_path):
    write(tmp_path, {"recipe.toml": '[project]\nname = "demo"\n[split]\nrelocate = "auto"\n'})
    wheels = release(tmp_path, large)
    assert size_of(orchestrator.split_wheels(wheels, tmp_path / "out", recipe=tmp_path / "recipe.toml")) < size_of(
        wheels
    )


@pytest.mark.parametrize(("relocate", "count", "thins"), [("auto", 2, 2), ("auto", 1, 0), ("libraries", 1, 1)])
def test_built_wheels_are_cut_or_released_whole(large, tmp_path, relocate, count, thins):
    built = [read_sound_wheel(path, tmp_path) for path in release(tmp_path, large)[:count]]
    recipe = Recipe(project=Project(name="demo"), split=Split(relocate=relocate))
    result = cut_built(built, recipe, tmp_path, EarlierNatives(), Progress(), "source")
    assert (len(result.thins), result.native is not None) == (thins, bool(thins))
    assert ["manylinux" in wheel.label for wheel in result.wholes] == [True] * count


def test_shared_from_is_offered_where_it_would_pay(small, tmp_path):
    dated = [{"demo/built.dat": python} for python in (CP, OTHER)]
    code = {"demo/big.py": f"DATA = {noise(300_000).hex()!r}"}
    wheels = release(tmp_path / "large", small | code, *dated)
    assert f"--shared-from {wheels[1]}" in cli("split", *wheels, *AUTO, "--out", tmp_path / "whole").stdout
    assert auto(wheels, tmp_path / "out", "--shared-from", wheels[1])[0] == {"demo", "demo-bindings"}
    binding = {f"demo/_C{SUFFIX}": small[f"demo/_C{SUFFIX}"].read_bytes() + noise(300_000)}
    assert "--shared-from" not in cli("split", *release(tmp_path, small | binding, *dated), *AUTO, "--dry-run").stdout


@pytest.mark.parametrize(("count", "names"), [(2, {"demo", "demo-bindings"}), (1, {"demo"})])
def test_the_choice_is_pruned_for_a_gpu_whether_cut_or_whole(tmp_path, count, names):
    files = cuda_files(tmp_path, container("sm_80", "sm_90")) | {"demo/big.py": f"DATA = {noise(200_000).hex()!r}"}
    assert auto(release(tmp_path, files)[:count], tmp_path / "out", "--gpu-arch", "sm_90")[0] == names
    delivered = b"".join(data for wheel in pair_in(tmp_path / "out/sm_90") for data in contents(wheel).values())
    assert (payload("sm_90", 0) in delivered, payload("sm_80", 0) in delivered) == (True, False)


@pytest.mark.parametrize("layout", ["auto", "libraries", "bindings"])
def test_a_pure_wheel_of_the_release_stays_whole_and_the_others_are_cut(large, tmp_path, layout):
    pure = make_wheel(tmp_path / "whole", {"demo/__init__.py": ""}, tag="py3-none-any")
    result = cli_json("split", *release(tmp_path, large), pure, "--relocate", layout, "--out", tmp_path / "out")
    assert [wheel["role"] for wheel in result["wheels"]] == ["native", "thin", "thin", None]
    assert (tmp_path / "out" / pure.name).read_bytes() == pure.read_bytes()
    assert "partly-split" in [finding["code"] for finding in result["findings"]]


@pytest.mark.parametrize(("earlier", "warned"), [("libraries", 1), ("bindings", 0)])
def test_wheels_of_the_other_layout_in_the_output_folder_are_named(large, tmp_path, earlier, warned):
    command = ["split", *release(tmp_path, large), "--out", tmp_path / "out", "--relocate"]
    cli(*command, earlier)
    findings = cli_json(*command, "bindings")["findings"]
    assert sum("other layout" in (finding["hint"] or "") for finding in findings) == warned


@pytest.mark.parametrize("layout", ["libraries", "bindings"])
@pytest.mark.parametrize(("is_same_build", "warned"), [(True, 0), (False, 1)])
def test_replacing_a_native_wheel_warns_of_the_thin_wheels_that_it_strands(
    small, large, tmp_path, layout, is_same_build, warned
):
    flags = ["--relocate", layout, "--out", tmp_path / "out"]
    cli("split", release(tmp_path / "first", small)[0], *flags)
    result = cli_json("split", release(tmp_path / "second", small if is_same_build else large)[1], *flags)
    stranded = [finding for finding in result["findings"] if finding["code"] == "wrong-native-wheel"]
    assert [(finding["severity"], CP in finding["wheel"]) for finding in stranded] == [("warning", True)] * warned


@pytest.mark.parametrize(("top", "package"), [("include", "my_project_native"), ("headers", "headers_native")])
def test_a_new_package_is_not_named_after_a_folder_that_many_projects_have(small, tmp_path, top, package):
    wheel = make_wheel(tmp_path, small | {f"{top}/large.h": noise(200_000)}, name="my_project")
    cli("split", wheel, "--out", tmp_path / "out")
    (native,) = (tmp_path / "out").glob("*_native-*.whl")
    assert f"{package}/_identity.py" in contents(native)


def test_a_fault_of_the_input_says_what_release_will_need(small, tmp_path):
    module = extension(tmp_path, "_other", "absent()", "int absent(void);")
    wheel = make_wheel(tmp_path, small | {f"demo/_other{SUFFIX}": module})
    result = cli_json("split", wheel, "--out", tmp_path / "pair")
    (fault,) = [finding for finding in result["findings"] if "this fault too" in finding["message"]]
    assert f"`--accept {fault['code']}`" in fault["hint"]
    cli("release", tmp_path / "pair", "--out", tmp_path / "upload", status=1)
    cli("release", tmp_path / "pair", "--out", tmp_path / "upload", "--accept", fault["code"])
