"""Small imitations of what PyTorch's scikit-build-core build does, under the keys of the bundled recipe."""

import json
import re
import sys
import tomllib

import pytest
from kit import ROOT, Build, Venv, append, cli, contents, edit, library, make_wheel, module_code, pair_in, run, write

RECIPE = tomllib.loads((ROOT / "recipes/pytorch/split-build.toml").read_text())

PYPROJECT = """[build-system]\nrequires = ["scikit-build-core"]\nbuild-backend = "scikit_build_core.build"
[project]\nname = "demo"\nversion = "1.0"
[tool.scikit-build.cmake.define]\nOWN_DEFINE = "ON"\n"""
CMAKE = """cmake_minimum_required(VERSION 3.20)
project(demo C)
if(NOT OWN_DEFINE)
  message(FATAL_ERROR "the project's own defines are lost")
endif()
foreach(name BUILD_LIBTORCH_WHL BUILD_PYTHON_ONLY USE_NVSHMEM USE_NCCL_EP)
  if(DEFINED ENV{${name}})
    set(${name} "$ENV{${name}}" CACHE STRING "" FORCE)
  endif()
endforeach()
option(USE_NVSHMEM "" ON)
option(USE_NCCL_EP "" ON)
set(CMAKE_INSTALL_RPATH "$ORIGIN/lib")

if(BUILD_PYTHON_ONLY)
  find_library(CUDA_LIBRARY demo_cuda PATHS $ENV{LIBTORCH_LIB_PATH} NO_DEFAULT_PATH)
else()
  add_library(demo_cuda SHARED cuda.c)
  if(USE_NVSHMEM)
    target_compile_definitions(demo_cuda PUBLIC USE_NVSHMEM)
  endif()
  install(TARGETS demo_cuda DESTINATION demo/lib)
  set(CUDA_LIBRARY demo_cuda)
endif()

if(NOT BUILD_LIBTORCH_WHL)
  find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
  python_add_library(_C MODULE WITH_SOABI bindings.c)
  target_link_libraries(_C PRIVATE ${CUDA_LIBRARY})
  install(TARGETS _C DESTINATION demo)
  if(USE_NCCL_EP)
    python_add_library(_nccl_ep MODULE WITH_SOABI ep.c)
    target_link_libraries(_nccl_ep PRIVATE demo_cuda)
    install(TARGETS _nccl_ep DESTINATION demo)
  endif()
endif()
"""
HAS_NVSHMEM = "\n#ifdef USE_NVSHMEM\n#define HAS 1\n#else\n#define HAS 0\n#endif\n"
SOURCES = {
    "pyproject.toml": PYPROJECT,
    "CMakeLists.txt": CMAKE,
    "demo/__init__.py": "from demo._C import answer",
    "cuda.c": HAS_NVSHMEM + "int answer(void) { return HAS; }",
    # The tens say whether the library has NVSHMEM, and the units whether the bindings have.
    "bindings.c": HAS_NVSHMEM + module_code("_C", "10 * answer() + HAS"),
    "ep.c": module_code("_nccl_ep"),
}


def toml_of(tables):
    def value_of(value):
        if not isinstance(value, dict):
            return json.dumps(value)
        return "{" + ", ".join(f'"{key}" = {value_of(item)}' for key, item in value.items()) + "}"

    return "".join(f"{name} = {value_of(table)}\n" for name, table in tables.items())


class Imitation(Build):
    def __init__(self, folder, mode="phases", without=()):
        """`without` has the keys of the real recipe to leave out, to show what each is for."""
        self.source, self.cache, self.out = write(folder / "source", SOURCES), folder / "cache", folder / "out"

        def real(table, *keys):
            return {key: RECIPE[table][key] for key in keys if f"{table}.{key}" not in without}

        tables = {
            "project": {"name": "demo", **real("project", "include")},
            "build": {"mode": mode, "compilers": ["c"], **real("build", "pass-env")},
            "native": real("native", "env"),
            "python": real("python", "env", "config-settings"),
            "options": RECIPE["options"],
        }
        write(self.source, {"split-build.toml": toml_of(tables)})

    def installed(self):
        return Venv(self.out.parent / "venv").install(*pair_in(self.out))


