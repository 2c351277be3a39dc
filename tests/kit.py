"""Real compilers, wheels, installers and loaders for the tests. Only `cli` uses the code under test."""

import base64
import copy
import hashlib
import io
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import pytest
from uv import find_uv_bin

from orchestrator.cli import run_command

ROOT = Path(__file__).parent.parent
TOOLS = Path(os.environ.get("SPLIT_BUILD_TEST_TOOLS") or ROOT / ".tools")
CP = "cp{}{}".format(*sys.version_info)
PLATFORM = f"linux_{os.uname().machine}"
TAG = f"{CP}-{CP}-{PLATFORM}"
SUFFIX = sysconfig.get_config_var("EXT_SUFFIX")
COMMAND = [sys.executable, "-m", "orchestrator"]
# A build remembers what it learnt of the machine for as long as its process lives. These commands do not.
_ONLY_ON_WHEELS = {"check", "match", "publish", "release", "split"}
_RUN_PROGRAMS = {"--verify", "--help"}


def require(*programs):
    """Skip without them; in CI, which must run everything, fail."""
    if missing := [str(program) for program in programs if not shutil.which(program) and not Path(program).exists()]:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {', '.join(missing)}; scripts/test installs it")


def run(*command, status=0, env=None, **options):
    done = subprocess.run(
        list(map(str, command)),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        env={**os.environ, **(env or {})},
        **options,
    )
    assert status is None or done.returncode == status, f"{command}\n{done.stdout}\n{done.stderr}"
    return done


def cli(*arguments, **options):
    if arguments[0] in _ONLY_ON_WHEELS and options.keys() <= {"status"} and _RUN_PROGRAMS.isdisjoint(arguments):
        return _in_this_process(list(map(str, arguments)), **options)
    done = run(*COMMAND, *arguments, **options)
    assert "Traceback" not in done.stderr or "-v" in arguments, done.stderr
    return done


def _in_this_process(words, status=0):
    """Starting Python takes longer than most such commands do."""
    out, errors = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(errors):
        done = subprocess.CompletedProcess(words, run_command(words), out.getvalue(), errors.getvalue())
    assert status is None or done.returncode == status, f"{words}\n{done.stdout}\n{done.stderr}"
    return done


def cli_json(*arguments, **options):
    return json.loads(cli(*arguments, "--json", **options).stdout)


def findings(*wheels, severity=None):
    found = cli_json("check", *wheels, status=None)["findings"]
    return [finding for finding in found if severity in (None, finding["severity"])]


def codes(*wheels, severity="error"):
    return {finding["code"] for finding in findings(*wheels, severity=severity)}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def append(path, text):
    path.write_text(path.read_text() + text)


def compile_to(path, code, *flags, needs=(), rpath=None, runpath=None, compiler=("cc",), language="c"):
    path.parent.mkdir(parents=True, exist_ok=True)
    source = path.parent / f"source.{language}"
    source.write_text(code)
    search = [f"-Wl,--disable-new-dtags,-rpath,{rpath}"] if rpath else []
    search += [f"-Wl,--enable-new-dtags,-rpath,{runpath}"] if runpath else []
    linked = ["-Wl,--no-as-needed"] * bool(needs)
    linked += [word for need in needs for word in (f"-L{need.parent}", f"-l:{need.name}")]
    run(*compiler, "-w", "-fPIC", source, "-o", path, *linked, *search, *flags)
    source.unlink()
    return path


def library(path, code="int answer(void) { return 42; }", *flags, soname=True, **options):
    name = [f"-Wl,-soname,{path.name if soname is True else soname}"] if soname else []
    return compile_to(path, code, "-shared", *name, *flags, **options)


def module_code(name, expression="answer()", declarations="int answer(void);"):
    return f"""#include <Python.h>
    {declarations}
    static PyObject *call(PyObject *self, PyObject *unused) {{ return PyLong_FromLong({expression}); }}
    static PyMethodDef methods[] = {{{{"answer", call, METH_NOARGS, NULL}}, {{NULL}}}};
    static PyModuleDef module = {{PyModuleDef_HEAD_INIT, "{name}", NULL, -1, methods}};
    PyMODINIT_FUNC PyInit_{name}(void) {{ return PyModule_Create(&module); }}"""


def extension(folder, name="_C", expression="answer()", declarations="int answer(void);", *flags, **options):
    code = module_code(name, expression, declarations)
    return compile_to(
        folder / f"{name}{SUFFIX}", code, "-shared", f"-I{sysconfig.get_path('include')}", *flags, **options
    )


def record_hash(data):
    return "sha256=" + base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()


