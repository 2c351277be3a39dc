"""`develop` on minitorch."""

import json
import os
import shutil
import sys
from pathlib import Path
from zipfile import ZipFile

import pytest
from kit import (
    PLATFORM,
    ROOT,
    Build,
    Saved,
    Venv,
    append,
    cli,
    contents,
    edit,
    library,
    make_wheel,
    pair_in,
    require,
    run,
    split,
    write,
)

SUM = "import minitorch; print(minitorch.add([[1]], [[2]]))"
PATCHELF = Path(sys.executable).with_name("patchelf")


class Checkout(Build):
    def __init__(self, folder, project="recipes/minitorch"):
        super().__init__(folder, project)
        self.env = Venv(folder / "env")

    def develop(self, *flags, env=None, **options):
        self.before = self.listing()
        done = self("develop", "--python", (env or self.env).python, "--json", *flags, **options)
        assert self.listing() == self.before
        self.result, self.stderr = json.loads(done.stdout), done.stderr
        return [part["action"] for part in self.result.get("parts", ())]

    def objects(self):
        return {path: path.stat().st_mtime_ns for path in self.cache.rglob("*.o")}

    def compiled_by(self, *flags):
        before = self.objects()
        actions = self.develop(*flags)
        return actions, {path.name for path, time in self.objects().items() if before.get(path) != time}


@pytest.fixture(scope="module")
def first_build(tmp_path_factory):
    checkout = Checkout(tmp_path_factory.mktemp("day") / "my work")
    assert checkout.develop() == ["built", "built"]
    return Saved(checkout.source.parent, checkout)


@pytest.fixture
def checkout(first_build):
    return first_build.restored()


def test_it_works_and_a_second_run_does_nothing(checkout):
    assert "Fibonacci number is 55" in run(checkout.env.python, "-m", "minitorch", cwd=checkout.source).stdout
    assert checkout.compiled_by() == (["unchanged", "unchanged"], set())
    assert not list(checkout.source.rglob("__pycache__"))
    assert not list(checkout.cache.rglob("*.whl"))


def test_edits_and_new_modules_are_live_and_tracebacks_name_the_checkout(checkout):
    package = checkout.source / "minitorch"
    append(package / "__init__.py", "VALUE = 1\n")
    assert checkout.env.output("import minitorch; print(minitorch.VALUE)") == "1"
    edit(package / "__init__.py", "VALUE = 1", "VALUE = 2")
    write(package, {"new.py": "X = 3\n", "nn/__init__.py": "", "nn/deep/layer.py": "Y = 4\n"})
    code = "import minitorch as m, minitorch.new as n, minitorch.nn.deep.layer as d; print(m.VALUE, n.X, d.Y)"
    assert checkout.env.output(code) == "2 3 4"
    # The second time from bytecode.
    for _ in range(2):
        failure = checkout.env.output("import minitorch; minitorch.matrix_power(None, 1)", status=1)
        assert f'File "{package}/functional.py", line 7' in failure
    shutil.rmtree(package / "nn")
    assert checkout.compiled_by() == (["unchanged", "updated"], set())
    (package / "new.py").unlink()
    assert "ModuleNotFoundError" in checkout.env.output("import minitorch.new", status=1)
    assert checkout.develop() == ["unchanged", "updated"]
    assert not list(checkout.source.rglob("__pycache__"))


def test_a_patched_file_is_named_and_needs_develop_again(checkout):
    patched = checkout.source / "minitorch/_paths.py"
    assert checkout.result["patched"] == [str(patched)]
    append(patched, "MARK = 5\n")
    assert "need `split-build develop` again" in run(checkout.env.python, "-c", "import minitorch").stderr
    assert checkout.compiled_by() == (["unchanged", "updated"], set())
    done = run(checkout.env.python, "-c", "from minitorch._paths import *; print(MARK, shm_manager())")
    assert done.stdout.startswith(f"5 {checkout.env.site}/libminitorch/bin/")
    assert not done.stderr


