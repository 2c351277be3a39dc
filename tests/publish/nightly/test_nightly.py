"""The nightly job, on one machine and on many."""

import json
import os
import subprocess
import sys
import time
import urllib.request
from contextlib import suppress

import pytest
from cuda_kit import container, embedding
from kit import TOOLS, Build, Venv, append, cli, cli_json, edit, make_wheel, pair_in, require, run
from release_kit import assert_installable, files_of, free_port, served, without_times

DATE = ["--date", "2025-03-04"]


def test_two_variants_by_two_pythons(tmp_path):
    build = Build(tmp_path, "recipes/minitorch")
    flags = [*DATE, "--index", tmp_path / "index", *(f"--python=3.{minor}" for minor in (11, 12))]
    manifest = json.loads(build("nightly", *flags, "--json").stdout)
    assert manifest == json.loads((build.out / "nightly-manifest.json").read_text())
    assert manifest["versions"] == {"cpu": "0.1.0.dev20250304+cpu", "cpu-deploy": "0.1.0.dev20250304+cpu.deploy"}
    assert [(job["phase"], job["cache_hit"]) for job in manifest["jobs"]] == [
        ("native", False),
        *[("python", False)] * 2,
    ] * 2
    summary = (build.out / "nightly-summary.md").read_text()
    assert "| variant | version | native | cp311 | cp312 |" in summary
    assert "```mermaid" in summary
    with served(tmp_path / "index") as url:
        for installer, variant in (("pip", "cpu"), ("uv", "cpu-deploy")):
            venv = Venv(tmp_path / installer, installer)
            venv.pip("install", "--index-url", f"{url}/{variant}", "minitorch", env={"PIP_CONFIG_FILE": os.devnull})
            assert "is 55" in venv.output("import minitorch.__main__")
    again = json.loads(build("nightly", *flags, "--json").stdout)
    assert all(job["cache_hit"] for job in again["jobs"])
    assert again["published"] == []


def test_an_abi3_wheel_that_nothing_announced_is_delivered_once(tmp_path):
    plain = Build(tmp_path, "tests/projects/plain")
    edit(plain.source / "make_wheel.py", "{python}-{python}-", "{python}-abi3-")
    jobs = json.loads(plain("nightly", *DATE, "--python=3.12", "--python=3.11", "--json").stdout)["jobs"]
    assert [wheel.name.split("-")[2] for wheel in pair_in(plain.out)] == ["py3", "cp311"]
    assert [(job["python"], job["status"]) for job in jobs] == [(None, "ok"), ("cp311", "ok"), ("cp312", "ok")]


@pytest.mark.parametrize("fault", ["build", "verify"])
def test_one_pythons_failure_leaves_the_others_wheel(tmp_path, fault):
    plain = Build(tmp_path, "tests/projects/plain")
    module = "steps.py" if fault == "build" else "plain/__init__.py"
    append(plain.source / module, "import sys\nif sys.version_info >= (3, 12): sys.exit(1)\n")
    jobs = json.loads(plain("nightly", *DATE, "--python=3.11", "--python=3.12", "--json", status=1).stdout)["jobs"]
    assert [job["status"] for job in jobs] == ["ok", "ok", "failed"]
    assert len(pair_in(plain.out)) == 2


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


def test_a_night_that_delivers_nothing_leaves_its_version_free(tiny):
    words = tiny.source / "tiny/__init__.py"
    append(words, "raise SystemExit(1)\n")
    tiny("nightly", *DATE, status=1)
    edit(words, "raise SystemExit(1)\n", "")
    tiny("nightly", *DATE)
    assert {path.name.split("-")[1] for path in tiny.out.glob("*.whl")} == {"1.0.dev20250304"}


def test_killed_at_several_points_it_ends_with_the_same_index(tiny, tmp_path):
    index = tmp_path / "index"
    flags = [*DATE, "--index", index]
    tiny("nightly", *flags)
    expected = without_times(files_of(index))
    run("rm", "-r", index, tiny.cache, tiny.out)
    command = [sys.executable, "-m", "orchestrator", *tiny.arguments("nightly", *flags, "-v")]
    for cue in ("Linking C", "native: done", "running build_ext", "repair (cp", "verify (cp"):
        with subprocess.Popen(command, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True) as job:
            assert any(cue in line for line in job.stderr)
            job.kill()
        assert_installable(index / "default")
    tiny("nightly", *flags)
    assert without_times(files_of(index)) == expected


