"""What `release` makes of each mix of files, judged by playing an installer on every kind of machine."""

import zipfile

import pytest
from kit import contents, make_wheel
from packaging.requirements import Requirement
from packaging.utils import parse_wheel_filename
from release_kit import (
    ARM,
    LINUX,
    MAC,
    MUSL,
    WINDOWS,
    files_of,
    native,
    pair,
    relocated_pair,
    requirements_of,
    sdist,
    thin,
    whole,
)

from orchestrator.base.errors import InputError
from orchestrator.base.findings import FindingsError
from orchestrator.base.progress import Progress
from orchestrator.formats.wheels.read import read_wheel
from orchestrator.formats.wheels.write import stage
from orchestrator.publish.release.assembly import assemble
from orchestrator.recipe.loading import recipe_for_wheel
from orchestrator.split.finish.standard import Standard

pytestmark = pytest.mark.quick

MACHINES = {
    LINUX: ("linux", "x86_64"),
    MUSL: ("linux", "x86_64"),
    ARM: ("linux", "aarch64"),
    MAC: ("darwin", "arm64"),
    WINDOWS: ("win32", "AMD64"),
}


def release(out, *files, published=()):
    return assemble(files, out, lambda name: recipe_for_wheel(name, None), Standard(), Progress(), published)


def required(folder, platform, python="3.11"):
    """The requirements that hold on a machine. Every wheel of the version must declare the same."""
    (lines,) = {tuple(requirements_of(path)) for path in folder.glob("demo-*.whl")}
    system, machine = MACHINES[platform]
    values = {"sys_platform": system, "platform_machine": machine, "python_version": python, "extra": ""}
    values["implementation_name"] = "cpython"
    return [item for item in map(Requirement, lines) if not item.marker or item.marker.evaluate(values)]


def installed_with(folder, platform, *more_folders):
    """The names of the files that an installer takes for those requirements."""
    available = [path.name for place in (folder, *more_folders) for path in place.glob("*.whl")]
    chosen = []
    for requirement in required(folder, platform):
        fitting = {}
        for filename in available:
            name, version, _, tags = parse_wheel_filename(filename)
            if name == requirement.name.replace("_", "-") and version in requirement.specifier:
                fitting |= {tag.platform: filename for tag in tags}
        chosen.append(fitting.get(platform) or fitting["any"])
    return chosen


def test_whole_wheels_get_an_empty_stand_in_and_split_ones_their_libraries(tmp_path):
    given, out = tmp_path / "in", tmp_path / "out"
    result = release(out, *pair(given), whole(given, MUSL), whole(given, WINDOWS), sdist(given))
    assert [(file.step, file.role) for file in result.files] == [
        (1, "native"),
        (1, "stand-in"),
        (2, "thin"),
        (2, "whole"),
        (2, "whole"),
        (3, "source"),
    ]
    assert installed_with(out, LINUX) == [f"demo_native-1.0-py3-none-{LINUX}.whl"]
    assert installed_with(out, MUSL) == installed_with(out, WINDOWS) == ["demo_native-1.0-py3-none-any.whl"]
    assert all(".dist-info/" in name for name in contents(out / "demo_native-1.0-py3-none-any.whl"))
    assert (out / "demo-1.0.tar.gz").read_bytes() == (given / "demo-1.0.tar.gz").read_bytes()
    release(tmp_path / "again", *out.iterdir())
    assert files_of(tmp_path / "again") == files_of(out)


def test_a_release_with_no_whole_wheel_has_no_stand_in(tmp_path):
    files = [*pair(tmp_path), thin(tmp_path, LINUX, python="cp312-cp312"), *pair(tmp_path, MAC)]
    result = release(tmp_path / "out", *files, native(tmp_path / "another job", LINUX))
    assert sorted(file.path.name for file in result.files) == sorted(path.name for path in files)
    assert result.bytes_saved == 0  # these record no whole wheel


def test_the_shared_wheel_is_offered_only_where_there_are_bindings(tmp_path):
    out = tmp_path / "out"
    pythons = ["cp311-cp311", "cp312-cp312", "cp313-cp313t"]
    result = release(out, *relocated_pair(tmp_path, pythons=pythons), whole(tmp_path, MUSL), sdist(tmp_path))
    assert (out / f"demo-1.0-cp311.cp312.cp313-cp311.cp312.cp313t-{LINUX}.whl").exists()
    assert not list(out.glob("demo-1.0-py3-*")) and result.findings == []
    assert installed_with(out, MUSL) == installed_with(out, ARM) == ["demo_bindings-1.0-py3-none-any.whl"]
    release(tmp_path / "again", *out.iterdir())
    assert files_of(tmp_path / "again") == files_of(out)


