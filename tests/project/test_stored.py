"""What earlier releases stored still opens. Add a sample to tests/stored for each new format version; change none."""

import json
import shutil

from kit import PLATFORM, ROOT, cli, cli_json, make_wheel, write

from orchestrator.cache.store import Store
from orchestrator.wheels.read import peek_wheel

STORED = ROOT / "tests/stored"


def test_a_recipe(tmp_path):
    assert cli_json("plan", tmp_path, "--recipe", STORED / "recipe-1.toml")["jobs"][0]["env"]["BUILD_PYTHON"] == "0"


def test_pair_manifests(tmp_path):
    for role in ("native", "thin"):
        text = (STORED / f"{role}-manifest-1.json").read_text()
        wheel = make_wheel(tmp_path, {"demo-1.0.dist-info/split-build.json": text})
        assert json.loads(peek_wheel(wheel).manifest.to_bytes()).items() >= json.loads(text).items()
    newer = make_wheel(tmp_path, {"demo-1.0.dist-info/split-build.json": text.replace('"schema": 1', '"schema": 99')})
    assert "newer split-build" in cli("check", newer, status=2).stderr


def test_a_cache_entry(tmp_path):
    write(tmp_path, {"store-v1/reads/key/entry.json": (STORED / "cache-entry-1.json").read_text()})
    assert Store(tmp_path, tmp_path, None).get("reads", "key").entry.label.startswith("minitorch_no_python-0.1.0")


def test_an_index_keeps_its_files_when_it_is_published_to(tmp_path):
    (tmp_path / "index/cpu").mkdir(parents=True)
    ledger = shutil.copy(STORED / "index-1.json", tmp_path / "index/cpu/index.json")
    before = json.loads(ledger.read_text())["files"]
    cli(
        "publish",
        make_wheel(tmp_path, {}, "other", tag=f"py3-none-{PLATFORM}"),
        "--index",
        tmp_path / "index",
        "--variant",
        "cpu",
    )
    assert json.loads(ledger.read_text())["files"][:2] == before
    assert before[0]["sha256"] in (tmp_path / "index/cpu" / before[0]["project"] / "index.html").read_text()


def test_a_nightly_manifest_keeps_its_fields(tiny):
    old, new = (
        json.loads((STORED / "nightly-manifest-1.json").read_text()),
        json.loads(tiny("nightly", "--json").stdout),
    )
    assert old.keys() <= new.keys()
    assert old["jobs"][0].keys() <= new["jobs"][0].keys()
