"""Adding to a static index, and pruning it."""

import json
from contextlib import suppress

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem
from kit import cli, cli_json, run, write
from release_kit import (
    LINUX,
    MUSL,
    WINDOWS,
    JsonPages,
    StaticFiles,
    assert_installable,
    files_of,
    native,
    pair,
    relocated_pair,
    sdist,
    served,
    thin,
    whole,
    without_times,
)
from uv import find_uv_bin

from orchestrator.base.errors import BuildError
from orchestrator.base.files import scratch_folder
from orchestrator.formats.wheels.pins import stand_in_for
from orchestrator.formats.wheels.read import peek_wheel
from orchestrator.formats.wheels.sdist import read_sdist
from orchestrator.formats.wheels.write import stage
from orchestrator.publish.index import index as index_module
from orchestrator.publish.index.completing import Holdings
from orchestrator.publish.index.index import publish
from orchestrator.publish.index.storage import Bucket, Folder

quick = pytest.mark.quick


@pytest.fixture
def index(tmp_path):
    return Folder(tmp_path / "index")


def add(index, paths, keep=None):
    wheels = [peek_wheel(path) for path in paths if path.suffix == ".whl"]
    sdists = [read_sdist(path) for path in paths if path.suffix == ".gz"]
    with scratch_folder() as scratch:
        return publish(index, "cpu", wheels, sdists, keep=keep, scratch=scratch)


def held(index):
    return sorted("-".join(path.name.split("-")[:2]) for path in index.root.rglob("*.whl"))


class Killed(BaseException):
    pass


class Dying(Folder):
    """Checks the index before each change, and is killed after `left` of them."""

    left = -1

    def write(self, name, content):
        self.tick()
        super().write(name, content)

    def delete(self, name):
        self.tick()
        super().delete(name)

    def tick(self):
        assert_installable(self.root / "cpu")
        self.left -= 1
        if self.left == 0:
            raise Killed


@pytest.mark.parametrize("make", [pair, relocated_pair])
def test_the_index_is_installable_after_every_single_write(make, tmp_path):
    old, new = make(tmp_path, version="1"), make(tmp_path, version="2")
    results = []
    for steps in range(1, 26):
        storage = Dying(tmp_path / f"index-{steps}")
        add(storage, old, keep=1)
        storage.left = steps
        with suppress(Killed):
            add(storage, new[::-1], keep=1)
        survived = storage.left > 0
        storage.left = -1
        add(storage, new, keep=1)
        results.append(without_times(files_of(storage.root)))
    assert survived
    assert all(result == results[0] for result in results)
    assert [name[-1] for name in held(storage)] == ["2", "2"]


REFUSALS = {
    "with other contents": lambda at: [thin(at, LINUX, text="# other")],
    "does not have the native wheel": lambda at: [thin(at, MUSL)],
    "for all the machines": lambda at: [thin(at, "manylinux_2_5_x86_64")],
    "have the native wheel": lambda at: [thin(at, LINUX, python="cp312-cp312", build="b")],
    "no bindings wheel": lambda at: relocated_pair(at, version="2")[:1],
    "the two layouts": relocated_pair,
    "different builds": lambda at: [native(at, "manylinux_2_28_x86_64", build="b")],
    "different GPUs": lambda at: [native(at, "manylinux_2_28_x86_64", gpu_archs=["sm_90"])],
    "for different GPUs": lambda at: [whole(at, WINDOWS, python=f"1sm{gpu}-cp311-cp311") for gpu in (80, 90)],
    "has none for its platform": lambda at: [whole(at, WINDOWS, requires=["demo-native==1.0"])],
}


@quick
@pytest.mark.parametrize("message", REFUSALS)
def test_what_would_break_the_index_is_refused(message, index, tmp_path):
    add(index, pair(tmp_path))
    before = files_of(index.root)
    with pytest.raises(BuildError, match=message):
        add(index, [whole(tmp_path, MUSL, "3"), *REFUSALS[message](tmp_path / "new")])
    assert files_of(index.root) == before


@quick
def test_publishing_again_only_restores_what_is_lost(index, tmp_path):
    files = pair(tmp_path)
    add(index, files)
    before = files_of(index.root)
    assert add(index, files).published == []
    next(index.root.rglob(files[0].name)).unlink()
    assert add(index, files).published == [files[0].name]
    assert files_of(index.root) == before