@pytest.mark.parametrize(
    ("bindings", "expected"),
    [
        ("cp310-cp310-A cp311-abi3-A", "cp310.cp311-abi3.cp310-A"),
        ("cp39-cp39-A cp311-abi3-A", "cp311-abi3-A cp39-cp39-A"),
        ("cp310-cp310-A cp311-cp311-A cp312-cp312-B", "cp310.cp311-cp310.cp311-A cp312-cp312-B"),
        ("cp311-cp311-A pp311-pypy311_pp73-A", "cp311.pp311-cp311.pypy311_pp73-A"),
    ],
)
def test_one_name_serves_several_pythons_only_if_it_admits_no_others(bindings, expected, tmp_path):
    def spelled(text):
        return text.replace("A", LINUX).replace("B", "manylinux_2_28_x86_64").split()

    parts = [tag.rpartition("-") for tag in spelled(bindings)]
    thins = [relocated_pair(tmp_path, platform, pythons=[python])[1] for python, _, platform in parts]
    result = release(tmp_path / "out", relocated_pair(tmp_path)[0], *thins)
    shared = sorted(path.stem.removeprefix("demo-1.0-") for path in (tmp_path / "out").glob("demo-*"))
    assert shared == spelled(expected)
    assert [finding.code for finding in result.findings] == ["shared-wheel-copied"] * (len(shared) - 1)


def test_a_python_that_only_its_bindings_refuse_stops_the_release(tmp_path):
    shared, older, newer = relocated_pair(tmp_path, pythons=["cp311-cp311", "cp312-cp312"])
    fussy = read_wheel(older, tmp_path).with_field("Requires-Python", [">=3.11.4"])
    with pytest.raises(FindingsError) as error:
        release(tmp_path / "out", shared, stage(fussy, tmp_path).path, newer, sdist(tmp_path))
    (finding,) = error.value.findings
    assert (
        finding.code == "worse-off" and "only the empty stand-in" in finding.message and "cp311 on" in finding.message
    )


def test_no_stand_in_joins_a_shared_wheel_that_is_published_for_every_python(tmp_path):
    published = [*relocated_pair(tmp_path), sdist(tmp_path)]
    added = relocated_pair(tmp_path / "added", pythons=["cp312-cp312"])[1]
    result = release(tmp_path / "out", added, published=published)
    assert [file.path.name for file in result.files] == [added.name]
    assert {(finding.code, finding.severity) for finding in result.findings} == {("worse-off", "warning")}


def test_a_python_with_other_requirements_leaves_published_wheels_as_they_are(tmp_path):
    published, added = pair(tmp_path), thin(tmp_path, LINUX, python="cp313-cp313", requires=["six"])
    result = release(tmp_path / "out", added, published=published)
    assert [file.path.name for file in result.files] == [added.name]
    assert [finding.code for finding in result.findings] == ["partly-split"]
    release(tmp_path / "together", added, *published)
    assert [item.name for item in required(tmp_path / "together", LINUX, "3.13")] == ["demo_native", "six"]