def test_an_edit_compiles_that_file_alone_and_errors_last_until_they_are_mended(tmp_path):
    """A restored tree would not do: relinking knows Ninja's outputs by their places on the disk."""
    checkout = Checkout(tmp_path / "my work")
    checkout.develop()
    bindings = checkout.source / "csrc/python/bindings.cpp"
    edit(bindings, "The sum of two", 'The " sum of two')
    checkout.develop(status=1)
    assert f"{bindings}:" in checkout.result["error"]["message"]
    edit(bindings, 'The " sum of two', "The total of two")
    assert checkout.compiled_by() == (["unchanged", "relinked"], {"bindings.cpp.o"})
    assert checkout.env.output("import minitorch; print(minitorch.add.__doc__)") == "The total of two matrices."

    edit(checkout.source / "csrc/cpu/kernels.cpp", "left.values[i] + right", "left.values[i] - right")
    assert checkout.compiled_by() == (["relinked", "unchanged"], {"kernels.cpp.o"})
    assert checkout.env.output(SUM) == "[[-1.0]]"

    kernels = checkout.source / "csrc/cpu/kernels.cpp"
    edit(kernels, "Tensor add(", "Tensor added(")
    for _ in range(2):
        checkout.develop(status=1)
        assert "undefined symbol" in checkout.result["error"]["message"]
    edit(kernels, "Tensor added(", "Tensor add(")
    assert checkout.develop() == ["relinked", "unchanged"]


def test_compile_commands_name_the_checkout_and_run(checkout):
    with open(checkout.result["compile_commands"]) as file:
        commands = {entry["file"]: entry["command"] for entry in json.load(file)}
    assert {str(path) for path in checkout.source.rglob("*.cpp")} == commands.keys()
    assert str(checkout.cache) not in str(commands)
    run("sh", "-c", commands[str(checkout.source / "csrc/shm/shm.cpp")] + " -fsyntax-only")


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_installers_list_and_remove_it_and_it_outlives_the_cache(checkout, installer, tmp_path):
    env = checkout.env
    if installer == "pip":
        env = Venv(tmp_path / "env", "pip")
        checkout.develop(env=env)
    else:
        cli("cache", "prune", "--cache-dir", checkout.cache, "--max-size", "0")
        assert not checkout.objects()
    write(checkout.source, {f"minitorch/for_{installer}.py": ""})
    assert env.output(f"import minitorch.for_{installer}; {SUM}").startswith("[[")
    listed = json.loads(env.pip("list", "--editable", "--format", "json").stdout)
    assert [(item["name"], item["editable_project_location"]) for item in listed] == [
        ("minitorch", str(checkout.source))
    ]
    before = checkout.listing()
    env.pip("uninstall", "minitorch", "minitorch-no-python")
    assert "ModuleNotFoundError" in env.output("import minitorch", status=1)
    left = list(env.path.rglob("*minitorch*"))
    # uv leaves the bytecode of any distribution's top-level modules. Nothing imports it from there.
    assert not [path for path in left if installer == "pip" or path.parent != env.site / "__pycache__"]
    assert checkout.listing() == before


def test_gdb_stops_in_the_library_and_the_bindings_and_shows_the_checkout(tmp_path):
    require("gdb")
    tiny = Checkout(tmp_path, "tests/projects/tiny")
    # Its setup.py asks for -g0, which must not win.
    edit(tiny.recipe, "isolated = false", "isolated = true")
    tiny.develop("--debug")
    shutil.rmtree(tiny.cache)
    script = ["set breakpoint pending on", "break module.c:call", "break core.c:3", "run", "info source", "continue"]
    options = [word for line in (*script, "info source") for word in ("-ex", line)]
    code = "import tiny; tiny.answer()"
    shown = run("gdb", "-batch", "-nx", *options, "--args", tiny.env.python, "-c", code).stdout
    assert f"Located in {tiny.source}/bindings/module.c" in shown
    assert f"Located in {tiny.source}/core/core.c" in shown


