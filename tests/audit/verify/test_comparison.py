"""`--verify` holds the pair against the wheel that was cut."""

import _ctypes
import sysconfig

import pytest
from kit import SUFFIX, cli_json, compile_to, extension, library, make_wheel, run, write

from orchestrator.audit.verify.commands import real_error

ENTRY_POINTS = "demo-1.0.dist-info/entry_points.txt"
HAS = "import os\ndef has(name): return os.path.exists(os.path.join(os.path.dirname(__file__), name))\n"


def verified(folder, files, recipe="", *flags, status=0, **options):
    write(folder, {"split-build.toml": f'[project]\nname = "demo"\n{recipe}'})
    flags = ["--verify", "--recipe", folder, "--out", folder / "out", *flags]
    return cli_json("split", make_wheel(folder, files), *flags, status=status, **options)


def errors(report):
    found = [finding for finding in report["findings"] if finding["severity"] == "error"]
    return sorted((finding["code"], finding["message"]) for finding in found)


def script(path, text):
    path.write_text(text)
    path.chmod(0o755)
    return path


def test_a_wrong_cut_is_named_for_each_kind(tmp_path, demo_files):
    files = {
        **demo_files,
        "demo/__init__.py": f"{HAS}if has('table.dat'):\n    from . import tables\n    ROWS = 1\nelse: STUB = 1",
        "demo/tables.py": "",
        "demo/table.dat": "1",
        "demo/plugins/__init__.py": "",
        "demo/plugins/one.py": "",
        "demo/cli.py": "import demo\nassert demo.has('table.dat'), 'no table'\ndef main(): pass",
        "demo/bin/run.sh": script(tmp_path / "run.sh", "#!/bin/sh\n"),
        ENTRY_POINTS: "[console_scripts]\ngo = demo.cli:main [extra]\n",
    }
    recipe = '[split]\nmove = ["demo/table.dat", "demo/plugins/one.py", "demo/bin/run.sh"]'
    assert errors(verified(tmp_path, files, recipe, status=1)) == [
        (
            "entry-point-broken",
            "in one prefix, the entry point `console_scripts: go` no longer loads: AssertionError: no table",
        ),
        ("modules-differ", "in one prefix, pkgutil no longer lists demo.plugins.one."),
        ("names-differ", "in one prefix, demo lacks ROWS, cli, tables, and gains STUB."),
        ("names-differ", "in one prefix, demo.cli is no longer imported with the rest."),
        ("names-differ", "in one prefix, demo.tables is no longer imported with the rest."),
        ("program-broken", "in one prefix, demo/bin/run.sh can no longer be run: nothing is there."),
    ]
    assert not (tmp_path / "out").exists()


def test_a_difference_in_two_prefixes_alone_and_accepting_it(tmp_path, demo_files):
    look = "if has('lib/libcore.so.1') and not any('second' in p for p in __import__('sys').path): NEAR = 1"
    files = {**demo_files, "demo/__init__.py": HAS + look}
    assert errors(verified(tmp_path, files, status=1)) == [("names-differ", "in two prefixes, demo lacks NEAR.")]
    accept = '[[check.accept]]\ncode = "names-differ"\npattern = "demo/__init__.py"'
    assert verified(tmp_path, files, accept)["verified"]


def test_a_program_that_loses_its_library(tmp_path, demo_files):
    own = library(tmp_path / "libown.so.1")
    tool = compile_to(tmp_path / "tool", "int answer(void); int main(void) { return answer(); }", needs=[own])
    # Only the package's own code knows the way to this library.
    lead = "if has('own/on'): os.environ['LD_LIBRARY_PATH'] = os.path.dirname(__file__) + '/own'"
    files = {**demo_files, "demo/__init__.py": HAS + lead, "demo/own/on": "", "demo/own/libown.so.1": own}
    recipe = '[split]\nmove = ["demo/own/on"]\nkeep = ["demo/bin/tool", "demo/own/libown.so.1"]'
    report = verified(tmp_path, {**files, "demo/bin/tool": tool}, recipe, "--accept=missing-library", status=1)
    message = "in one prefix, demo/bin/tool can no longer be run: the loader does not find libown.so.1."
    assert errors(report) == [("program-broken", message)]


