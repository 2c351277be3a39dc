"""The nightly job, the index, and many machines."""

import functools
import json
import os
import re
import socket
import subprocess
import sys
import threading
import time
import urllib.request
from contextlib import contextmanager, suppress
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from kit import ROOT, TAG, TOOLS, Build, Venv, append, cli, cli_json, make_wheel, pair_in, require, run, split, write

from orchestrator.index.index import publish
from orchestrator.index.storage import Folder
from orchestrator.wheels.read import peek_wheel

DATE = ["--date", "2025-03-04"]


@contextmanager
def served(folder):
    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def files_of(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_installable(variant):
    """Every link leads to a file, and every listed thin wheel's native wheel is listed."""
    listed = [
        page.parent / name
        for page in variant.glob("*/index.html")
        for name in re.findall(r">([^<>]+\.whl)<", page.read_text())
    ]
    assert all(path.exists() and path.with_name(f"{path.name}.metadata").exists() for path in listed)
    natives = {path.name.split("-")[1] for path in listed if "-py3-" in path.name}
    assert {path.name.split("-")[1] for path in listed} <= natives


def test_two_variants_by_three_pythons(tmp_path):
    build = Build(tmp_path, "recipes/minitorch")
    flags = [*DATE, "--index", tmp_path / "index", *(f"--python=3.{minor}" for minor in (11, 12, 13))]
    manifest = json.loads(build("nightly", *flags, "--json").stdout)
    assert manifest == json.loads((build.out / "nightly-manifest.json").read_text())
    assert manifest["versions"] == {"cpu": "0.1.0.dev20250304+cpu", "cpu-deploy": "0.1.0.dev20250304+cpu.deploy"}
    assert [(job["phase"], job["cache_hit"]) for job in manifest["jobs"]] == [
        ("native", False),
        *[("python", False)] * 3,
    ] * 2
    summary = (build.out / "nightly-summary.md").read_text()
    assert "| variant | version | native | cp311 | cp312 | cp313 |" in summary
    assert "```mermaid" in summary
    with served(tmp_path / "index") as url:
        for installer, variant in (("pip", "cpu"), ("uv", "cpu-deploy")):
            venv = Venv(tmp_path / installer, installer)
            venv.pip("install", "--index-url", f"{url}/{variant}", "minitorch", env={"PIP_CONFIG_FILE": os.devnull})
            assert "is 55" in venv.output("import minitorch.__main__")
    again = json.loads(build("nightly", *flags, "--json").stdout)
    assert all(job["cache_hit"] for job in again["jobs"])
    assert again["published"] == []


def test_failures_serials_and_retention(tiny, tmp_path):
    append(
        tiny.recipe,
        '[variants.bad]\nenv = { CFLAGS = "--nonsense" }\n[variants.good]\n[variants.lib]\nphases = ["native"]\n',
    )
    flags = ["--index", tmp_path / "index", "--keep", "2", "--json"]
    jobs = json.loads(tiny("nightly", *DATE, *flags, status=1).stdout)["jobs"]
    assert [job["status"] for job in jobs] == ["failed", "skipped", "ok", "ok", "ok"]
    other = make_wheel(tmp_path, {}, "other", "1.0.dev20250305+good", "py3-none-any")
    cli("publish", other, "--variant", "good", "--index", tmp_path / "index")
    append(tiny.source / "tiny/words.py", "# a second commit\n")
    for date in ("2025-03-04", "2025-03-05"):
        tiny("nightly", "--date", date, "--variant", "good", *flags)
    versions = sorted(path.name.split("-")[1] for path in (tmp_path / "index/good").rglob("tiny*.whl"))
    assert versions == ["1.0.dev20250304+good.2"] * 2 + ["1.0.dev20250305+good"] * 2


def test_killed_at_several_points_it_ends_with_the_same_index(tiny, tmp_path):
    index = tmp_path / "index"
    flags = [*DATE, "--index", index]
    tiny("nightly", *flags)
    expected = files_of(index)
    run("rm", "-r", index, tiny.cache, tiny.out)
    command = [sys.executable, "-m", "orchestrator", *tiny.arguments("nightly", *flags, "-v")]
    for cue in ("Linking C", "native: done", "running build_ext", "repair (cp", "verify (cp"):
        with subprocess.Popen(command, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True) as job:
            assert any(cue in line for line in job.stderr)
            job.kill()
        assert_installable(index / "default")
    tiny("nightly", *flags)
    assert files_of(index) == expected


class Killed(BaseException):
    pass


def test_the_index_is_installable_after_every_single_write(tmp_path, demo_files):
    releases = [split(make_wheel(tmp_path, demo_files, version=version), tmp_path / version) for version in ("1", "2")]
    old, new = ([peek_wheel(path) for path in pair] for pair in releases)

    class Dying(Folder):
        def write(self, name, content):
            self.tick()
            super().write(name, content)

        def delete(self, name):
            self.tick()
            super().delete(name)

        def tick(self):
            assert_installable(self._root / "cpu")
            self.left -= 1
            if self.left == 0:
                raise Killed

    results = []
    for steps in range(1, 22):
        storage = Dying(tmp_path / f"index-{steps}")
        publish(Folder(storage._root), "cpu", old, 1, None)
        storage.left = steps
        with suppress(Killed):
            publish(storage, "cpu", new[::-1], 1, None)
        survived = storage.left > 0
        storage.left = -1
        publish(storage, "cpu", new, 1, None)
        results.append(files_of(storage._root))
    assert survived
    assert all(result == results[0] for result in results)
    assert sorted(name.split("-")[-4] for name in results[0] if name.endswith(".whl")) == ["2", "2"]


def test_publish_never_replaces_bytes_or_strands_a_thin_wheel(tmp_path, demo_files):
    def pair(version, extra=""):
        return split(
            make_wheel(tmp_path, {**demo_files, "demo/x.py": extra}, version=version), tmp_path / f"{version}{extra}"
        )

    index = ["--index", tmp_path / "index"]
    assert "does not have the native wheel" in cli("publish", pair("1")[1], *index, status=1).stderr
    cli("publish", *pair("1"), *index)
    before = files_of(tmp_path / "index")
    assert "with other contents" in cli("publish", *pair("1", "x"), *index, status=1).stderr
    assert files_of(tmp_path / "index") == before
    musl = split(
        make_wheel(tmp_path, demo_files, version="1", tag=TAG.replace("linux", "musllinux_1_2")), tmp_path / "m"
    )
    assert "does not have the native wheel" in cli("publish", musl[1], *index, status=1).stderr
    next((tmp_path / "index").rglob("*native*.whl")).unlink()
    cli("publish", *pair("1"), *index)
    assert files_of(tmp_path / "index") == before
    cli("publish", pair("2")[0], *index, "--keep", "1")
    assert len(list((tmp_path / "index").rglob("*.whl"))) == 3


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def s3_env(port):
    return {
        "FSSPEC_S3_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": "tester",
        "AWS_SECRET_ACCESS_KEY": "not-a-secret",
        "AWS_EC2_METADATA_DISABLED": "true",
    }


@pytest.fixture
def s3(tmp_path):
    require(weed := TOOLS / "programs/bin/weed")
    ports = {
        f"{server}.port{kind}": free_port() for server in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
    }
    command = [
        weed,
        "server",
        "-s3",
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
        f"-dir={tmp_path}",
        "-master.volumeSizeLimitMB=16",
        "-volume.max=50",
        "-master.telemetry=false",
        "-s3.port.iceberg=0",
    ]
    env = s3_env(ports["s3.port"])
    with subprocess.Popen(
        [*command, *(f"-{name}={port}" for name, port in ports.items())],
        env=os.environ | env,
        cwd=tmp_path,
        stderr=subprocess.DEVNULL,
    ) as server:
        try:
            for _ in range(240):
                with suppress(OSError), urllib.request.urlopen(f"{env['FSSPEC_S3_ENDPOINT_URL']}/status", timeout=1):
                    break
                time.sleep(0.25)
            run(sys.executable, "-c", "import s3fs; s3fs.S3FileSystem().mkdir('shared')", env=env)
            yield env
        finally:
            server.kill()


def test_emitted_jobs_that_share_only_s3_give_the_nightlys_wheels(s3, tmp_path):
    build = Build(tmp_path, "recipes/minitorch")
    selection = ["--variant", "cpu", "--python", "3.11", "--python", "3.12", *DATE]
    build("nightly", *selection, "--index", "s3://shared/index", env=s3)
    plan = cli_json(
        "plan", "--format", "github", "--nightly", "--cache-url", "s3://shared/cache", *selection, cwd=build.source
    )
    made = {}
    for number, job in enumerate([*plan["native"]["include"], *plan["python"]["include"]]):
        machine = Build(tmp_path / f"machine-{number}", "recipes/minitorch")
        done = run(*job["args"], cwd=machine.source, env={**s3, "SPLIT_BUILD_CACHE_DIR": str(machine.cache)})
        assert ("native (cpu): building" in done.stderr) == (number == 0)
        made |= files_of(machine.source / "dist/cpu")
    assert made == {path.name: path.read_bytes() for path in pair_in(build.out)}
    assert (
        cli_json("publish", *pair_in(build.out), "--variant", "cpu", "--index", "s3://shared/index", env=s3)[
            "published"
        ]
        == []
    )


def test_a_cache_that_is_down_is_a_warning(tiny):
    done = tiny("native", "--cache-url", "s3://shared/cache", env=s3_env(free_port()))
    assert done.stderr.count("warning: The shared cache") == 1
    assert len(pair_in(tiny.out)) == 1


def test_actionlint_accepts_the_workflow(tmp_path):
    require(actionlint := TOOLS / "programs/bin/actionlint")
    write(tmp_path, {"nightly.yml": (ROOT / "recipes/github-nightly.yml").read_text()})
    assert run(actionlint, tmp_path / "nightly.yml").stdout == ""