def test_a_whole_build_survives_its_tree(tmp_path):
    tiny = Checkout(tmp_path, "tests/projects/tiny")
    tiny.recipe.write_text('[project]\nname = "tiny"\n[build]\nmode = "whole"\n')
    assert tiny.develop() == ["built"]
    shutil.rmtree(tiny.cache)
    append(tiny.source / "tiny/__init__.py", "LIVE = True\n")
    assert tiny.env.output("import tiny; print(tiny.LIVE, tiny.answer() > 0)") == "True True"


def test_an_installed_library_keeps_its_outside_needs_and_what_ninja_generates_stays_current(tmp_path):
    tiny = Checkout(tmp_path, "tests/projects/tiny")
    outside = library(tmp_path / "outside/libfar.so", "int far(void) { return 7; }")
    write(tiny.source, {"core/core.c": "int far(void);\nint answer(void) { return far(); }\n"})
    more = f"""target_link_libraries(core {outside})
    set_target_properties(core PROPERTIES INSTALL_RPATH {outside.parent})
    add_custom_command(OUTPUT size.txt COMMAND wc -c ${{sources}} > size.txt DEPENDS ${{sources}})
    add_custom_target(size ALL DEPENDS size.txt)
    install(FILES ${{CMAKE_BINARY_DIR}}/size.txt DESTINATION share)"""
    append(tiny.source / "CMakeLists.txt", more)
    edit(tiny.recipe, "[native]\nisolated = false", "[native.cmake]")
    edit(tiny.recipe, "isolated = false", "")
    assert tiny.develop() == ["built", "built"]
    assert not list(tiny.env.site.rglob("libfar*"))
    before = int(tiny.env.output("import tiny; print(tiny.answer())"))
    edit(tiny.source / "core/core.c", "return far()", "return far() + 1")
    assert tiny.develop() == ["built", "built"]
    assert int(tiny.env.output("import tiny; print(tiny.answer())")) == before + 1
    size = (tiny.env.site / "tiny_native/share/size.txt").read_text().split()[0]
    assert int(size) == (tiny.source / "core/core.c").stat().st_size


def test_it_needs_one_virtual_environment(tiny):
    assert "no active environment" in tiny("develop", status=2).stderr
    assert "not in a virtual environment" in tiny("develop", "--python", sys._base_executable, status=2).stderr


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """minitorch as an ordinary wheel, cut in two."""
    built = Build(tmp_path_factory.mktemp("release"), "recipes/minitorch")
    run(sys.executable, "setup.py", "bdist_wheel", cwd=built.source)
    cli("split", *built.source.glob("dist/*.whl"), "--out", built.out)
    return pair_in(built.out)


def test_bindings_build_against_a_native_wheel_cut_from_a_release(release, tmp_path):
    native, _ = release
    checkout = Checkout(tmp_path)
    (checkout.source / "csrc/cpu/kernels.cpp").write_text("#error this is never compiled\n")
    assert checkout.develop("--native-wheel", native) == ["given", "built"]
    assert "only its version and its symbols are compared" in checkout.stderr
    assert "Fibonacci number is 55" in run(checkout.env.python, "-m", "minitorch").stdout
    assert checkout.develop("--native-wheel", native) == ["unchanged", "unchanged"]

    checkout("python", "--native-wheel", native, "--verify")
    assert Venv(tmp_path / "pair").install(*pair_in(checkout.out)).output(SUM) == "[[3.0]]"

    code = "namespace minitorch { int newer(); }\nint uses = minitorch::newer();\n"
    append(checkout.source / "csrc/python/bindings.cpp", code)
    checkout.develop("--native-wheel", native, status=1)
    assert "newer" in checkout.result["error"]["message"]
    (checkout.source / "version.txt").write_text("0.2.0\n")
    assert "it is version 0.1.0" in checkout("python", "--native-wheel", native, status=2).stderr


