"""Variables that the shell has, that build scripts read, and that builds do not get."""

import pytest
from kit import Build, append, edit, write

from orchestrator.build.freshness.build_scripts import build_scripts
from orchestrator.build.freshness.script_variables import variables_read


def read_in(folder, files):
    return variables_read(build_scripts(write(folder, files), files, "", "package"))


@pytest.mark.quick
@pytest.mark.parametrize(
    "files",
    [
        {"CMakeLists.txt": 'set(A "$ENV{MAGMA}")'},
        {"cmake/FindMagma.cmake": "if(DEFINED ENV{MAGMA})"},
        {"CMakeLists.txt": "find_path(A a.h HINTS ENV MAGMA)"},
        {"setup.py": "import os; os.environ['MAGMA']"},
        {"setup.py": "from os import environ; environ.get('MAGMA')"},
        {"setup.py": "os.getenv('MAGMA', '')"},
        {"setup.py": "'MAGMA' not in os.environ"},
        {"setup.py": "check_env_flag('MAGMA')"},
        {"setup.py": "for name in ('A', 'MAGMA'): os.getenv(name)"},
        {"setup.py": "from tools.a import on; on('MAGMA')", "tools/a.py": "def on(name): return os.getenv(name)"},
        {"setup.py": "import tools.a", "tools/a.py": "from . import b", "tools/b.py": "os.getenv('MAGMA')"},
        {"lib/Makefile": "FLAGS = -I$(MAGMA)/include"},
        {"Makefile": "MAGMA ?= /opt"},
        {"Makefile": "ifdef MAGMA\nendif"},
        {"CMakeLists.txt": "execute_process(COMMAND ${CMAKE_SOURCE_DIR}/a/b.sh)", "a/b.sh": "MAGMA=${MAGMA:-/opt}"},
        {"meson.build": "run_command('sh', '-c', 'echo $MAGMA')"},
        {"meson.build": "run_command(py, '-c', 'import os; print(os.environ.get(\"MAGMA\"))')"},
        {"pyproject.toml": '[tool.scikit-build.cmake.define]\nA = { env = "MAGMA" }'},
    ],
)
def test_a_read_is_found(tmp_path, files):
    assert "MAGMA" in read_in(tmp_path, files)


@pytest.mark.quick
@pytest.mark.parametrize(
    "files",
    [
        {"CMakeLists.txt": "# $ENV{MAGMA}\n#[[\n$ENV{MAGMA}\n]]"},
        {"CMakeLists.txt": "set(ENV{MAGMA} 1)\nmessage(${MAGMA} $ENV{MAGMA_HOME})"},
        {"setup.py": '"""Set os.environ["MAGMA"]."""\n# os.getenv("MAGMA")\nprint("MAGMA", ["MAGMA"])'},
        {"setup.py": "os.environ['MAGMA'] = os.getenv('OTHER', 'MAGMA')"},
        {"setup.py": "os.getenv('MAGMA'"},
        {"setup.py": "import package.runtime", "package/runtime.py": "os.getenv('MAGMA')", "release.sh": "echo $MAGMA"},
        {"README.md": "$ENV{MAGMA} $MAGMA", "docs/Makefile": "a: $(MAGMA)"},
        {"Makefile": "MAGMA := /opt\na: $(MAGMA)"},
        {"pyproject.toml": '[tool.cibuildwheel]\nbefore-all = "echo $MAGMA"'},
    ],
)
def test_a_near_miss_is_no_read(tmp_path, files):
    assert "MAGMA" not in read_in(tmp_path, files)


@pytest.mark.quick
def test_prefixes_and_the_roots_of_packages(tmp_path):
    files = {"setup.py": "[n for n in os.environ if n.startswith('USE_')]", "CMakeLists.txt": "find_package(Magma)"}
    assert {"USE_*", "Magma_ROOT", "MAGMA_ROOT"} <= read_in(tmp_path, files).keys()


def test_a_withheld_variable_is_named_without_its_value_until_it_is_passed(tmp_path):
    plain = Build(tmp_path, "tests/projects/plain")
    append(plain.source / "steps.py", "import os\nos.getenv('MAGMA_HOME'), os.getenv('PWD'), os.getenv('NOT_SET')\n")
    env = {"MAGMA_HOME": "/opt/private", "PWD": "/", "NOT_READ": "1", "PLAIN_KEY": "1"}
    # The second `native` builds nothing.
    for command in ("plan", "native", "native"):
        shown = plain(command, env=env).stderr
        assert shown.startswith("warning: MAGMA_HOME is set in your shell and steps.py reads it")
        assert shown.count("warning") == 1
        assert "/opt/private" not in shown
    append(plain.source / "steps.py", "os.getenv('NOT_READ')\n")
    edit(plain.recipe, '"PLAIN_*"', '"PLAIN_*", "MAGMA_HOME"')
    shown = plain("native", env=env).stderr
    assert shown.count("warning") == shown.count("warning: NOT_READ") == 1
