"""With relocated libraries, what a binary may read goes with it, and what a stand-in cannot serve stays."""

import os

import pytest
from cutting_kit import READS_DATA, behaves_as_whole, binary, described_wheel, module
from kit import SUFFIX, cli, cli_json, compile_to, contents, extension, library, make_wheel, split

from orchestrator.recipe.model import Project, Recipe
from orchestrator.split.cutting.libraries import plan_libraries
from orchestrator.split.cutting.relocation import Rule
from orchestrator.split.repair.downstream import placeholders, retarget_cmake

ANSWER = "import demo; print(demo.answer())"
CORE, TOOL = "demo/lib/libcore.so", "demo/bin/tool"
LINUX = {"demo/__init__.py": "", "demo/_C.so": module("libcore.so"), CORE: binary()}
WINDOWS = {
    "demo/_C.pyd": module("core.dll", "more.dll", format="pe"),
    "demo/bin/core.dll": binary(format="pe"),
    "demo/bin/more.dll": binary(format="pe"),
    "demo/lib/core.lib": "",
}
READS = """#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
static char own[4096];
const char *path_of(void *);
static int note(struct dl_phdr_info *info, size_t size, void *unused) {
  if (strstr(info->dlpi_name, "libcore.so") && !strstr(info->dlpi_name, ".alias")) strcpy(own, info->dlpi_name);
  return 0;
}
int answer(void) {
  int value = -1;
  LOCATE;
  strcpy(strrchr(own, '/'), "/../kernels/add.cu");
  FILE *file = fopen(own, "r");
  if (file) fscanf(file, "%d", &value);
  return value;
}"""
WAYS = {
    "phdr": "dl_iterate_phdr(note, 0)",
    "handle": 'strcpy(own, ((struct link_map *)dlopen("libcore.so", RTLD_NOW))->l_name)',
    "helper": "strcpy(own, path_of(note))",
    "maps": r"""char line[4096]; unsigned long start, end; FILE *maps = fopen("/proc/self/maps", "r");
      while (fgets(line, sizeof line, maps) && !(sscanf(line, "%lx-%lx %*s %*s %*s %*s %s", &start, &end, own) == 3
        && start <= (unsigned long)note && (unsigned long)note < end))""",
}
HELPER = """#define _GNU_SOURCE
#include <dlfcn.h>
const char *path_of(void *code) { Dl_info info; dladdr(code, &info); return info.dli_fname; }"""


def plan(files, tag="cp311-cp311-linux_x86_64"):
    return plan_libraries(described_wheel(files, tag), Recipe(project=Project(name="demo"))).relocations


def wheel_with(folder, code, files, *needs):
    core = library(folder / "libcore.so", code, needs=needs, runpath="$ORIGIN/../../demo.libs")
    binding = extension(folder, needs=[core], runpath="$ORIGIN/lib")
    linked = {"demo/__init__.py": "from demo._C import answer", f"demo/_C{SUFFIX}": binding, CORE: core}
    return make_wheel(folder, linked | files)


@pytest.mark.parametrize("way", WAYS)
def test_a_library_finds_itself_and_reads_a_source_file(tmp_path, way):
    helpers = [library(tmp_path / "libhelp-0123abcd.so", HELPER)] if way == "helper" else []
    files = {"demo/kernels/add.cu": "42"} | {f"demo.libs/{path.name}": path for path in helpers}
    whole = wheel_with(tmp_path, READS.replace("LOCATE", WAYS[way]), files, *helpers)
    native, thin = behaves_as_whole(whole, ANSWER + "; assert demo.answer() == 42", "libraries")
    assert any(path.endswith("/lib/libcore.so") for path in contents(native))
    assert "demo/kernels/add.cu" in contents(thin)


def test_a_library_reads_the_packages_own_init(tmp_path):
    code = READS_DATA.replace("WAY", "/../__init__.py").replace('"%d"', '"# %d"')
    whole = wheel_with(tmp_path, code, {"demo/__init__.py": "# 42\nfrom demo._C import answer"})
    native, _ = behaves_as_whole(whole, ANSWER, "libraries")
    assert contents(native)["demo_native/demo/__init__.py"].startswith(b"# 42")


def test_a_library_runs_a_program_that_stays(tmp_path):
    code = READS_DATA.replace("WAY", "/../bin/helper").replace('fopen(path, "r")', 'popen(path, "r")')
    helper = compile_to(tmp_path / "helper", 'int main() { puts("42"); }')
    native, _ = behaves_as_whole(wheel_with(tmp_path, code, {"demo/bin/helper": helper}), ANSWER, "libraries")
    assert "demo_native/lib/libcore.so" in contents(native)