def test_find_package_finds_a_library_that_was_cut_from_a_release(tmp_path):
    tiny = Checkout(tmp_path, "tests/projects/tiny")
    export = "install(TARGETS core EXPORT coreConfig)\ninstall(EXPORT coreConfig DESTINATION lib/cmake/core)\n"
    append(tiny.source / "CMakeLists.txt", export)
    edit(tiny.source / "setup.py", '"lib/*",', '"lib/*", "lib/cmake/*/*",')
    whole = shutil.copytree(tiny.source, tmp_path / "whole")
    run(sys.executable, "setup.py", "bdist_wheel", cwd=whole)
    cli("split", *whole.glob("dist/*.whl"), "--out", tmp_path / "release")

    finding = "cmake_minimum_required(VERSION 3.18)\nproject(user C)\nfind_package(core REQUIRED)\n"
    write(tiny.source, {"bindings/CMakeLists.txt": finding})
    append(tiny.source / "setup.py", 'subprocess.run(["cmake", "-S", "bindings", "-B", "build/user"], check=True)\n')
    edit(tiny.recipe, "[native]\nisolated = false", "[native.cmake]")
    tiny("python", "--native-wheel", pair_in(tmp_path / "release")[0])
    assert "tiny/lib/cmake/core/coreConfig.cmake" in contents(pair_in(tiny.out)[1])


def test_a_release_lends_the_requirements_that_hold_its_libraries(release, tmp_path):
    blas = library(tmp_path / "libblaze.so.1")
    make_wheel(tmp_path / "links", {"blaze/lib/libblaze.so.1": blas}, name="blaze", tag=f"py3-none-{PLATFORM}")
    (whole,) = release[0].parent.parent.glob("source/dist/*.whl")
    ZipFile(whole).extractall(tmp_path / "whole")
    files = {path: tmp_path / "whole" / path for path in contents(whole) if ".dist-info/" not in path}
    for c10 in (tmp_path / "whole/minitorch/lib").glob("libc10.so*"):
        run(PATCHELF, "--add-needed", blas.name, c10)
        run(PATCHELF, "--set-rpath", "$ORIGIN:$ORIGIN/../../blaze/lib", c10)
    requires = ["blaze", 'never-installed; extra == "more"']
    whole = make_wheel(tmp_path, files, name="minitorch", version="0.1.0", requires=requires)
    native, _ = split(whole, tmp_path / "release", "--recipe", ROOT / "recipes/minitorch/split-build.toml")

    checkout = Checkout(tmp_path)
    links = {"UV_FIND_LINKS": f"{tmp_path / 'links'},{os.environ.get('UV_FIND_LINKS', '')}".rstrip(",")}
    checkout("develop", "--python", checkout.env.python, "--native-wheel", native, env=links)
    assert checkout.env.output(SUM) == "[[3.0]]"
    assert (checkout.env.site / "blaze/lib/libblaze.so.1").exists()


def test_a_patched_file_that_only_the_release_has_is_patched_once(release, tmp_path):
    checkout = Checkout(tmp_path)
    config = "minitorch/share/cmake/minitorch/minitorch-config.cmake"
    find = "# Generated by CMake"
    append(checkout.recipe, f'[[patches]]\nfile = "{config}"\nfind = "{find}"\nreplace = "{find}, and patched"\n')
    (whole,) = release[0].parent.parent.glob("source/dist/*.whl")
    native, _ = split(whole, tmp_path / "release", "--recipe", checkout.recipe)
    checkout("python", "--native-wheel", native)
    assert contents(pair_in(checkout.out)[1])[config].count(b"and patched") == 1


