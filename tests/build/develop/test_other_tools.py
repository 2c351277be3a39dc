"""Other tools see an editable's checkout as it is now."""

import shutil
import sys
import sysconfig
from pathlib import Path

import pytest
from kit import Build, Saved, Venv, append, edit, make_wheel, run, write

RESOLVES = "from pathlib import Path\nHERE = Path(__file__).resolve().parent\n"


def developed(folder, files, environment=None):
    plain = Build(folder, "tests/projects/plain")
    write(plain.source, files)
    plain.env = environment or Venv(folder / "env", "pip")
    write(plain.env.site, {"tools.pth": sysconfig.get_path("purelib")})
    plain.said = plain("develop", "--python", plain.env.python)
    return plain


@pytest.fixture(scope="module")
def first_build(tmp_path_factory):
    files = {
        "plain/py.typed": "",
        "plain/paths.py": RESOLVES,
        "plain/old.py": "",
        "plain/_C.pyi": "",
        "plain/a.txt": "",
    }
    files["plain/test_it.py"] = RESOLVES + "def test(): pass"
    folder = tmp_path_factory.mktemp("tools")
    return Saved(folder, developed(folder, files))


@pytest.fixture
def plain(first_build):
    return first_build.restored()


def saved_anew(path, text):
    """As most editors save: another file takes its name."""
    path.with_suffix(".new").write_text(text)
    path.with_suffix(".new").replace(path)


def test_site_packages_has_no_link_and_no_copy_of_code(plain):
    assert not [path for path in plain.env.site.rglob("*") if path.is_symlink()]
    assert not [*plain.env.site.glob("plain/*.py"), *plain.env.site.glob("plain/*.pyi")]


def test_built_files_and_live_data_lie_beside_a_resolved_path(plain):
    saved_anew(plain.source / "plain/paths.py", RESOLVES + "NEW = 1")
    write(plain.source, {"plain/a.txt": "edited"})
    code = "from plain.paths import *; print(NEW, (HERE / '_C.so').exists(), (HERE / 'a.txt').read_text())"
    assert plain.env.output(code) == "1 True edited"


@pytest.mark.parametrize("from_checkout", [True, False])
def test_pytest_fails_a_test_that_was_edited_to_fail(plain, from_checkout):
    saved_anew(
        plain.source / "plain/test_it.py", RESOLVES + f"def test(): assert not {from_checkout!r}, 'edited'; 1 / 0"
    )
    words, folder = (["plain"], plain.source) if from_checkout else (["--pyargs", "plain"], plain.env.path)
    shown = run(plain.env.python, "-B", "-m", "pytest", "-p", "no:cacheprovider", *words, cwd=folder, status=1).stdout
    assert "1 failed" in shown
    assert ("ZeroDivisionError" in shown) != from_checkout


def test_mypy_sees_edits_and_new_modules_with_nothing_run(plain, tmp_path):
    write(plain.source, {"plain/new.py": "NEW = 1", "plain/_C.pyi": "STUB: int", "plain/words.py": "WORD = 1"})
    write(tmp_path, {"use.py": "from plain.new import NEW\nfrom plain._C import STUB\nfrom plain.words import WORD"})
    run(sys.executable, "-m", "mypy", "--python-executable", plain.env.python, "use.py", cwd=tmp_path)


def test_pkgutil_follows_renames_and_new_packages(plain):
    (plain.source / "plain/old.py").rename(plain.source / "plain/renamed.py")
    write(plain.source, {"plain/sub/__init__.py": "", "plain/sub/inner.py": ""})
    code = "import pkgutil, plain; print(*(module.name for module in pkgutil.walk_packages(plain.__path__, 'plain.')))"
    assert {"plain.renamed", "plain.old", "plain.sub.inner"} - set(plain.env.output(code).split()) == {"plain.old"}
    assert not list(plain.source.rglob("__pycache__"))


def test_an_import_warns_of_stale_binaries_only(plain):
    def warning(**env):
        return run(plain.env.python, "-c", "import plain", env=env, cwd=plain.env.path).stderr

    header = plain.source / "include/value.h"
    original = header.read_text()
    write(plain.source, {"values/three.h": "unread", "plain/words.py": "live = 1"})
    assert not warning()
    append(header, "\n")
    assert f"{header} has changed since the binaries were built. Run `split-build develop" in warning()
    assert not warning(SPLIT_BUILD_NO_STALE_WARNING="1")
    header.write_text(original)
    assert not warning()


def test_what_pip_freeze_says_of_the_native_half_installs(plain, tmp_path):
    (line,) = [
        line for line in plain.env.pip("freeze", "--local").stdout.splitlines() if line.startswith("plain-native")
    ]
    other = Venv(tmp_path / "other", "pip").install(line)
    assert (other.site / "plain_native/lib/libcore.so").exists()


