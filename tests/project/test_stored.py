"""What earlier releases stored still opens. Add a sample to tests/stored for each new format version; change none."""

import json
import os
import shutil

import pytest
from kit import ROOT, Venv, cli, cli_json, make_wheel, pair_in, write
from release_kit import LINUX, files_of, served, whole
from stored.snapshot import restore

from orchestrator.formats.wheels.read import peek_wheel

STORED = ROOT / "tests/stored"
ANSWER = "import sample; print(sample.answer())"
on_x86_64 = pytest.mark.skipif(os.uname().machine != "x86_64", reason="the stored pair is for x86-64")


@pytest.fixture
def old(tmp_path):
    """The cache, index and pair that one `nightly` of release 0.1 left."""
    return restore(STORED / "run-1.json", tmp_path / "old")


def test_a_recipe(tmp_path):
    assert cli_json("plan", tmp_path, "--recipe", STORED / "recipe-1.toml")["jobs"][0]["env"]["BUILD_PYTHON"] == "0"


def test_pair_manifests(tmp_path):
    for role in ("native", "thin"):
        text = (STORED / f"{role}-manifest-1.json").read_text()
        wheel = make_wheel(tmp_path, {"demo-1.0.dist-info/split-build.json": text})
        assert json.loads(peek_wheel(wheel).manifest.to_bytes()).items() >= json.loads(text).items()
    newer = make_wheel(tmp_path, {"demo-1.0.dist-info/split-build.json": text.replace('"schema": 1', '"schema": 99')})
    assert "newer split-build" in cli("check", newer, status=2).stderr


@on_x86_64
def test_a_pair_verifies_and_is_released_beside_a_whole_wheel(old, tmp_path):
    pair = pair_in(old / "pair")
    assert cli_json("verify", *pair)["verified"]
    windows = make_wheel(tmp_path, {"sample/__init__.py": ""}, "sample", "1.0.dev20250304", "cp311-abi3-win_amd64")
    cli("release", *pair, windows, "--out", tmp_path / "out")
    venv = Venv(tmp_path / "venv")
    venv.pip("install", "--no-index", "--find-links", tmp_path / "out", "--prerelease=allow", "sample")
    assert venv.output(ANSWER) == "42"


@pytest.mark.quick
def test_a_cache_entry(tmp_path):
    write(tmp_path, {"store-v1/reads/key/entry.json": (STORED / "cache-entry-1.json").read_text()})
    (entry,) = cli_json("cache", "list", "--cache-dir", tmp_path)["entries"]
    assert entry["label"].startswith("minitorch_no_python-0.1.0")


def test_a_cache_lists_and_prunes(old):
    entries = cli_json("cache", "list", "--cache-dir", old / "cache")["entries"]
    assert sorted(entry["kind"] for entry in entries) == ["native", "python", "reads", "tree", "tree", "verify"]
    assert all(entry["label"].startswith("sample") and entry["size"] for entry in entries)
    assert len(cli_json("cache", "prune", "--max-size", "0", "--cache-dir", old / "cache")["removed"]) == 6
    assert not [name for name in files_of(old / "cache") if name.endswith((".so", ".c", "entry.json"))]


@on_x86_64
def test_an_index_gains_upload_times_and_still_installs(old, tmp_path):
    index = ["--index", old / "index"]
    assert cli_json("publish", *pair_in(old / "pair"), whole(tmp_path, LINUX), *index, "--keep", "1")["published"] == [
        f"demo-1.0-cp311-cp311-{LINUX}.whl"
    ]
    (file,) = json.loads((old / "index/default/sample-native/index.v1.json").read_text())["files"]
    assert file["size"] == pair_in(old / "pair")[0].stat().st_size
    venv = Venv(tmp_path / "venv")
    with served(old / "index") as url:
        options = ["--default-index", f"{url}/default", "--exclude-newer", "2999-01-01", "--prerelease=allow"]
        venv.pip("install", *options, "sample")
    assert venv.output(ANSWER) == "42"


@on_x86_64
def test_a_nightly_carries_on_with_the_cache_and_the_index(old, tmp_path):
    source = shutil.copytree(STORED / "sample", tmp_path / "source")
    places = ["--cache-dir", old / "cache", "--index", old / "index", "--out", tmp_path / "out"]
    manifest = cli_json("nightly", source, "--date", "2025-03-04", "--keep", "1", *places)
    assert manifest["versions"] == {"default": "1.0.dev20250304+2"}
    assert sorted(path.name for path in (old / "index").rglob("*.whl")) == sorted(manifest["published"])
    for before in (old / "pair/nightly-manifest.json", STORED / "nightly-manifest-1.json"):
        fields = json.loads(before.read_text())
        assert fields.keys() <= manifest.keys()
        assert fields["jobs"][0].keys() <= manifest["jobs"][0].keys()


def test_an_index_whose_wheels_are_elsewhere_keeps_its_entries(tmp_path):
    (tmp_path / "index/cpu").mkdir(parents=True)
    ledger = shutil.copy(STORED / "index-1.json", tmp_path / "index/cpu/index.json")
    before = json.loads(ledger.read_text())["files"]
    cli("publish", whole(tmp_path, LINUX), "--index", tmp_path / "index", "--variant", "cpu")
    assert json.loads(ledger.read_text())["files"][1:] == before
    assert before[0]["sha256"] in (tmp_path / "index/cpu" / before[0]["project"] / "index.html").read_text()


@on_x86_64
def test_no_new_thin_wheel_is_made_for_a_native_wheel_without_aliases(old, tmp_path):
    source = shutil.copytree(STORED / "sample", tmp_path / "source")
    given = ["--native-wheel", pair_in(old / "pair")[0], "--out", tmp_path / "out"]
    assert "leave out --native-wheel" in cli("python", source, *given, status=2).stderr
