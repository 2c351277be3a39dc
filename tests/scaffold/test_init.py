"""What `init` makes of a source tree."""

import random
import tomllib

import pytest
from kit import ROOT, Venv, cli, cli_json, pair_in, require, write

from orchestrator.recipe.loading import load_recipe
from orchestrator.scaffold.recipes import recipe_for_tree
from orchestrator.scaffold.scripts import calls, plain_name
from orchestrator.scaffold.toml import toml_value

PROJECT = '[project]\nname = "demo"\nversion = "1.0"\n'
SCIKIT = PROJECT + '[build-system]\nbuild-backend = "scikit_build_core.build"\n'
MESON_PYTHON = PROJECT + '[build-system]\nbuild-backend = "mesonpy"\n'
FOO = 'project(foo C)\noption(FOO_TESTS "" ON)\nadd_library(foo foo.c)\ninstall(TARGETS foo)'
CMAKE_LIBRARY = {"vendor/libfoo/CMakeLists.txt": FOO}
LINKS_FOO = 'setup(ext_modules=[Extension("demo._C", ["m.c"], libraries=["foo"])])'
BINDINGS = "project(demo)\nfind_package(Python)\npython_add_library(_C m.c)\n"


@pytest.fixture
def init(tmp_path):
    def recipe_and_remarks(files):
        first = recipe_for_tree(write(tmp_path, {"pyproject.toml": PROJECT, **files}))
        recipe = load_recipe(write(tmp_path, {"split-build.toml": first.text}) / "split-build.toml").recipe
        return recipe, " ".join([*first.notes, *first.questions])

    return recipe_and_remarks


@pytest.mark.quick
@pytest.mark.parametrize(
    ("option", "value"),
    [("USE_SYSTEM_LIBFOO", "ON"), ("DEMO_EXTERNAL_FOO", "ON"), ("USE_BUNDLED_FOO", "OFF"), ("NO_SYSTEM_LIBS", "OFF")],
)
def test_a_cmake_switch_is_found_among_those_of_other_libraries(init, option, value):
    script = f'{BINDINGS}option({option} "(why)" OFF)\noption(USE_SYSTEM_ZLIB "" OFF)\n# option(SYSTEM_FOO "" OFF)\n'
    script += 'set(FOO_TESTS OFF CACHE BOOL "")\nadd_subdirectory(vendor/libfoo)'
    helper = {"vendor/pybind11/CMakeLists.txt": "project(pybind11)"}
    recipe, _ = init({"pyproject.toml": SCIKIT, "CMakeLists.txt": script, **CMAKE_LIBRARY, **helper})
    assert (recipe.native.cmake.source, recipe.native.cmake.defines) == ("vendor/libfoo", {"FOO_TESTS": "OFF"})
    assert recipe.python.config_settings == {f"cmake.define.{option}": value}


@pytest.mark.quick
@pytest.mark.parametrize(
    ("script", "env"),
    [
        ('if os.environ.get("DEMO_USE_SYSTEM_FOO"): pass', {"DEMO_USE_SYSTEM_FOO": "1"}),
        ('prefix = os.getenv("FOO_PREFIX")', {"FOO_PREFIX": "{prefix}"}),
        (LINKS_FOO, {}),
    ],
)
def test_the_switch_of_a_setup_script(init, script, env):
    recipe, _ = init({"setup.py": script, **CMAKE_LIBRARY})
    assert recipe.native.cmake
    assert recipe.python.env == env


@pytest.mark.quick
def test_two_switches_are_a_question(init):
    recipe, remarks = init({"setup.py": 'os.getenv("FOO_ROOT"), os.getenv("SYSTEM_FOO")', **CMAKE_LIBRARY})
    assert not recipe.python.env
    assert "which of these" in remarks


@pytest.mark.quick
@pytest.mark.parametrize(
    "files",
    [
        {"setup.py": 'Extension("demo._C", ["m.c", "vendor/libfoo/foo.c"])'},
        {"pyproject.toml": SCIKIT, "CMakeLists.txt": BINDINGS + "add_subdirectory(vendor/libfoo)"},
        {"setup.py": LINKS_FOO, "vendor/libfoo/CMakeLists.txt": "project(foo)\nadd_library(foo foo.c)"},
    ],
)
def test_a_library_that_cannot_be_installed_apart_gets_what_does_work(init, files):
    recipe, remarks = init({**CMAKE_LIBRARY, **files})
    assert (recipe.build.mode, recipe.split.relocate, recipe.installs_to_prefix) == ("whole", "bindings", False)
    assert "vendor/libfoo (CMake) cannot be built apart" in remarks


@pytest.mark.quick
def test_of_two_libraries_that_the_bindings_use_none_is_guessed(init):
    other = {"vendor/bar/configure.ac": "AC_INIT([bar], 1)"}
    recipe, remarks = init({"setup.py": 'Extension(libraries=["foo", "bar"])', **CMAKE_LIBRARY, **other})
    assert not recipe.installs_to_prefix
    assert "which of vendor/bar, vendor/libfoo" in remarks