def test_the_folder_of_data_that_moved_still_exists(tmp_path):
    code = READS_DATA.replace("WAY", "/../share/x/table.dat")
    whole = wheel_with(tmp_path, code, {"demo/share/x/table.dat": b"42 " + os.urandom(2 << 20)})
    _, thin = behaves_as_whole(whole, ANSWER + "; __import__('os').listdir(demo.__path__[0] + '/share/x')", "libraries")
    assert [path for path in contents(thin) if "share" in path] == ["demo/share/x/MOVED.txt"]


@pytest.mark.parametrize("later", [False, True])
@pytest.mark.parametrize(
    ("path", "status", "is_named"),
    [("demo/share/table.dat", 2, True), ("demo/_settings.py", 2, True), ("demo/_C.pyi", 0, False)],
)
def test_what_a_library_may_read_is_never_mixed_silently(tmp_path, path, status, is_named, later):
    core = library(tmp_path / "libcore.so", READS_DATA.replace("WAY", "/../share/table.dat"))
    binding = extension(tmp_path, needs=[core], runpath="$ORIGIN/lib")
    wholes = []
    for minor in ("12", "13"):
        files = {"demo/__init__.py": "", f"demo/_C.cpython-3{minor}-x86_64-linux-gnu.so": binding, CORE: core}
        files |= {"demo/share/table.dat": "42", path: minor}
        wholes.append(make_wheel(tmp_path, files, tag=f"cp3{minor}-cp3{minor}-linux_x86_64"))
    given = [wholes[1], "--native-wheel", split(wholes[0], tmp_path / "first")[0]] if later else wholes
    done = cli("split", *given, "--out", tmp_path / "out", status=status)
    assert (path in done.stdout + done.stderr) == is_named
    chosen = cli("split", *given, "--shared-from", given[-1], "--out", tmp_path / "chosen")
    assert (f"{path} differs between Pythons" in chosen.stdout) == is_named


@pytest.mark.quick
def test_only_a_folder_that_would_be_gone_gets_a_placeholder():
    vacated = ["a/lib/x", "a/bin/x", "a/bin/deep/x", "x"]
    made = placeholders(described_wheel({"a/lib/cmake/y": ""}), vacated, "demo-native")
    assert [file.path for file in made] == ["a/bin/deep/MOVED.txt"]


@pytest.mark.quick
@pytest.mark.parametrize("path", ["demo/a.py", "demo/include/a.h", "demo/tests/a.txt", "demo/README", "other/a.c"])
def test_any_file_is_copied_but_only_for_a_library_that_can_find_it(path):
    assert plan(LINUX | {path: "", CORE: binary(uses=["_r_debug"])})[path].is_copy
    assert plan(LINUX | {path: "", CORE: binary(uses=["fopen"])})[path].side == "thin"


@pytest.mark.quick
@pytest.mark.parametrize(
    ("megabytes", "uses", "side", "is_copied"),
    [(5, ["dlopen"], "thin", False), (3, ["dlopen"], "native", True), (5, [], "native", False)],
)
def test_a_library_stays_with_files_that_are_too_large_to_copy(megabytes, uses, side, is_copied):
    files = {"demo/include/all.h": bytes(megabytes << 20), "demo/add.cu": ""}
    cut = plan(LINUX | files | {CORE: binary(uses=uses)})
    assert (cut[CORE].side, {cut[path].is_copy for path in files}) == (side, {is_copied})


@pytest.mark.quick
@pytest.mark.parametrize(
    ("code", "rule"),
    [
        ("subprocess.Popen([join(here, 'bin', basename(sys.argv[0]))], env=os.environ.copy())", Rule.NEEDS_NO_PYTHON),
        ("shutil.copy('settings', there)", Rule.NEEDS_NO_PYTHON),
        ("shutil.copy(join(here, 'bin', name), there)", Rule.MAY_BE_READ),
        ("[path.read_bytes() for path in here.glob('too*')]", Rule.MAY_BE_READ),
        ("run(['ldd', here / 'bin' / name])", Rule.MAY_BE_READ),
    ],
)
def test_a_program_stays_if_python_may_do_more_than_run_it(code, rule):
    assert plan(LINUX | {TOOL: binary("libcore.so", executable=True), "demo/a.py": code})[TOOL].reason.rule is rule


@pytest.mark.quick
@pytest.mark.parametrize(
    ("needed", "stays"), [("libtinyxml2.so.11", True), ("libm.so.6", False), ("libcuda.so.1", False)]
)
def test_a_program_stays_if_its_library_needs_another_distributions(needed, stays):
    cut = plan(LINUX | {CORE: binary(needed), TOOL: binary("libcore.so", executable=True)})
    assert cut[TOOL].reason.rule is (Rule.NEEDS_OTHER_WHEEL if stays else Rule.NEEDS_NO_PYTHON)


