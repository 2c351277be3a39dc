"""The pairs that split-build 0.2 made are still valid input, and upgrade to new ones."""

import os
import sys

import pytest
from cutting_kit import LAYOUTS, output, unpack
from kit import ROOT, Venv, cli, cli_json, run, split
from stored.snapshot import restore

pytestmark = pytest.mark.skipif(os.uname().machine != "x86_64", reason="the stored pairs are for x86-64")

OPENS = "import ctypes, sample; print(sample.answer(), bool(ctypes.CDLL(sample.__path__[0] + '/lib{}.so').{}))"
USES_BOTH = f"{OPENS.format('core', 'answer')}; {OPENS.format('glue', 'glue')}"


@pytest.fixture
def old(tmp_path):
    return restore(ROOT / "tests/stored/pairs-2.json", tmp_path / "old")


def native_in(folder):
    return next(folder.glob("*-py3-none-*.whl"))


def next_release(old, folder):
    run(sys.executable, "-m", "wheel", "unpack", next((old / "whole").iterdir()), "--dest", folder)
    info = (folder / "sample-1.0/sample-1.0.dist-info").rename(folder / "sample-1.0/sample-1.1.dist-info")
    (info / "METADATA").write_text((info / "METADATA").read_text().replace("Version: 1.0", "Version: 1.1"))
    run(sys.executable, "-m", "wheel", "pack", info.parent, "--dest-dir", folder)
    return next(folder.glob("*.whl"))


def works_in_one_prefix_and_in_two(folder, *pair):
    apart = [unpack(folder / wheel.stem, wheel) for wheel in pair]
    return output(USES_BOTH, unpack(folder / "one", *pair)) == output(USES_BOTH, *apart) == "42 True\n42 True"


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_pair_is_checked_verified_released_and_published(old, tmp_path, layout):
    assert {finding["code"] for finding in cli_json("check", old / layout)["findings"]} == {"pypi-platform"}
    assert cli_json("verify", old / layout)["verified"]
    cli("release", old / layout, "--out", tmp_path / "upload")
    assert cli_json("publish", old / layout, "--index", tmp_path / "index")["published"]


def test_a_native_wheel_with_aliases_gains_a_python(old, tmp_path):
    native = native_in(old / "libraries")
    (thin,) = split(old / "whole", tmp_path / "out", "--native-wheel", native)
    assert works_in_one_prefix_and_in_two(tmp_path, native, thin)


def test_no_new_bindings_are_made_for_a_wheel_that_has_stubs_for_all(old, tmp_path):
    given = ["--relocate", "bindings", "--native-wheel", native_in(old / "bindings")]
    assert "leave out --native-wheel" in cli("split", old / "whole", *given, "--out", tmp_path / "out", status=2).stderr
    assert not (tmp_path / "out").exists()


def test_its_native_wheel_is_reused(old, tmp_path):
    native = native_in(old / "libraries")
    (thin,) = split(next_release(old, tmp_path / "next"), tmp_path / "out", "--native-wheel", native, "--reuse-native")
    assert works_in_one_prefix_and_in_two(tmp_path, native, thin)


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_relocated_bindings_upgrade_and_go_back(old, tmp_path, installer):
    new = split(next_release(old, tmp_path / "next"), tmp_path / "out", "--relocate", "bindings")
    venv = Venv(tmp_path / "venv").install(*(old / "bindings").iterdir())
    venv.installer = installer
    for wheels, ending in ((new, ".so"), (sorted((old / "bindings").iterdir()), "/_C.abi3.so")):
        venv.install(*wheels)
        assert venv.output(f"{USES_BOTH}; print(sample._C.__file__.endswith({ending!r}))") == "42 True\n42 True\nTrue"