@pytest.mark.quick
def test_an_empty_submodule_is_a_question(init):
    recipe, remarks = init({"setup.py": LINKS_FOO, ".gitmodules": '[submodule "x"]\n\tpath = deps/foo\n'})
    assert not recipe.installs_to_prefix
    assert "git submodule update" in remarks


@pytest.mark.quick
def test_autotools_and_a_version_in_setup_py(init):
    files = {"pyproject.toml": "", "setup.py": f'NAME = "demo"\nVERSION = "2.0"\n{LINKS_FOO}', "foo-1.2/configure": ""}
    recipe, _ = init(files)
    assert recipe.project.version_file == "setup.py"
    assert recipe.native.install[-1] == ("make", "-C", "foo-1.2", "-j{jobs}", "install")


@pytest.mark.quick
def test_tests_and_their_dependencies(init):
    groups = '[dependency-groups]\ntest = ["hypothesis"]\n'
    verify = init({"pyproject.toml": PROJECT + groups, "tests/test_it.py": ""})[0].verify
    assert verify.commands == (("{python}", "-m", "pytest", "{source}/tests"),)
    assert (verify.dependency_groups, verify.requires) == (("test",), ("pytest",))


@pytest.mark.quick
def test_any_text_survives_as_toml_and_any_script_can_be_scanned():
    chance = random.Random(1)
    for _ in range(300):
        text = "".join(chance.choices("a é\"'\\#()\n\t\0=f", k=chance.randrange(150)))
        assert tomllib.loads(f"key = {toml_value([text])}\nmap = {toml_value({text: 1})}") == {
            "key": [text],
            "map": {text: 1},
        }
        assert all(call.text in text for call in calls(text, "f"))
    assert {plain_name(name) for name in ("libfoo-1.2", "Foo", "LIBFOO")} == {"foo"}


@pytest.mark.slow
def test_a_meson_project_goes_from_init_to_a_pair_that_passes_its_tests(tmp_path):
    require("ninja", "pkg-config")
    library = """project('core', 'c', version: '1.0')
    core = both_libraries('core', 'core.c', install: true)
    install_headers('core.h')
    import('pkgconfig').generate(core)"""
    bindings = """project('demo', 'c')
    py = import('python').find_installation(pure: false)
    py.extension_module('_C', 'module.c', dependencies: dependency('core', static: true), install: true)"""
    module = (ROOT / "tests/projects/tiny/bindings/module.c").read_text().replace("../core/", "")
    licence = 'license = "MIT"\nurls = { Source = "https://example.org/demo" }\n'
    files = {
        "pyproject.toml": MESON_PYTHON.replace(
            "[build-system]", f'{licence}[build-system]\nrequires = ["meson-python"]'
        ),
        "LICENSE": "Ours.\n",
        "meson.build": bindings,
        "module.c": module,
        "offset.h": "#define OFFSET 1\n",
        "test.py": "import _C\ndef test_it(): assert _C.answer() == 42\n",
        "subprojects/core/LICENSE": "Theirs.\n",
        "subprojects/core/meson.build": library,
        "subprojects/core/core.h": "int answer(void);\n",
        "subprojects/core/core.c": "int answer(void) { return 41; }\n",
    }
    source = write(tmp_path / "source", files)
    assert cli_json("init", source)["questions"] == []
    cli("all", source, "--out", tmp_path / "out", "--cache-dir", tmp_path / "cache")
    env = Venv(tmp_path / "env").install(*pair_in(tmp_path / "out"))
    assert env.output("import _C; print(_C.answer(), 'demo_native/lib/libcore' in open('/proc/self/maps').read())") == (
        "42 True"
    )
    info = env.site / "demo_native-1.0.dist-info"
    assert {path.read_text() for path in info.rglob("LICENSE")} == {"Ours.\n", "Theirs.\n"}
    lines = set((info / "METADATA").read_text().splitlines())
    assert {"License-Expression: MIT", "Project-URL: Source, https://example.org/demo"} <= lines


def test_init_takes_the_projects_name_and_not_the_native_wheels(tmp_path):
    script = 'if os.getenv("BUILD_LIBTORCH_WHL"):\n  setup(name="acme-core", version="v1")\nelse:\n  setup(name="acme")'
    text = cli("init", write(tmp_path, {"setup.py": script}), "--print").stdout
    assert 'name = "acme"' in text
    assert "whole" not in text


def test_init_does_not_shadow_a_recipe_in_pyproject(tmp_path):
    write(tmp_path, {"pyproject.toml": '[project]\nname = "x"\n[tool.split-build]'})
    assert "pyproject.toml" in cli("init", tmp_path, status=2).stderr