@quick
@pytest.mark.parametrize("make", [pair, relocated_pair])
@pytest.mark.parametrize("pattern", ["demo-*.whl", "demo-*.metadata", "demo_*.whl"])
@pytest.mark.parametrize("damage", [lambda data: data[:20], lambda data: data[::-1]], ids=["cut short", "garbled"])
def test_publishing_again_mends_a_damaged_file(make, pattern, damage, index, tmp_path):
    files = make(tmp_path)
    add(index, files)
    before, served = files_of(index.root), next(index.root.rglob(pattern))
    served.write_bytes(damage(served.read_bytes()))
    assert add(index, files).published == [served.name.removesuffix(".metadata")]
    assert files_of(index.root) == before


@quick
@pytest.mark.parametrize("place", ["folder", "memory://pairs"])
def test_a_pair_straight_from_split_can_gain_a_python_and_a_source_package(place, index, tmp_path):
    storage = index if place == "folder" else Bucket(place)
    shared, first, later = relocated_pair(tmp_path, pythons=["cp311-cp311", "cp313-cp313"])
    assert add(storage, [shared, first]).published == [first.name, f"demo-1.0-cp311-cp311-{LINUX}.whl"]
    assert add(storage, [later]).published == [later.name, f"demo-1.0-cp313-cp313-{LINUX}.whl"]
    assert add(storage, [sdist(tmp_path)]).published == ["demo_bindings-1.0-py3-none-any.whl", "demo-1.0.tar.gz"]
    assert add(storage, [shared, first, later]).published == []


@quick
def test_a_wheel_is_not_published_beside_a_damaged_partner(index, tmp_path):
    add(index, pair(tmp_path))
    next(index.root.rglob("demo_native-*.whl")).write_bytes(b"PK")
    with pytest.raises(BuildError, match="damaged or missing in the index"):
        add(index, [thin(tmp_path, LINUX, "1.1", pins="1.0")])


@quick
def test_no_stand_in_joins_a_shared_wheel_that_was_published_for_every_python(index, tmp_path, monkeypatch):
    files = relocated_pair(tmp_path)
    with monkeypatch.context() as as_before:
        as_before.setattr(Holdings, "completed", lambda self, wheels, sdists: wheels)
        add(index, files)
    result = add(index, [*files, sdist(tmp_path)])
    assert result.published == ["demo-1.0.tar.gz"]
    assert [finding.code for finding in result.findings] == ["worse-off"]
    with pytest.raises(BuildError, match="would pass for its bindings"):
        add(index, [stage(stand_in_for(peek_wheel(files[1])), tmp_path).path])


@quick
def test_keep_spares_a_reused_native_wheel_until_nothing_pins_it(index, tmp_path):
    add(index, pair(tmp_path))
    add(index, [thin(tmp_path, LINUX, "1.1", pins="1.0"), native(tmp_path, MUSL, "1.1")], keep=1)
    assert held(index) == ["demo-1.1", "demo_native-1.0", "demo_native-1.1"]
    add(index, [native(tmp_path, LINUX, "1.2")], keep=1)
    assert len(held(index)) == 3
    add(index, [thin(tmp_path, LINUX, "1.2")], keep=1)
    assert held(index) == ["demo-1.2", "demo_native-1.2"]


@quick
def test_keep_spares_what_it_was_given_and_says_so(index, tmp_path):
    add(index, pair(tmp_path, version="2.0"))
    result = add(index, pair(tmp_path, version="1.9"), keep=1)
    assert {finding.code for finding in result.findings} == {"older-than-kept"}
    inputs = list(index.root.rglob("*.whl"))
    add(index, inputs, keep=1)
    assert len(inputs) == 4
    assert all(path.exists() for path in inputs)


@quick
def test_a_retired_name_comes_back_only_with_its_own_bytes(index, tmp_path):
    first = pair(tmp_path)
    add(index, first)
    add(index, pair(tmp_path, version="2.0"), keep=1)
    with pytest.raises(BuildError, match="was once in the index"):
        add(index, pair(tmp_path / "other", text="# other"))
    with pytest.raises(BuildError, match="was once in the index"):
        add(index, pair(tmp_path / "other", version="1.0.0"))
    assert add(index, first).published == [path.name for path in first]


@quick
def test_only_the_indexs_own_files_are_ever_removed(index, tmp_path):
    theirs = {".notes.partial": "mine", "cpu/demo/.0123456789ab.partial": "mine", "cpu/demo/demo-0.1.whl": "mine"}
    write(index.root, {**theirs, ".split-build-staging/partial": "left by a killed run"})
    add(index, pair(tmp_path))
    add(index, pair(tmp_path, version="2.0"), keep=1)
    assert all((index.root / name).exists() for name in theirs)
    assert not (index.root / ".split-build-staging").exists()