def make_wheel(folder, files, name="demo", version="1.0", tag=TAG, requires=(), headers=""):
    """A value of `files` is text, bytes, or the path of a file whose mode is kept."""
    info = f"{name}-{version}.dist-info"
    lines = "".join(f"Requires-Dist: {requirement}\n" for requirement in requires)
    files = {
        **files,
        f"{info}/METADATA": f"Metadata-Version: 2.4\nName: {name}\nVersion: {version}\n{lines}{headers}",
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n",
    }
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{name}-{version}-{tag}.whl"
    record = ""
    with zipfile.ZipFile(path, "w") as archive:
        for member, content in files.items():
            entry = zipfile.ZipInfo(member)
            entry.external_attr = (content.stat().st_mode if isinstance(content, Path) else 0o100644) << 16
            data = content.read_bytes() if isinstance(content, Path) else content
            data = data.encode() if isinstance(data, str) else data
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED)
            record += f"{member},{record_hash(data)},{len(data)}\r\n"
        archive.writestr(f"{info}/RECORD", f"{record}{info}/RECORD,,\r\n")
    return path


def simple_files(folder, value=42):
    """A package whose extension links one library."""
    core = library(folder / "libcore.so.1", f"int answer(void) {{ return {value}; }}")
    return {
        "demo/__init__.py": '"""Demo."""\nfrom demo._C import answer\n',
        f"demo/_C{SUFFIX}": extension(folder, needs=[core], runpath="$ORIGIN/lib"),
        "demo/lib/libcore.so.1": core,
    }


def contents(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {entry.filename: archive.read(entry) for entry in archive.infolist()}


def modes(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {entry.filename: entry.external_attr >> 16 & 0o777 for entry in archive.infolist()}


def pair_in(folder):
    """The native wheel, then the thin ones."""
    return sorted(folder.glob("*.whl"), key=lambda path: ("-py3-none-" not in path.name, path.name))


def split(wheel, out, *flags):
    cli("split", wheel, *flags, "--out", out)
    return pair_in(out)


class Venv:
    def __init__(self, path, installer="uv", python=sys.executable):
        self.path, self.installer, self.python = path, installer, path / "bin/python"
        run(find_uv_bin(), "venv", "--no-project", "--python", python, path)
        self.site = next(path.glob("lib/*/site-packages"))

    def pip(self, verb, *arguments, **options):
        if self.installer == "uv":
            return run(find_uv_bin(), "pip", verb, "--no-cache", "--python", self.python, *arguments, **options)
        confirm = ["--yes"] * (verb == "uninstall")
        return run(
            sys.executable, "-m", "pip", "--isolated", "--python", self.python, verb, *confirm, *arguments, **options
        )

    def install(self, *wheels):
        self.pip("install", "--no-index", "--no-deps", *wheels)
        return self

    def install_apart(self, native, thin):
        """In two prefixes."""
        other = self.path / "other prefix"
        self.install(thin).install("--target", other, native)
        (self.site / "other.pth").write_text(f"{other}\n")
        return self

    def output(self, code, **options):
        done = run(self.python, "-c", code, cwd=self.path, **options)
        return (done.stderr if done.returncode else done.stdout).strip()


def in_one_prefix_and_two(folder, native, thin, code):
    """What `code` prints, which must be the same in one prefix and in two."""
    together = Venv(folder / "one").install(native, thin).output(code)
    assert Venv(folder / "two").install_apart(native, thin).output(code) == together
    return together


class Build:
    """A copy of a project, with a cache and an output folder of its own."""

    def __init__(self, folder, project="tests/projects/tiny"):
        self.source, self.cache, self.out = folder / "source", folder / "cache", folder / "out"
        shutil.copytree(ROOT / project, self.source, ignore=shutil.ignore_patterns("__pycache__"))
        self.recipe = self.source / "split-build.toml"

    def arguments(self, command, *flags):
        return [command, self.source, "--cache-dir", self.cache, "--out", self.out, *flags]

    def __call__(self, command, *flags, **options):
        return cli(*self.arguments(command, *flags), **options)

    def origins(self, command, *flags, **options):
        return [wheel["origin"] for wheel in json.loads(self(command, *flags, "--json", **options).stdout)["wheels"]]

    def listing(self):
        return {path: path.is_file() and path.read_bytes() for path in self.source.rglob("*")}


class Saved:
    """A folder that was dear to make, with the object that works in it. Each test gets both as they first were."""

    def __init__(self, folder, owner):
        self.folder, self.owner, self.image = folder, owner, folder.with_name(f"{folder.name}.image")
        run("cp", "-a", folder, self.image)

    def restored(self):
        shutil.rmtree(self.folder)
        run("cp", "-a", self.image, self.folder)
        return copy.copy(self.owner)


def git(folder, *arguments, **options):
    settings = ("user.name=test", "user.email=test@example.com", "safe.directory=*", "protocol.file.allow=always")
    return run("git", *(f for setting in settings for f in ("-c", setting)), "-C", folder, *arguments, **options).stdout


def commit(folder, tag=None):
    for command in (
        ["init", "-q"],
        ["add", "."],
        ["commit", "--allow-empty", "-qm", "Edit"],
        *[["tag", tag]] * bool(tag),
    ):
        git(folder, *command)


def program(path, script):
    write(path.parent, {path.name: f"#!/bin/sh\n{script}\n"})
    path.chmod(0o755)
    return path