@pytest.mark.parametrize("layout", ["libraries", "bindings"])
def test_near_misses_pass_and_nothing_is_started(tmp_path, demo_files, layout):
    started = tmp_path / "started"
    start = f"open({str(started)!r}, 'w')"
    code = f'#include <stdio.h>\n__attribute__((constructor)) void start(void) {{ fopen("{started}", "w"); }}\n'
    code += "int answer(void); int main(void) { return answer(); }"
    core = demo_files["demo/lib/libcore.so.1"]
    files = {
        **demo_files,
        "demo/__init__.py": f"{HAS}globals()['n' + os.urandom(8).hex()] = 1\nif has('tests'): TESTS = 1",
        "demo/__main__.py": start,
        "demo/example.py": start,
        "demo/cli.py": f"def main(): {start}",
        "demo/optional.py": "import not_installed",
        "demo/tests/__init__.py": "",
        "demo/tests/test_it.py": "def plugin(): pass",
        "demo/bin/tool": compile_to(tmp_path / "tool", code, needs=[core], runpath="$ORIGIN/../lib"),
        "demo/bin/run.sh": script(tmp_path / "run.sh", f"#!/bin/sh\ntouch {started}"),
        "demo/bin/dropped.sh": tmp_path / "run.sh",
        f"loose{SUFFIX}": extension(tmp_path, "loose", needs=[core], runpath="$ORIGIN/demo/lib"),
        ENTRY_POINTS: "[console_scripts]\na = demo.cli:main\nb = demo.__main__:main\nc = demo.optional:main\n"
        "[demo.plugins]\nd = demo.tests.test_it:plugin\n",
    }
    recipe = '[split]\ndrop = ["demo/tests", "dropped.sh"]\n' + 'move = ["demo/bin/tool"]' * (layout == "libraries")
    cache = tmp_path / "users cache"
    report = verified(tmp_path, files, recipe, "--relocate", layout, env={"XDG_CACHE_HOME": str(cache)})
    assert "in one prefix and in two" in report["verified"][0]
    assert not started.exists() and not (cache / "split-build-views").exists()


def test_a_failed_pytest_run_shows_its_error(tmp_path, demo_files):
    noise = "import warnings\nfor n in range(20): warnings.warn(str(n))\n"
    write(tmp_path, {"tests/test_it.py": f"{noise}import not_installed"})
    ours = f"import sys; sys.path.append({sysconfig.get_path('purelib')!r}); import pytest; sys.exit(pytest.main())"
    recipe = f'[verify]\ncommands = [["{{python}}", "-c", "{ours}", "{{source}}/tests"]]'
    report = verified(tmp_path, demo_files, recipe, status=1, env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})
    ((_, message),) = errors(report)
    assert message.splitlines()[0].endswith("one prefix: ModuleNotFoundError: No module named 'not_installed'")


@pytest.mark.quick
def test_the_error_of_other_commands():
    assert real_error("Traceback:\n  File x\nValueError: bad\nmore\n") == "ValueError: bad\nmore"
    assert real_error("ERROR in step 1\nKeyError: 'x'\n") == "KeyError: 'x'"
    assert real_error("Everything\nmake: *** failed\n") == "make: *** failed"


def test_a_package_that_is_no_main_import_is_listed_once_it_is_imported(tmp_path, demo_files):
    other = {"other/__init__.py": "", f"other/inner/_D{SUFFIX}": extension(tmp_path, "_D", "1")}
    report = verified(tmp_path, demo_files | other, '[verify]\nimports = ["demo"]', "--relocate", "bindings")
    assert "in one prefix and in two" in report["verified"][0]


def test_a_system_library_that_comes_first_unsplit_too_is_a_warning(tmp_path):
    # ctypes loads the system's libffi before the project can load its own.
    name = next(line.split()[0] for line in run("ldd", _ctypes.__file__).stdout.splitlines() if "libffi" in line)
    own = library(tmp_path / name)
    module = extension(tmp_path, "_C", "42", "", "-Wl,--no-as-needed", needs=[own], runpath="$ORIGIN/lib")
    files = {"demo/__init__.py": "import ctypes, demo._C", f"demo/_C{SUFFIX}": module, f"demo/lib/{name}": own}
    report = verified(tmp_path, files, "", "--relocate=bindings")
    assert {item["severity"] for item in report["findings"] if item["code"] == "wrong-library-loaded"} == {"warning"}


def test_a_package_that_refuses_its_import_is_not_listed_across_prefixes(tmp_path, demo_files):
    files = {**demo_files, "demo/__init__.py": "raise ImportError('import another package first')"}
    report = verified(tmp_path, files, "", "--relocate=bindings")
    assert [item["severity"] for item in report["findings"] if item["code"] == "import-failed"] == ["warning"]
    assert not report["verified"]
