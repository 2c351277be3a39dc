"""A real pair, through `release`, twine and an index server, to pip and a lock file."""

import shlex
import sys
from pathlib import Path

import pytest
from kit import CP, PLATFORM, SUFFIX, TAG, Venv, cli, cli_json, make_wheel, run, split, write
from release_kit import MAC, MUSL, WINDOWS, index_server, sdist, whole
from uv import find_uv_bin

HEADERS = "License-Expression: MIT\nLicense-File: LICENSE\nProject-URL: Source, https://example.com/demo\n"


@pytest.fixture
def server(tmp_path):
    with index_server(tmp_path / "served") as url:
        yield url


def test_the_printed_commands_upload_a_release_that_installs_and_locks(server, tmp_path, demo_files):
    files = {**demo_files, "demo-1.0.dist-info/licenses/LICENSE": "Anyone may use this.\n"}
    native, _ = split(make_wheel(tmp_path, files, headers=HEADERS), tmp_path / "in")
    for platform in (MUSL, MAC, WINDOWS):
        whole(tmp_path / "in", platform, python=f"{CP}-{CP}")
    sdist(tmp_path / "in")
    out = tmp_path / "it's out"
    text = cli("release", tmp_path / "in", "--out", out).stdout
    report = cli_json("release", tmp_path / "in", "--out", out)
    commands = report["commands"]
    assert all(shlex.join(command) in text for command in (*commands["twine"], *commands["uv"]))
    assert {file["path"] for file in report["files"]} == set(map(str, out.iterdir()))
    assert (out / native.name).read_bytes() == native.read_bytes()
    run(sys.executable, "-m", "twine", "check", "--strict", *out.glob("demo_native-*"))

    login = ["--username", "tester", "--password", "none"]
    run(find_uv_bin(), *commands["uv"][0][1:], "--publish-url", server, "--trusted-publishing", "never", *login)
    for command in commands["twine"][1:]:
        run(sys.executable, "-m", *command, "--repository-url", server, *login)

    code = "import demo; print(demo.answer())"
    venv = Venv(tmp_path / "pip", "pip")
    venv.pip("install", "--index-url", f"{server}simple/", "demo", env={"PIP_CONFIG_FILE": "/dev/null"})
    assert venv.output(code) == "42"
    python = "{}.{}".format(*sys.version_info)
    project = f'[project]\nname = "app"\nversion = "0"\nrequires-python = "=={python}.*"\ndependencies = ["demo"]\n'
    app = write(tmp_path / "app", {"pyproject.toml": project})
    options = ["--default-index", f"{server}simple/", "--python", sys.executable, "--no-cache"]
    run(find_uv_bin(), "lock", *options, cwd=app)
    sync = [find_uv_bin(), "sync", "--frozen", "--no-build", "--no-install-project", *options]
    for machine in ("x86_64-pc-windows-msvc", "aarch64-apple-darwin", "x86_64-unknown-linux-musl"):
        run(*sync, "--python-platform", machine, "--dry-run", cwd=app)
    run(*sync, cwd=app)
    assert run(app / ".venv/bin/python", "-c", code).stdout == "42\n"


def test_a_wheel_that_would_not_load_stops_release_and_publish(tmp_path, demo_files):
    broken = make_wheel(tmp_path, {name: file for name, file in demo_files.items() if "libcore" not in name})
    assert "missing-library" in cli("release", broken, "--out", tmp_path / "out", status=1).stderr
    assert "missing-library" in cli("publish", broken, "--index", tmp_path / "out", status=1).stderr
    assert not (tmp_path / "out").exists()
    cli("publish", broken, "--index", tmp_path / "out", "--accept", "missing-library")


def test_a_python_is_added_to_released_relocated_bindings(tmp_path, demo_files):
    older = "cp38-cp38-" + PLATFORM
    renamed = {name.replace(SUFFIX, SUFFIX.replace(CP[2:], "38")): file for name, file in demo_files.items()}
    split(make_wheel(tmp_path, renamed, tag=older, requires=["pip"]), tmp_path / "pair", "--relocate", "bindings")
    first, added, second = (tmp_path / name for name in ("first", "added", "second"))
    cli("release", tmp_path / "pair", whole(tmp_path, WINDOWS), sdist(tmp_path), "--out", first)
    given = ["--relocate", "bindings", "--native-wheel", first / f"demo-1.0-{older}.whl", "--out", added]
    assert "differ in their Requires-Dist" in cli("split", make_wheel(tmp_path, demo_files), *given, status=2).stderr
    cli("split", make_wheel(tmp_path, demo_files, requires=["pip"]), *given, "--verify")
    report = cli_json("release", added, "--published", first, "--out", second)
    assert [Path(file["path"]).name for file in report["files"]] == [
        f"demo_bindings-1.0-{TAG}.whl",
        f"demo-1.0-{TAG}.whl",
    ]
    for folder in (first, second):
        cli("publish", folder, "--index", tmp_path / "index")
    assert any("installed and ran" in line for line in cli_json("verify", second)["verified"])