@quick
def test_the_work_of_pruning_grows_with_the_index_and_no_faster(index, tmp_path, monkeypatch):
    add(index, pair(tmp_path))
    ledger = index.root / "cpu/index.json"
    template = json.dumps(json.loads(ledger.read_text())["files"])
    newest = pair(tmp_path, version="9")
    real, counts = index_module.File.release, []
    for size in (20, 200):
        files = [file for n in range(size) for file in json.loads(template.replace("1.0", f"1.{n}"))]
        ledger.write_text(json.dumps({"schema": 2, "files": files}))
        calls = []
        counted = property(lambda file, calls=calls: calls.append(1) or real.fget(file))
        monkeypatch.setattr(index_module.File, "release", counted)
        add(index, newest, keep=size // 2)
        counts.append(len(calls))
    assert counts[0] < counts[1] <= 11 * counts[0]


def test_a_partly_split_version_points_to_release_whose_files_then_publish(tmp_path):
    given = tmp_path / "in"
    pair(given), whole(given, WINDOWS), sdist(given)
    assert "split-build release" in cli("publish", given, "--index", tmp_path / "one", status=1).stderr
    assert not list(tmp_path.glob("one/**/*.whl"))
    cli("release", given, "--out", tmp_path / "out")
    result = cli_json("publish", tmp_path / "out", "--index", tmp_path / "two")
    assert sorted(result["published"]) == sorted(path.name for path in (tmp_path / "out").iterdir())
    assert result["findings"] == []


def test_each_gpu_architectures_folder_becomes_an_index(tmp_path):
    for arch in ("sm_80", "sm_90"):
        native(tmp_path / "out" / arch, LINUX, gpu_archs=[arch])
        thin(tmp_path / "out" / arch, LINUX)
    said = cli("publish", tmp_path / "out", "--index", tmp_path / "index", "--variant", "cu13").stdout
    for name in ("cu13-sm_80", "cu13-sm_90"):
        assert f"--index-url {(tmp_path / 'index' / name).as_uri()}/\n" in said
    cli("publish", tmp_path / "out/sm_90", "--index", tmp_path / "index", "--variant", "hopper")
    names = sorted(path.parent.name for path in tmp_path.glob("index/*/index.json"))
    assert names == ["cu13-sm_80", "cu13-sm_90", "hopper"]


@pytest.mark.parametrize("handler", [StaticFiles, JsonPages])
def test_uv_excludes_what_was_uploaded_later(handler, index, tmp_path):
    add(index, pair(tmp_path))
    add(index, pair(tmp_path, version="2.0"))
    page = json.loads((index.root / "cpu/demo/index.v1.json").read_text())
    assert page["versions"] == ["1.0", "2.0"]
    assert page["files"][0]["size"] == (index.root / "cpu/demo" / page["files"][0]["url"]).stat().st_size
    write(tmp_path, {"wanted.in": "demo"})
    with served(index.root, handler) as url:
        options = ["--python-version", "3.11", "--python-platform", "x86_64-manylinux_2_28", "--no-cache"]
        options += ["--default-index", f"{url}/cpu", "--exclude-newer", page["files"][1]["upload-time"]]
        locked = run(find_uv_bin(), "pip", "compile", tmp_path / "wanted.in", *options).stdout
    assert "demo==1.0" in locked
    assert "demo-native==1.0" in locked


@quick
@pytest.mark.parametrize(
    ("protocol", "options"),
    [
        ("s3a", {"ContentType": "text/html"}),
        ("gs", {"content_type": "text/html"}),
        ("abfs", {"content_settings": {"content_type": "text/html"}}),
    ],
)
def test_each_object_store_is_told_the_content_type_in_its_own_words(protocol, options, tmp_path, monkeypatch):
    told = {}

    class Recording(MemoryFileSystem):
        def pipe_file(self, path, value, **given):
            told[path] = given
            super().pipe_file(path, value)

    monkeypatch.setattr(fsspec, "url_to_fs", lambda url, **_: (Recording(), f"/{protocol}"))
    add(Bucket(f"{protocol}://bucket"), pair(tmp_path))
    assert told[f"/{protocol}/cpu/demo/index.html"] == options
    assert "application/vnd.pypi.simple.v1+json" in str(told[f"/{protocol}/cpu/demo/index.v1.json"])