def test_a_fault_of_the_release_itself_is_only_a_warning(release, tmp_path):
    (whole,) = release[0].parent.parent.glob("source/dist/*.whl")
    too_old = PLATFORM.replace("linux", "manylinux2014")
    run(sys.executable, "-m", "wheel", "tags", "--remove", "--platform-tag", too_old, shutil.copy(whole, tmp_path))
    native, _ = split(*tmp_path.glob("*.whl"), tmp_path / "release")
    result = json.loads(Checkout(tmp_path)("python", "--native-wheel", native, "--json").stdout)
    assert {item["severity"] for item in result["findings"] if item["code"] == "wrong-tag"} == {"warning"}


# As in PyTorch: a file that is written on every run, a module that is renamed, and a library that is not shipped.
SIDE_PRODUCTS = """
if(BUILD_PYTHON)
  add_custom_target(stamp ALL BYPRODUCTS stamp.txt COMMAND sh -c "grep -c MARK $0 >stamp.txt; true"
                    $<TARGET_FILE:minitorch_python> VERBATIM)
  add_library(unshipped SHARED csrc/python/unshipped.cpp)
  add_library(plain MODULE csrc/python/extra.cpp)
  target_link_libraries(unshipped PRIVATE minitorch_python)
  target_link_libraries(plain PRIVATE minitorch_python)
  install(FILES $<TARGET_FILE:plain> DESTINATION . RENAME "extra${PYTHON_SUFFIX}")
  install(FILES "${CMAKE_BINARY_DIR}/stamp.txt" DESTINATION .)
endif()
"""


def test_ninja_alone_serves_while_side_products_change_nothing_in_the_wheel(tmp_path):
    checkout = Checkout(tmp_path)
    folder = checkout.source / "csrc/python"
    append(checkout.source / "CMakeLists.txt", SIDE_PRODUCTS)
    extra = 'extern "C" void *PyInit_extra() { return nullptr; } extern "C" int number() { return 1; }'
    write(folder, {"extra.cpp": extra, "unshipped.cpp": "int unshipped() { return 0; }"})
    assert checkout.develop() == ["built", "built"]
    edit(folder / "bindings.cpp", "The sum of two", "The total of two")
    edit(folder / "extra.cpp", "return 1", "return 2")
    assert checkout.develop() == ["unchanged", "relinked"]
    (module,) = checkout.env.site.glob("minitorch/extra.*")
    assert checkout.env.output(f"import ctypes, minitorch; print(ctypes.CDLL({str(module)!r}).number())") == "2"
    append(folder / "bindings.cpp", 'const char *mark = "MARK";\n')
    assert checkout.develop() == ["unchanged", "built"]
    assert (checkout.env.site / "minitorch/stamp.txt").read_text() == "1\n"


@pytest.fixture
def plain(tmp_path):
    """The quickest project, with a header that stands for one of the system's."""
    checkout = Checkout(tmp_path, "tests/projects/plain")
    checkout.header = write(tmp_path, {"system/outside.h": "#define OUTSIDE 1\n"}) / "system/outside.h"
    return checkout


def value_in_library(checkout):
    library_path = checkout.env.site / "plain_native/lib/libcore.so"
    return int(checkout.env.output(f"import ctypes; print(ctypes.CDLL({str(library_path)!r}).added())"))


def add_function(checkout, header, value):
    append(checkout.source / "core/core.c", f'#include "{header}"\nint added(void) {{ return {value}; }}\n')


def test_a_native_wheel_from_the_cache_still_watches_the_system(plain):
    add_function(plain, plain.header, "OUTSIDE")
    plain("native")
    assert plain.develop() == ["cached", "built"]
    assert plain.develop() == ["unchanged", "unchanged"]
    edit(plain.header, "1", "2")
    plain.develop()
    assert value_in_library(plain) == 2