@pytest.mark.quick
def test_a_windows_program_stays_with_its_dlls():
    cut = plan(WINDOWS | {"demo/bin/a.exe": binary("core.dll", format="pe", executable=True)}, "cp311-cp311-win_amd64")
    assert [path for path, item in cut.items() if item.moves] == ["demo/bin/more.dll"]


@pytest.mark.quick
@pytest.mark.parametrize(
    ("path", "text", "stays"),
    [
        ("coreConfig.cmake", "set(core_RUNTIME ${top}/bin/Core.dll)", True),
        ("coreConfig.cmake", "set(core_LIBRARIES ${top}/x/core${debug}.lib)", True),
        ("coreConfig.cmake", "find_library(found NAMES core HINTS ${top})", True),
        ("coreConfig.cmake", "set(found ${top}/${name}.dll)", True),
        ("core.pc", "Libs: -L${prefix}/x -lcore", True),
        ("coreConfig.cmake", "find_library(found NAMES z)\nadd_library(core::core ALIAS z)\n# core.dll", False),
        ("coreConfig.cmake", "include(coreTargets.cmake)\ncheck_required_components(core)", False),
        ("coreTargets.cmake", 'set(location "${_IMPORT_PREFIX}/bin/core.dll")', False),
    ],
)
def test_a_dll_stays_if_a_build_file_leads_to_it(path, text, stays):
    cut = plan(WINDOWS | {f"demo/share/{path}": text}, "cp311-cp311-win_amd64")
    assert [cut[path].moves for path in ("demo/bin/core.dll", "demo/lib/core.lib")] == [not stays] * 2


@pytest.mark.quick
def test_a_dylib_stays_for_pkg_config_where_an_elf_library_leaves_a_forwarder():
    config = {"demo/lib/pkgconfig/core.pc": "Libs: -lcore"}
    dylib = "demo/lib/libcore.1.dylib"
    macos = {"demo/_C.so": module("@rpath/libcore.1.dylib", format="macho"), dylib: binary(format="macho")}
    assert plan(macos | config, "cp311-cp311-macosx_11_0_x86_64")[dylib].reason.rule is Rule.NAMED_FOR_BUILDS
    assert plan(LINUX | config)[CORE].moves


@pytest.mark.quick
@pytest.mark.parametrize("folder", ["lib/cmake/core", "share/core/cmake", "share/core"])
def test_exported_targets_are_redirected_from_any_folder(folder):
    path = f"demo/{folder}/coreTargets.cmake"
    wheel = described_wheel({path: '"${_IMPORT_PREFIX}/bin/core.dll"'})
    redirected = retarget_cmake(wheel, {"demo/bin/core.dll": "demo_native/bin/core.dll"})
    assert redirected.files[path].read() == b'"${_IMPORT_PREFIX}/../demo_native/bin/core.dll"'


@pytest.mark.quick
def test_a_library_stays_with_a_program_that_it_names_and_that_cannot_be_copied():
    program = "demo/bin/libcore.so_"
    files = LINUX | {CORE: binary(uses=["dladdr"]), "demo/a.py": "run('libcore.so_', 'tool')", "demo/libx.so": binary()}
    assert plan(files | {program: binary("libx.so", executable=True)})[CORE].reason == (Rule.LOOKS_FOR, program)
    assert plan(files | {TOOL: binary("libx.so", executable=True)})[CORE].moves


@pytest.mark.parametrize(("named", "stays"), [("lib/plugins", True), ("lib/other", False)])
def test_a_folder_of_plug_ins_that_a_binding_names_stays(tmp_path, named, stays):
    code = "void *dlopen(const char *, int); int answer(void) { return !dlopen(0, 1); }"
    core = library(tmp_path / "libcore.so", code)
    big = library(tmp_path / "libbig.so", "int big;")
    declarations = f'int answer(void); const char *folder = "{named}";'
    files = {
        "demo/__init__.py": "",
        f"demo/_C{SUFFIX}": extension(
            tmp_path, "_C", "answer()", declarations, needs=[core, big], runpath="$ORIGIN/lib"
        ),
        "demo/lib/libcore.so": core,
        "demo/lib/libbig.so": big,
        "demo/lib/plugins/libone.so": library(tmp_path / "libone.so"),
    }
    placed = cli_json("split", make_wheel(tmp_path, files), "--dry-run")["files"]
    sides = {item["file"]: item["side"] for item in placed}
    assert sides["demo/lib/plugins/libone.so"] == ("thin" if stays else "native")