def test_a_dates_second_nightly_and_the_next_nights_reuse(tiny, tmp_path):
    index = ["--index", tmp_path / "index", "--json"]
    first = json.loads(tiny("nightly", *DATE, *index).stdout)
    assert "nightly-sorts-low" in [finding["code"] for finding in first["findings"]]
    native, thin = pair_in(tiny.out)
    edit(tiny.source / "tiny/words.py", "one", "two")
    tiny("nightly", *DATE, *index)
    for installer, flag in (("pip", "--pre"), ("uv", "--prerelease=allow")):
        venv = Venv(tmp_path / installer, installer)
        with served(tmp_path / "index") as url:
            venv.pip("install", flag, "--index-url", f"{url}/default", thin, env={"PIP_CONFIG_FILE": os.devnull})
        assert venv.output("import tiny; print(tiny.WORD)") == "one"

    edit(tiny.recipe, "[project]", '[project]\nnightly-bump = "minor"')
    reuse = ["--native-wheel", native, "--reuse-native", "--keep", "1"]
    third = json.loads(tiny("nightly", "--date", "2025-03-05", *index, *reuse).stdout)
    assert [name.split("-")[:2] for name in third["published"]] == [["tiny", "1.1.0.dev20250305"]]
    assert "nightly-sorts-low" not in [finding["code"] for finding in third["findings"]]
    assert third["jobs"][0]["wheel"] == native.name
    assert (tmp_path / "index/default/tiny-native" / native.name).exists()
    assert_installable(tmp_path / "index/default")


def test_whole_wheels_are_cut_by_one_job_whose_wheels_publish(tiny, tmp_path):
    append(tiny.recipe, '[build]\nmode = "whole"\n')
    plan = cli_json("plan", "--format", "github", "--nightly", *DATE, "--python=3.11", "--python=3.12", cwd=tiny.source)
    assert plan["native"]["include"] == []
    (job,) = plan["python"]["include"]
    assert job["python"] == "3.11\n3.12"
    assert {"--python=3.11", "--python=3.12"} <= set(job["args"])
    manifest = json.loads(tiny("nightly", *DATE, "--index", tmp_path / "index", "--json").stdout)
    assert [(job["phase"], job["status"]) for job in manifest["jobs"]] == [("native", "ok"), ("python", "ok")]
    assert len(manifest["published"]) == 2
    reuse = ["--native-wheel", pair_in(tiny.out)[0], "--reuse-native", "--index", tmp_path / "index", "--json"]
    manifest = json.loads(tiny("nightly", "--date", "2025-03-05", *reuse).stdout)
    assert [name.split("-")[0] for name in manifest["published"]] == ["tiny"]


def test_each_gpu_architecture_gets_an_index(tiny, tmp_path):
    append(tiny.source / "core/core.c", embedding(tmp_path, container("sm_80", "sm_90")))
    tiny("nightly", *DATE, "--gpu-arch", "all", "--index", tmp_path / "index")
    for arch in ("sm_80", "sm_90"):
        assert_installable(tmp_path / "index" / arch)
        published = {path.name: path.read_bytes() for path in (tmp_path / "index" / arch).rglob("*.whl")}
        assert published == files_of(tiny.out / arch)
        assert len(published) == 2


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


@pytest.mark.slow
def test_emitted_jobs_that_share_only_s3_give_the_nightlys_wheels(s3, tmp_path):
    build = Build(tmp_path, "recipes/minitorch")
    selection = ["--variant", "cpu", "--python", "3.12", *DATE]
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
    again = cli_json("publish", build.out, "--variant", "cpu", "--index", "s3://shared/index", env=s3)
    assert again["published"] == []
    page = "print(__import__('s3fs').S3FileSystem().info('shared/index/cpu/minitorch/index.html')['ContentType'])"
    assert run(sys.executable, "-c", page, env=s3).stdout == "text/html\n"


def test_a_cache_that_is_down_is_a_warning(tiny):
    done = tiny("native", "--cache-url", "s3://shared/cache", env=s3_env(free_port()))
    assert done.stderr.count("warning: The shared cache") == 1
    assert len(pair_in(tiny.out)) == 1