def test_the_ignored_checkout_of_nccl_reaches_both_phases(tmp_path):
    def with_nccl(build):
        write(build.source, {".gitignore": "third_party/nccl/\n", "third_party/nccl/nccl.h": "#define NCCL 7\n"})
        for folder in (build.source, build.source / "third_party/nccl"):
            run("git", "init", "-q", folder)
            run("git", "add", ".", cwd=folder)
        absent = 'if(NOT EXISTS ${CMAKE_SOURCE_DIR}/third_party/nccl)\nmessage(FATAL_ERROR "cloning NCCL")\nendif()\n'
        append(build.source / "CMakeLists.txt", absent)
        write(build.source, {"cuda.c": '#include "third_party/nccl/nccl.h"\nint answer(void) { return NCCL; }'})
        return build

    lacking = with_nccl(Imitation(tmp_path / "lacking", without=["project.include"]))
    assert "cloning NCCL" in lacking("native", status=1).stderr
    build = with_nccl(Imitation(tmp_path))
    build("all", "--no-verify")
    edit(build.source / "third_party/nccl/nccl.h", "7", "8")
    build("all", "--no-verify")
    assert build.installed().output("import demo; print(demo.answer())") == "80"


# Options that need a target of the native phase.

NVSHMEM = "import demo; print(f'{demo.answer():02}')"


@pytest.mark.parametrize(("without", "has"), [(["native.env"], "10"), ([], "00")], ids=["unguarded", "recipe"])
def test_the_library_has_no_nvshmem_that_the_bindings_lack(tmp_path, without, has):
    build = Imitation(tmp_path, without=without)
    build("all", "--no-verify")
    assert build.installed().output(NVSHMEM) == has


def test_nccl_ep_would_not_link_if_it_were_left_to_its_default(tmp_path):
    build = Imitation(tmp_path, without=["python.config-settings"])
    assert "-ldemo_cuda" in build("all", "--no-verify", status=1).stderr


@pytest.mark.parametrize("option", ["USE_NVSHMEM", "USE_NCCL_EP"])
@pytest.mark.parametrize("command", ["all", "native"])
def test_asking_for_either_stops_before_anything_compiles(tmp_path, option, command):
    build = Imitation(tmp_path)
    error = build(command, env={option: "1"}, status=2).stderr
    assert f"{option}=1 (set by the shell) conflicts with BUILD_PYTHON_ONLY" in error
    assert not list(tmp_path.rglob("CMakeCache.txt"))


def test_a_whole_build_has_both(tmp_path):
    build = Imitation(tmp_path, mode="whole")
    build("all", "--no-verify", env={"USE_NCCL_EP": "1"})
    assert build.installed().output(f"import demo._nccl_ep; {NVSHMEM}") == "11"


@pytest.mark.parametrize(
    "env",
    [{}, {"USE_CUDA": "1"}, {"USE_CUDA": "0", "USE_DISTRIBUTED": "0"}, {"USE_NVSHMEM": "0", "USE_NCCL_EP": "OFF"}],
    ids=str,
)
def test_the_real_recipe_lets_other_builds_pass(tmp_path, env):
    cli("plan", "--recipe", "pytorch", cwd=tmp_path, env=env)


def test_a_setuptools_build_without_distributed_passes(tiny):
    """Like 2.6. Its backend is given a setting that is meant for scikit-build-core."""
    tables = tomllib.loads(tiny.recipe.read_text())
    tables["python"]["config-settings"] = RECIPE["python"]["config-settings"]
    tables["build"] = {"pass-env": RECIPE["build"]["pass-env"]}
    tiny.recipe.write_text(toml_of({**tables, "options": RECIPE["options"]}))
    tiny("all", "--no-verify", env={"USE_CUDA": "0", "USE_DISTRIBUTED": "0"})