@pytest.mark.parametrize("is_listed", [False, True])
def test_a_header_that_an_edit_began_to_include_is_traced(plain, is_listed):
    header = write(plain.source, {"bind/listed.h": "#define OUTSIDE 1\n"}) / "bind/listed.h"
    plain.develop()
    add_function(plain, "../bind/listed.h" if is_listed else plain.header, "OUTSIDE")
    assert plain.develop()[0] == "built"
    edit(header if is_listed else plain.header, "1", "2")
    plain.develop()
    assert value_in_library(plain) == 2


def test_a_listed_header_that_only_make_recorded_is_traced(plain):
    env = {"PLAIN_GENERATOR": "Unix Makefiles"}
    write(plain.source, {"bind/listed.h": "#define LISTED 1\n"})
    add_function(plain, "../bind/listed.h", "LISTED")
    plain("develop", "--python", plain.env.python, env=env)
    edit(plain.source / "bind/listed.h", "1", "2")
    plain("develop", "--python", plain.env.python, env=env)
    assert value_in_library(plain) == 2


def test_a_new_listed_header_that_hides_another_is_noticed(plain):
    edit(plain.recipe, '"/bind/"', '"/bind/", "/core/*.h"')
    write(plain.source, {"include/hidden.h": "#define HIDDEN 1\n"})
    add_function(plain, "hidden.h", "HIDDEN")
    plain.develop()
    write(plain.source, {"core/hidden.h": "#define HIDDEN 2\n"})
    plain.develop()
    assert value_in_library(plain) == 2


def test_a_restored_environment_does_not_get_an_edit_that_was_undone(plain):
    add_function(plain, plain.header, "1 + 0")
    plain.develop()
    image = shutil.copytree(plain.env.site, plain.source.with_name("image"), symlinks=True)
    edit(plain.source / "core/core.c", "1 + 0", "1 + 1")
    assert plain.develop()[0] == "relinked"
    edit(plain.source / "core/core.c", "1 + 1", "1 + 0")
    shutil.rmtree(plain.env.site)
    image.rename(plain.env.site)
    append(plain.source / "core/other.c", "int more;\n")
    plain.develop()
    assert value_in_library(plain) == 1


def test_an_editable_of_an_earlier_release_is_replaced(plain):
    """Its state had version 1, and site-packages had a link for each module."""
    plain.develop()
    site = plain.env.site
    for path in site.glob("*.dist-info/split-build-develop-*.json"):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"schema": 1}))
    for name in ("__init__.py", "gone.py"):
        (site / "plain" / name).symlink_to(plain.source / "plain" / name)
        append(site / "plain-1.0.dist-info/RECORD", f"plain/{name},,\n")
    assert plain.develop() == ["built", "built"]
    assert not [path for path in site.rglob("*") if path.is_symlink()]
    assert plain.develop() == ["unchanged", "unchanged"]


def test_a_return_to_a_branch_whose_native_wheel_is_cached_compiles_nothing_of_the_library(plain):
    plain("native")
    plain.develop()
    edit(plain.source / "core/other.c", "1", "2")
    assert plain.develop()[0] == "built"
    edit(plain.source / "core/other.c", "2", "1")
    actions, compiled = plain.compiled_by()
    assert (actions[0], compiled - {"module.c.o"}) == ("cached", set())


def test_its_own_install_is_no_change_for_a_build_that_looked_into_the_environment(tmp_path):
    tiny = Checkout(tmp_path, "tests/projects/tiny")
    tiny.env.pip("install", "setuptools")
    edit(
        tiny.source / "setup.py",
        "    packages=",
        '    entry_points={"console_scripts": ["tiny = tiny:answer"]},\n    packages=',
    )
    append(
        tiny.source / "setup.py", f"os.listdir({str(tiny.env.path)!r}), os.listdir({str(tiny.env.path / 'bin')!r})\n"
    )
    assert tiny.develop() == ["built", "built"]
    assert tiny.develop() == ["unchanged", "unchanged"]
    (tiny.env.path / "share").mkdir()
    assert tiny.develop() == ["built", "built"]