@pytest.mark.parametrize(("marker", "is_kept"), [('extra == "a"', True), ('extra == "b"', False)])
def test_an_earlier_runs_requirements_are_kept_only_if_they_are_true_of_the_new_wheel(marker, is_kept, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    release(first, *pair(tmp_path, requires=['six; extra == "a"']), whole(tmp_path, WINDOWS, requires=["colours"]))
    release(second, *first.iterdir(), thin(tmp_path, LINUX, python="cp313-cp313", requires=[f"six; {marker}"]))
    assert (files_of(first).items() < files_of(second).items()) is is_kept


def test_the_source_package_needs_a_stand_in_for_a_reused_native_wheel(tmp_path):
    files = [native(tmp_path, LINUX), thin(tmp_path, LINUX, "1.1", pins="1.0")]
    assert [file.role for file in release(tmp_path / "wheels", *files).files] == ["thin"]
    result = release(tmp_path / "out", *files, sdist(tmp_path, "1.1"))
    assert [file.role for file in result.files] == ["stand-in", "thin", "source"]


def test_each_platform_may_have_its_own_layout(tmp_path):
    out = tmp_path / "out"
    release(out, *relocated_pair(tmp_path), *pair(tmp_path, MAC), whole(tmp_path, WINDOWS))
    assert installed_with(out, LINUX) == [f"demo_bindings-1.0-cp311-cp311-{LINUX}.whl"]
    assert installed_with(out, MAC) == [f"demo_native-1.0-py3-none-{MAC}.whl"]
    assert installed_with(out, WINDOWS) == []


def test_an_earlier_native_wheel_is_pinned_only_where_it_was_reused(tmp_path):
    old, out = tmp_path / "old", tmp_path / "out"
    files = [native(old, LINUX), thin(tmp_path, LINUX, "1.1", pins="1.0"), *pair(tmp_path, ARM, "1.1")]
    result = release(out, *files, whole(tmp_path, WINDOWS, "1.1"))
    assert result.reused == [files[0].name]
    assert not list(out.glob("*-1.0-*"))
    assert installed_with(out, LINUX, old) == [files[0].name]
    assert installed_with(out, ARM, old) == [f"demo_native-1.1-py3-none-{ARM}.whl"]
    assert installed_with(out, WINDOWS, old) == []
    release(tmp_path / "again", files[0], *out.iterdir())
    assert files_of(tmp_path / "again") == files_of(out)


def test_an_earlier_native_wheel_needs_its_own_stand_in_for_musl(tmp_path):
    first = tmp_path / "first"
    release(first, *pair(tmp_path), whole(tmp_path, MUSL))
    later = [thin(tmp_path, LINUX, "1.1", pins="1.0"), whole(tmp_path, MUSL, "1.1")]
    result = release(tmp_path / "second", *later, *first.glob("demo_native-*"))
    assert [file.role for file in result.files] == ["thin", "whole"]
    assert installed_with(tmp_path / "second", MUSL, first) == ["demo_native-1.0-py3-none-any.whl"]
    result = release(tmp_path / "third", *later, native(tmp_path, LINUX))
    assert [finding.code for finding in result.findings] == ["late-stand-in"]
    assert result.files[0].path.read_bytes() == (first / "demo_native-1.0-py3-none-any.whl").read_bytes()


def test_the_projects_own_requirements_get_markers_where_they_differ(tmp_path):
    out = tmp_path / "out"
    release(
        out,
        whole(tmp_path, LINUX, requires=["Six (>=1)", "gpu-runtime", 'plot; extra == "all"']),
        whole(tmp_path, LINUX, python="cp312-abi3", requires=["six>=1", "gpu-runtime", "newer"]),
        whole(tmp_path, WINDOWS, requires=["six>=1", "colours"]),
    )

    def names(*machine):
        return {item.name.lower() for item in required(out, *machine)}

    assert names(LINUX) == {"six", "gpu-runtime"}
    assert names(LINUX, "3.14") == {"six", "gpu-runtime", "newer"}
    assert names(WINDOWS) == {"six", "colours"}


def test_a_native_wheels_requirements_do_not_reach_other_platforms(tmp_path):
    files = [native(tmp_path, LINUX, requires=["gpu-runtime"]), thin(tmp_path, LINUX), whole(tmp_path, WINDOWS)]
    release(tmp_path / "out", *files)
    assert required(tmp_path / "out", WINDOWS) == []


REFUSALS = {
    "native wheel of .* is missing": lambda at: [thin(at, LINUX), native(at, MUSL)],
    "native wheel of .* missing": lambda at: [thin(at, LINUX), native(at, LINUX, build="b")],
    "has no bindings wheel": lambda at: relocated_pair(at)[:1],
    "two builds under one name": lambda at: [*pair(at), native(at / "b", LINUX, build="b")],
    "are two builds": lambda at: [*pair(at), whole(at / "b", LINUX)],
    "for the same machines": lambda at: [*pair(at), native(at, "manylinux_2_28_x86_64", build="b")],
    "different GPUs": lambda at: [*pair(at), native(at, "manylinux_2_28_x86_64", gpu_archs=["sm_90"])],
    "mixed versions or projects": lambda at: [*pair(at), whole(at, WINDOWS, "1.1")],
    "mixed versions or": lambda at: [*pair(at), sdist(at, "1.1")],
    "no wheel of demo 1.0 pins": lambda at: [*pair(at), native(at, MAC, "0.9")],
    "of a later version": lambda at: [thin(at, LINUX, pins="1.1"), native(at, LINUX, "1.1")],
    "installs on machines that its native": lambda at: [thin(at, LINUX), native(at, "manylinux_2_28_x86_64")],
    "installs on machines that": lambda at: [thin(at, "macosx_11_0_universal2"), native(at, MAC)],
    "is whole, on machines": lambda at: [*relocated_pair(at), whole(at, LINUX)],
    "no marker can tell their machines": lambda at: [*relocated_pair(at), *pair(at, MUSL)],
    "no marker can tell them apart": lambda at: [whole(at, LINUX, requires=["six"]), whole(at, MUSL)],
    "would get `six`": lambda at: [native(at, LINUX, requires=["six"]), thin(at, LINUX), whole(at, MUSL)],
    "project's own name": lambda at: [native(at, LINUX)],
}


@pytest.mark.parametrize("message", REFUSALS)
def test_a_set_that_is_no_release_is_refused_with_nothing_written(message, tmp_path):
    with pytest.raises(InputError, match=message):
        release(tmp_path / "out", *REFUSALS[message](tmp_path))
    assert not (tmp_path / "out").exists()


def test_a_source_package_that_was_cut_short_is_refused(tmp_path):
    source = sdist(tmp_path)
    source.write_bytes(source.read_bytes()[:-40])
    with pytest.raises(InputError, match="not a sound"):
        release(tmp_path / "out", *pair(tmp_path), source)


def test_inputs_are_never_replaced(tmp_path):
    files = [*pair(tmp_path), whole(tmp_path, WINDOWS)]
    before = files_of(tmp_path)
    with pytest.raises(InputError, match="would replace the input"):
        release(tmp_path, *files)
    assert files_of(tmp_path) == before


def test_names_and_versions_are_spelled_as_pypi_wants(tmp_path):
    old = make_wheel(tmp_path, {"demo/x.py": ""}, "De.Mo", "1.0.POST1", f"cp311-cp311-{WINDOWS}")
    (file,) = release(tmp_path / "out", old).files
    assert file.path.name == f"de_mo-1.0.post1-cp311-cp311-{WINDOWS}.whl"
    assert "de_mo-1.0.post1.dist-info/METADATA" in zipfile.ZipFile(file.path).namelist()