# Requirements that differ between the phases. Each list is written as in PYTORCH_EXTRA_INSTALL_REQUIREMENTS.

LINUX = 'platform_system == "Linux"'
THIS_PYTHON = f'python_version == "3.{sys.version_info.minor}"'


@pytest.fixture
def repair(tmp_path, demo_files):
    def repair(native, python, status=0, code=False):
        files = {path: file for path, file in demo_files.items() if "/lib/" in path}
        if code:
            files = {f"lib{path}": file for path, file in {**files, "demo/__init__.py": "X = 1"}.items()}
        name = "libdemo" if code else "demo_no_python"
        raw = [
            make_wheel(tmp_path, files, name, tag="py3-none-any", requires=native.split("|")),
            make_wheel(tmp_path, demo_files, requires=python.split("|")),
        ]
        return cli("repair", *raw, "--out", tmp_path / "out", status=status)

    return repair


def field_of_thin(folder, field="Requires-Dist"):
    (thin,) = (folder / "out").glob("demo-*.whl")
    values = re.findall(f"{field}: (.*)", contents(thin)["demo-1.0.dist-info/METADATA"].decode())
    return [value for value in values if not value.startswith(("demo_no_python", "libdemo"))]


def test_a_clash_names_both_lines_and_the_fix(repair, tmp_path):
    error = repair("a==1|b==1", "b==2", status=1).stderr
    assert "the native phase requires `b==1`, and the python phase `b==2`" in error
    assert "Give both phases the same requirement" in error
    assert "a==1" not in error
    assert not list(tmp_path.glob("out/*.whl"))


@pytest.mark.parametrize(
    ("native", "python"),
    [
        ("My_B==1", "my-b[x]>1"),
        ("b==1", "b!=1"),
        ("b==1+cpu", "b==1+cu128"),
        ("b<2", "b>=2"),
        ("b<=2", "b>2"),
        ("b<2", "b==2.*"),
        ("b==1.*", "b==2.*"),
        ("b~=1.4.2", "b>=1.5"),
        (f"b==1; {LINUX}", f"b==2; {LINUX}"),
        (f"b==1; {LINUX}", f"b==2; {THIS_PYTHON}"),
        ('b==1; extra == "x"', "b==2"),
    ],
)
def test_lines_that_cannot_both_hold_are_refused(repair, native, python):
    assert "cannot both hold" in repair(native, python, status=1).stderr


@pytest.mark.parametrize(
    ("native", "python"),
    [
        ("a==1", "b==2"),
        ("b>=1", "b==2"),
        ("b<=2", "b>=2"),
        ("b>1", "b<1.0.1"),
        ("b==1", "b==1+cpu"),
        ("b==2rc1", "b>=1"),
        ("b==2.*", "b<2rc1"),
        ("b~=1.4", "b>=1.5"),
        ("b!=1.*", "b>=1"),
        ("b===odd", "b"),
        ("b[x]==1", "b[y]==1"),
        (f"b; {LINUX}", "b"),
        ('b==1; platform_system == "Windows"', "b==2"),
        ('b==1; python_version < "3.9"', 'b==2; python_version >= "3.9"'),
        ('b==1; "custom" in platform_release', "b==2"),
        ('b==1; extra == "x"', 'b==2; extra == "y"'),
    ],
)
def test_lines_that_may_both_hold_are_both_kept(repair, tmp_path, native, python):
    repair(native, python)
    assert field_of_thin(tmp_path) == [python, native]


def test_no_line_is_there_twice_however_it_is_spelled(repair, tmp_path):
    repair("My_B (<3,>=1.0) ; os_name=='posix'|a|a|demo==0.9", 'my-b>=1,<3; os_name == "posix"')
    assert field_of_thin(tmp_path) == ['my-b>=1,<3; os_name == "posix"', "a"]


