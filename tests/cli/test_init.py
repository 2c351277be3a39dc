"""What `init` makes of a source tree."""

import random
import tomllib

import pytest
from kit import ROOT, Venv, cli, cli_json, contents, edit, module_code, pair_in, require, write

from orchestrator.cli.scaffold.draft import toml_value
from orchestrator.cli.scaffold.recipes import recipe_for_tree
from orchestrator.recipe.loading import load_recipe

PROJECT = '[project]\nname = "demo"\nversion = "1.0"\n'
MESON_PYTHON = PROJECT + '[build-system]\nbuild-backend = "mesonpy"\n'
# The project has a switch for an installed library, and shapes its own copy in four ways: one for each digit.
SWITCHED = {
    "pyproject.toml": f"""{PROJECT}
        [build-system]
        requires = ["scikit-build-core"]
        build-backend = "scikit_build_core.build"
        [tool.scikit-build]
        cmake.define.CORE_DEFINED = "1"
        cmake.args = ["-DCMAKE_C_FLAGS=-DFLAG=10"]""",
    "CMakeLists.txt": """cmake_minimum_required(VERSION 3.18)
        project(demo C)
        option(USE_SYSTEM_CORE "" OFF)
        find_package(Python COMPONENTS Interpreter Development.Module REQUIRED)
        python_add_library(_C MODULE module.c WITH_SOABI)
        if(NOT USE_SYSTEM_CORE)
          set(CMAKE_POSITION_INDEPENDENT_CODE ON)
          add_compile_definitions(INHERITED=100)
          add_subdirectory(vendor/core EXCLUDE_FROM_ALL)
          target_compile_definitions(core PRIVATE ADDED=1000)
        endif()
        target_link_libraries(_C PRIVATE core)
        install(TARGETS _C DESTINATION .)""",
    "module.c": module_code("_C"),
    "vendor/core/CMakeLists.txt": """cmake_minimum_required(VERSION 3.18)
        project(core C)
        add_library(core core.c)
        target_compile_definitions(core PRIVATE DEFINED=0${CORE_DEFINED})
        add_executable(core-tool tool.c)
        install(TARGETS core core-tool)
        install(FILES core-tool.1 DESTINATION share/man/man1)
        install(FILES core.txt DESTINATION share/manifest)""",
    "vendor/core/core.c": "#ifndef ADDED\nenum { FLAG, INHERITED, ADDED };\n#endif\n"
    "int answer(void) { return DEFINED + FLAG + INHERITED + ADDED; }\n",
    "vendor/core/tool.c": "int main(void) { return 0; }\n",
    "vendor/core/core-tool.1": ".TH CORE-TOOL 1\n",
    "vendor/core/core.txt": "Data.\n",
}


@pytest.fixture
def init(tmp_path):
    def recipe_and_remarks(files):
        first = recipe_for_tree(write(tmp_path, {"pyproject.toml": PROJECT, **files}))
        recipe = load_recipe(write(tmp_path, {"split-build.toml": first.text}) / "split-build.toml").recipe
        return recipe, " ".join([*first.notes, *first.questions])

    return recipe_and_remarks


@pytest.mark.quick
@pytest.mark.parametrize(
    "files",
    [
        {"setup.py": 'Extension("demo._C", ["m.c", "vendor/core/core.c"])'},
        {"setup.py": 'os.getenv("USE_SYSTEM_CORE"), Extension("demo._C", ["m.c"], libraries=["core"])'},
        {"setup.py": "# BUILD_LIBTORCH_WHL is not read\nNOT_BUILD_LIBTORCH_WHL = 1"},
    ],
)
def test_a_library_that_could_be_built_apart_is_still_built_by_its_project(init, files):
    recipe, _ = init({**SWITCHED, **files})
    assert (recipe.build.mode, recipe.split.relocate, recipe.installs_to_prefix) == ("whole", "auto", False)
    assert not recipe.python.env
    assert not recipe.python.config_settings


def test_the_library_computes_what_the_projects_own_build_makes_of_it(tmp_path):
    source = write(tmp_path / "source", SWITCHED)
    cli("init", source)
    cli("all", source, "--out", tmp_path / "out", "--cache-dir", tmp_path / "cache")
    wheels = pair_in(tmp_path / "out")
    assert Venv(tmp_path / "env").install(*wheels).output("import _C; print(_C.answer())") == "1111"
    assert not [path for wheel in wheels for path in contents(wheel) if "core-tool" in path]


@pytest.mark.quick
def test_only_an_empty_submodule_is_noted(init):
    modules = '[submodule "a"]\n\tpath = deps/foo\n[submodule "b"]\n\tpath = deps/bar\n'
    _, remarks = init({".gitmodules": modules, "deps/bar/bar.c": ""})
    assert "deps/foo is empty" in remarks
    assert "deps/bar" not in remarks


@pytest.mark.quick
@pytest.mark.parametrize(
    ("table", "is_noted"),
    [
        ('[tool.cibuildwheel.linux]\nenvironment = { FAST = "1" }', True),
        ('[[tool.cibuildwheel.overrides]]\nenvironment = "FAST=1"', True),
        ('[tool.cibuildwheel]\nskip = "pp*"', False),
    ],
)
def test_settings_that_only_cibuildwheel_applies_are_noted(init, table, is_noted):
    assert ("has environment" in init({"pyproject.toml": PROJECT + table})[1]) == is_noted


def test_an_install_ships_no_manual_pages_and_no_program_that_the_recipe_drops(tmp_path):
    recipe = '[project]\nname = "demo"\n[native.cmake]\nsource = "vendor/core"\n[split]\ndrop = ["bin/"]\n'
    source = write(tmp_path / "source", {**SWITCHED, "split-build.toml": recipe})
    cli("native", source, "--out", tmp_path / "out", "--cache-dir", tmp_path / "cache")
    shipped = contents(pair_in(tmp_path / "out")[0])
    assert {"demo_native/lib/libcore.so", "demo_native/share/manifest/core.txt"} <= shipped.keys()
    assert not [path for path in shipped if "core-tool" in path]


@pytest.mark.quick
def test_tests_and_their_dependencies(init):
    groups = '[dependency-groups]\ntest = ["hypothesis"]\n'
    verify = init({"pyproject.toml": PROJECT + groups, "tests/test_it.py": ""})[0].verify
    assert verify.commands == (("{python}", "-m", "pytest", "{source}/tests"),)
    assert (verify.dependency_groups, verify.requires) == (("test",), ("pytest",))


@pytest.mark.quick
def test_the_bindings_tests_are_found_beside_the_librarys(init):
    files = {"pyproject.toml": PROJECT, "python/tests/decode_test.py": "", "tests/make_data.py": ""}
    assert init(files)[0].verify.commands == (("{python}", "-m", "pytest", "{source}/python/tests"),)


@pytest.mark.quick
def test_any_text_survives_as_toml():
    chance = random.Random(1)
    for _ in range(300):
        text = "".join(chance.choices("a é\"'\\#()\n\t\0=f", k=chance.randrange(150)))
        assert tomllib.loads(f"key = {toml_value([text])}\nmap = {toml_value({text: 1})}") == {
            "key": [text],
            "map": {text: 1},
        }


@pytest.mark.slow
def test_a_first_recipe_that_is_given_a_meson_library_makes_a_pair_that_passes_its_tests(tmp_path):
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
    recipe = source / "split-build.toml"
    edit(recipe, 'mode = "whole"', '[native.meson]\nsource = "subprojects/core"')
    edit(recipe, 'relocate = "auto"', 'drop = ["*.a"]')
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
