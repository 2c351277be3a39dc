"""Where Windows finds a DLL. Python's own loading is held against a real Python under Wine."""

import zipfile

import pytest
from check_kit import WINDOWS_TAG, found, paper_binary, paper_module, paper_wheel, verdicts
from kit import TOOLS, compile_to, make_wheel, module_code, require, run

from orchestrator.formats.binaries.model import Import, Need

MINGW = "x86_64-w64-mingw32-gcc"
PYTHON = TOOLS / "windows"
ERROR, WARNING, NOTE = {("error", "missing-library")}, {("warning", "missing-library")}, {("note", "not-checked")}
HERE = "import os; here = os.path.dirname(__file__)\n"
PACKAGES = {
    "nothing": ("", ERROR, False),
    "added": (HERE + "os.add_dll_directory(here + '\\\\Qt6\\\\bin')", set(), True),
    "only_its_own": (HERE + "os.add_dll_directory(here)", ERROR, False),
    "walked": (HERE + "for folder, _, _ in os.walk(here): os.add_dll_directory(folder)", NOTE, True),
    "on_path": (HERE + "os.environ['PATH'] += ';' + os.path.join(here, 'Qt6', 'bin')", WARNING, False),
}
TRY_EACH = """import importlib, sys
for name in sys.argv[1:]:
    try:
        print(name, importlib.import_module(name + '._C').answer())
    except ImportError:
        pass"""


def test_agrees_with_python_under_wine(tmp_path):
    require("wine", MINGW, PYTHON / "python.exe")
    python_flags = ["-shared", "-DMS_WIN64", f"-I{PYTHON}/include", f"-L{PYTHON}/libs", "-lpython311"]

    def dll(name, code="int answer(void) { return 42; }", *needs):
        return compile_to(tmp_path / name, code, "-shared", *needs, compiler=[MINGW])

    def install(name, files, expected):
        wheel = make_wheel(tmp_path, {f"{name}/{path}": data for path, data in files.items()}, name, tag=WINDOWS_TAG)
        assert verdicts(wheel) == expected, name
        zipfile.ZipFile(wheel).extractall(tmp_path / "site")

    # Each package has a DLL name of its own, so that one process can try them all.
    for name, (init, expected, _) in PACKAGES.items():
        core = dll(f"{name}.dll")
        module = compile_to(tmp_path / "_C.pyd", module_code("_C"), core, *python_flags, compiler=[MINGW])
        install(name, {"__init__.py": init, "_C.pyd": module, f"Qt6/bin/{core.name}": core}, expected)
    # The delay-loaded DLL is there and cannot load, which harms nobody until it is called.
    broken = dll("broken.dll", "int answer(void); int rare(void) { return answer(); }", dll("absent.dll"))
    (tmp_path / "broken.def").write_text("LIBRARY broken.dll\nEXPORTS\nrare")
    run("x86_64-w64-mingw32-dlltool", "-y", "delay.a", "-d", "broken.def", cwd=tmp_path)
    code = module_code("_C", "self ? 42 : rare()", "int rare(void);")
    module = compile_to(tmp_path / "_C.pyd", code, tmp_path / "delay.a", *python_flags, compiler=[MINGW])
    install("delayed", {"__init__.py": "", "_C.pyd": module, "broken.dll": broken}, WARNING)

    overrides = "mscoree=;mshtml=;winemenubuilder.exe=;winedbg.exe="
    env = {"WINEPREFIX": str(tmp_path / "wine"), "WINEDEBUG": "-all", "WINEDLLOVERRIDES": overrides}
    try:
        done = run("wine", PYTHON / "python.exe", "-c", TRY_EACH, *PACKAGES, "delayed", env=env, cwd=tmp_path / "site")
    finally:
        run("wineserver", "-k", env=env, status=None)
    loading = [name for name, (_, _, loads) in PACKAGES.items() if loads]
    assert done.stdout.splitlines() == [f"{name} 42" for name in (*loading, "delayed")]


def paper_dll(*needs):
    return paper_binary(needs, format="pe")


@pytest.mark.quick
def test_a_delay_loaded_dll_is_not_needed_at_load():
    module = paper_module([Need("rare.dll", optional=True)], format="pe")
    assert verdicts(paper_wheel({"demo/_C.pyd": module}, WINDOWS_TAG)) == WARNING
    assert (
        verdicts(paper_wheel({"demo/_C.pyd": module, "demo/rare.dll": paper_dll("gone.dll")}, WINDOWS_TAG)) == WARNING
    )


@pytest.mark.quick
def test_the_wheel_that_requires_the_libraries_may_add_their_folder():
    files = {"qt/Qt6/bin/Core.dll": paper_dll(), "qt/Qt6/styles/fusion.dll": paper_dll("core.dll")}
    libraries = paper_wheel(files, "py3-none-win_amd64", "qt-libraries")
    assert verdicts(libraries) == NOTE
    init = "import os; os.environ['PATH'] = os.path.dirname(__file__) + '\\\\Qt6\\\\bin'"
    user = paper_wheel({"qt/__init__.py": init}, WINDOWS_TAG, "qt", headers="Requires-Dist: qt-libraries")
    assert "qt/__init__.py may arrange" in found(libraries, user)[0].message


@pytest.mark.quick
def test_the_machines_cxx_runtime_steps_in_for_a_bundled_one_that_is_out_of_reach():
    program = paper_binary(["MSVCP140.dll"], format="pe", executable=True)
    files = {"demo/bin/tool.exe": program, "demo.libs/msvcp140.dll": paper_dll()}
    assert verdicts(paper_wheel(files, WINDOWS_TAG)) == WARNING


@pytest.mark.quick
def test_a_bundled_file_does_not_stand_for_an_api_set():
    name = "api-ms-win-crt-utility-l1-1-0.dll"
    module = paper_module([name], [Import("qsort", name)], format="pe")
    assert verdicts(paper_wheel({"demo/_C.pyd": module, f"demo/{name}": paper_dll()}, WINDOWS_TAG)) == set()
