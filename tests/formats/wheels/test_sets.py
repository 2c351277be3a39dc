"""Which wheels belong together, how they are named, and paths between their files."""

import pytest
from cutting_kit import binary, described_wheel

from orchestrator import SplitBuildError
from orchestrator.formats.wheels.manifest import Manifest
from orchestrator.formats.wheels.names import proper_name, wheel_paths
from orchestrator.formats.wheels.paths import expand_origin, is_test_path
from orchestrator.formats.wheels.sets import WheelSet

pytestmark = pytest.mark.quick


def half(role, version, tag, build_id="a", pin=None):
    manifest = Manifest(role=role, project="demo", native_name="demo-native", package="demo_native", build_id=build_id)
    wheel = described_wheel({}, tag).with_manifest(manifest).with_field("Version", [version])
    if role == "native":
        return wheel.with_field("Name", ["demo-native"])
    return wheel.with_field("Requires-Dist", [f"demo-native=={pin or version}"])


def test_each_thin_wheel_finds_its_native_wheel_among_several_and_of_an_earlier_version():
    earlier = half("native", "1.0", "py3-none-linux_x86_64")
    windows = half("native", "1.1", "py3-none-win_amd64")
    other_build = half("native", "1.1", "py3-none-linux_x86_64", build_id="b")
    thins = [half("thin", "1.1", "cp312-cp312-linux_x86_64", pin="1.0"), half("thin", "1.1", "cp312-cp312-win_amd64")]
    wheels = WheelSet([other_build, earlier, windows, *thins])
    assert [wheels.natives_of(thin) for thin in thins] == [[earlier], [windows]]
    assert wheels.thins_of(other_build) == []
    assert [environment.wheels for environment in wheels.environments][:2] == [[earlier, thins[0]], [windows, thins[1]]]


def test_a_long_chain_of_libraries_is_ordered_needs_first():
    links = described_wheel({f"d/lib{n}.so": binary(f"lib{n + 1}.so") for n in range(3000)}).links
    assert links.reachable(["d/lib0.so"]) == [f"d/lib{n}.so" for n in reversed(range(3000))]
    assert len(links.depending_on(["d/lib2999.so"])) == 3000


@pytest.mark.parametrize("mark", [" (1)", "(2)", " - Copy", " copy 2", " - Copy (3)"])
def test_a_copys_name_is_read_as_the_originals(tmp_path, mark):
    assert proper_name(tmp_path / f"a-1%2Bcpu-py3-none-any{mark}.whl") == "a-1+cpu-py3-none-any.whl"


def test_folders_patterns_and_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("a.whl", "b[1].whl", "._a.whl", "a.tar.gz"):
        (tmp_path / name).touch()
    both = [tmp_path / "a.whl", tmp_path / "b[1].whl"]
    assert wheel_paths([tmp_path]) == wheel_paths(["~/*.whl"]) == wheel_paths(both) == both
    (tmp_path / "empty").mkdir()
    with pytest.raises(SplitBuildError, match="holds no wheel"):
        wheel_paths([tmp_path / "empty"])


def test_origin_needs_no_slash_after_it():
    entries = ["$ORIGIN", "$ORIGIN.libs", "${ORIGIN}_x/../y", "$ORIGINAL", "/abs"]
    assert [expand_origin(entry, "pkg/a.so") for entry in entries] == ["pkg", "pkg.libs", "y", None, None]
    assert expand_origin("$ORIGIN/pkg.libs", "a.so") == "pkg.libs"


def test_what_counts_as_a_test():
    assert all(map(is_test_path, ["a/tests/b.py", "a/bin/test_api", "a/lib/libx_test.so", "a/test_b.py"]))
    assert not any(map(is_test_path, ["speed_test/__init__.py", "a/speed_test.py", "tests/a.py", "a/latest/b.so"]))