def test_a_clash_inside_each_phase_is_the_projects_own(repair):
    repair('b==2|b==1; extra == "old"', 'b==2|b==1; extra == "old"')


def test_an_extra_of_the_native_phase_is_announced(repair, tmp_path):
    repair('a; extra == "x"|b; extra == "x"|demo[x]; extra == "all"', "c")
    assert field_of_thin(tmp_path, "Provides-Extra") == ["x", "all"]


def test_what_the_native_wheel_declares_is_not_repeated_but_may_clash(repair, tmp_path):
    repair("a==1", "b==2", code=True)
    assert field_of_thin(tmp_path) == ["b==2"]
    assert "cannot both hold" in repair("b==1", "b==2", code=True, status=1).stderr


LINKS_A_PROGRAM = """if THIN:
    subprocess.run(f"cc bindings/manager.c -o manager -L{folder} -lcore $LDFLAGS", shell=True, check=True)
"""


def test_a_library_in_the_prepared_environment_is_found_and_a_program_links_through_it(tiny, tmp_path):
    """As with MKL: the build looks under `sys.prefix`, and the python phase links a program to the native library."""
    prepared = Venv(tmp_path / "prepared")
    prepared.pip("install", "setuptools")
    library(prepared.path / "lib/libmaths.so", "int maths(void) { return 7; }")
    write(tiny.source, {"core/core.c": "int maths(void);\nint answer(void) { return maths(); }\n"})
    write(tiny.source, {"bindings/manager.c": "int answer(void);\nint main(void) { return answer(); }\n"})
    append(tiny.source / "CMakeLists.txt", "find_library(MATHS maths REQUIRED)\ntarget_link_libraries(core ${MATHS})\n")
    setup = tiny.source / "setup.py"
    edit(setup, '"Ninja"]', '"Ninja", f"-DCMAKE_PREFIX_PATH={__import__(\'sys\').prefix}"]')
    append(
        setup,
        LINKS_A_PROGRAM,
    )
    append(tiny.recipe, '[[repair.external]]\nlibraries = ["libmaths.so"]\n')
    tiny("all", "--python", prepared.python, "--no-verify")
    assert list(tiny.cache.glob("trees/*/*/python-*/manager"))


def test_a_program_links_through_an_external_library_that_only_the_native_build_found(tiny, tmp_path):
    outside = library(tmp_path / "far/libmaths.so", "int maths(void) { return 7; }")
    write(tiny.source, {"core/core.c": "int maths(void);\nint answer(void) { return maths(); }\n"})
    write(tiny.source, {"bindings/manager.c": "int answer(void);\nint main(void) { return answer(); }\n"})
    append(tiny.source / "CMakeLists.txt", f"target_link_libraries(core {outside})\n")
    append(tiny.source / "setup.py", LINKS_A_PROGRAM)
    append(tiny.recipe, '[[repair.external]]\nlibraries = ["libmaths.so"]\n')
    tiny("native")
    assert tiny.origins("python", "--no-verify") == ["cached", "built"]


def test_a_renamed_native_wheel_leaves_no_requirement_on_the_usual_name(tiny):
    pin = '[os.environ.get("LIBTORCH_PACKAGE_NAME", "tiny_no_python") + "==1.0"] * THIN'
    edit(tiny.source / "setup.py", "    packages=", f"    install_requires={pin},\n    packages=")
    edit(tiny.recipe, "[native]", '[native]\nname = "tiny-core"')
    tiny("all")
    metadata = contents(pair_in(tiny.out)[1])["tiny-1.0.dist-info/METADATA"].decode()
    assert [line for line in metadata.splitlines() if "Requires-Dist" in line] == ["Requires-Dist: tiny-core==1.0"]