def test_pip_writes_nothing_into_the_checkout_and_copes_with_its_loss(tmp_path):
    plain = developed(tmp_path, {"plain/old.py": ""})
    (plain.source / "plain/old.py").unlink()
    before = plain.listing()
    plain.env.install(make_wheel(tmp_path, {"plain/old.py": "RELEASED = 1"}, "plain", "0.9"))
    assert plain.listing() == before
    plain("develop", "--python", plain.env.python)
    shutil.rmtree(plain.source)
    assert "is gone" in plain.env.output("import plain", status=1)
    plain.env.pip("uninstall", "plain", "plain-native")
    assert not list(plain.env.path.rglob("*plain*"))


def test_on_another_file_system_a_resolved_path_still_lies_beside_the_built_files(tmp_path):
    elsewhere = Path("/dev/shm", tmp_path.parent.name + tmp_path.name)
    try:
        plain = developed(elsewhere, {"plain/paths.py": RESOLVES}, Venv(tmp_path / "env"))
        assert "paths.py" not in plain.said.stdout
        append(plain.source / "plain/paths.py", "NEW = 1")
        code = (
            "from plain.paths import *; print(NEW, (HERE / '_C.so').exists(), 'NEW' in (HERE / 'paths.py').read_text())"
        )
        assert plain.env.output(code) == "1 True True"
    finally:
        shutil.rmtree(elsewhere)


def test_editables_share_a_namespace_with_each_other_and_with_a_wheel(tmp_path):
    env = Venv(tmp_path / "env").install(make_wheel(tmp_path, {"acme/c/__init__.py": "VALUE = 3"}, "acme_c"))
    for value, name in enumerate("ab", 1):
        project = f'[project]\nname = "acme-{name}"\nversion = "1"\n[tool.setuptools]\npackages = ["acme.{name}"]\n'
        source = write(tmp_path / name, {"pyproject.toml": project, f"acme/{name}/__init__.py": f"NAME = {name!r}"})
        run(
            sys.executable,
            "-m",
            "orchestrator",
            "develop",
            source,
            "--python",
            env.python,
            "--cache-dir",
            tmp_path / "c",
        )
        write(source, {f"acme/{name}/__init__.py": f"VALUE = {value}"})
    assert env.output("from acme import a, b, c; print(a.VALUE, b.VALUE, c.VALUE)") == "1 2 3"


def test_a_uv_project_is_told_what_to_set(tmp_path):
    plain = developed(tmp_path, {"pyproject.toml": '[project]\nname = "plain"\nversion = "1.0"\n'})
    assert "UV_NO_SYNC" not in plain.said.stderr
    edit(plain.source / "pyproject.toml", "[project]", "[tool.uv]\n[project]")
    assert "UV_NO_SYNC=1" in plain("develop", "--python", plain.env.python).stderr


def test_what_the_package_wrote_beside_itself_outlasts_edits_reinstalls_and_an_uninstall(plain):
    here = "import os, plain; os.chdir(plain.__path__[0]); "
    plain.env.output(
        here + "os.mkdir('state'); open('state/mine.ini', 'w').write('1'); open('mine.py', 'w').write('2')"
    )
    reads = (
        here
        + "print(open('state/mine.ini').read(), open('mine.py').read(), *map(os.path.lexists, ['old.py', 'paths.py']))"
    )
    for name in ("old.py", "paths.py"):
        (plain.source / "plain" / name).unlink()
    assert plain.env.output(reads) == "1 2 False False"
    write(plain.source, {"version.txt": "2.0"})
    plain("develop", "--python", plain.env.python)
    assert plain.env.output(reads) == "1 2 False False"
    plain.env.pip("uninstall", "plain", "plain-native")
    assert len(list(plain.env.path.rglob("mine.*"))) == 2


def test_an_environment_that_borrows_the_editables_packages_imports_it(plain, tmp_path):
    """As `uv run --with` makes one."""
    other = Venv(tmp_path / "other")
    write(other.site, {"borrowed.pth": f"import site; site.addsitedir({str(plain.env.site)!r})"})
    assert other.output("import plain.paths; print(plain.paths.HERE.name)") == "plain"


def test_a_module_that_the_build_compiles_is_never_taken_for_a_copied_one(tmp_path, monkeypatch):
    monkeypatch.setenv("SPLIT_BUILD_NO_STRACE", "1")
    plain = developed(tmp_path, {"plain/_C.py": "# The source of _C.so, as with mypyc."})
    for name, is_compiled in (("words.py", False), ("_C.py", True)):
        append(plain.source / "plain" / name, "\nEDITED = 1\n")
        assert ("has changed" in run(plain.env.python, "-c", "import plain", cwd=plain.env.path).stderr) == is_compiled
        assert ("building because" in plain("develop", "--python", plain.env.python).stderr) == is_compiled
