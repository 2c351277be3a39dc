"""A warm or cached result equals a build from nothing. `scripts/trials/run try-edits` runs many more rounds."""

import pytest
from edits_kit import UNDECLARED_EDITS, DevelopTrial, Trial, WholeTrial, random_trial
from kit import append, edit, write


@pytest.mark.parametrize(("seed", "is_traced"), [(1, True), (2, True), (3, False)])
def test_random_edits(tmp_path, seed, is_traced):
    for edits, stale in random_trial(tmp_path, seed, 4, is_traced):
        assert stale == [], edits


@pytest.mark.parametrize("is_traced", [True, False])
@pytest.mark.parametrize(
    "edits",
    [
        "relink relink hide_a_header hide_a_system_header optional_header",
        "hide_a_header_from_python_only system_header system_library secret_variable harmless_variable",
        "script_option+script_generates+cmake_generates script_option+script_generates+cmake_generates change_data",
        "embedded_file hide_an_embedded_file generators_input nested_header change_a_header program",
    ],
)
def test_edits_that_build_tools_overlook(tmp_path, edits, is_traced):
    trial = Trial(tmp_path, is_traced=is_traced)
    before = trial.run()
    for together in edits.split():
        for name in together.split("+"):
            getattr(trial, name)()
        assert trial.stale_files() == [], together
        assert trial.warm != before, f"{together} changed nothing, and so tests nothing"
        before = trial.warm


def test_develop_after_renames_branches_and_a_restored_environment(tmp_path):
    trial = DevelopTrial(tmp_path)
    trial.run()
    for together in (
        "restore_environment switch_branch add rename change_a_header",
        "switch_branch restore_environment",
    ):
        for name in together.split():
            getattr(trial, name)()
        assert trial.stale_files() == [], together


_SUM = "#!/bin/sh\nprintf 'int %s = %s;\\n' $1 $(tr -dc 0-9 <$2) >$1.c\n"
_OBJECT = "add_custom_command(OUTPUT own.o COMMAND cc -fPIC -c ${CMAKE_SOURCE_DIR}/own.c)"
_GENERATED = "add_custom_command(OUTPUT {0}.c COMMAND sh ../sum.sh {0} ../{1} DEPENDS {2})\n"
_NESTED_PROJECT = """cmake_minimum_required(VERSION 3.20)
project(own C)
add_library(own STATIC ../own.c)
set_target_properties(own PROPERTIES POSITION_INDEPENDENT_CODE ON)
"""
_NESTED_MAKE = """add_custom_command(OUTPUT nested/libown.a COMMAND cmake -S ../nested -B nested -G "Unix Makefiles"
  COMMAND cmake --build nested)
target_link_libraries(core PRIVATE -Wl,-u,own ${CMAKE_BINARY_DIR}/nested/libown.a)"""
# Each has a step that reads a file without saying so, while the build tool knows that another step needs that file.
_SECOND_READERS = {
    "nested Ninja": ("", [], "include/value.h"),
    "nested Make": (_NESTED_MAKE, ["nested/libown.a"], "include/value.h"),
    "compiler in a command": (_OBJECT, ["own.o"], "include/value.h"),
    "generator": (_GENERATED.format("one", "include/value.h", "sum.sh"), ["one.c"], "include/value.h"),
    "two generators": (
        _GENERATED.format("one", "n.h", "n.h") + _GENERATED.format("two", "n.h", "sum.sh"),
        ["one.c", "two.c"],
        "n.h",
    ),
}


def trial_with(folder, rules, outputs, generator="Ninja", is_traced=True):
    trial = Trial(folder, is_traced=is_traced)
    trial.env["PLAIN_GENERATOR"] = generator
    if rules:
        # Without the usual nested build, which would see to it that everything runs again.
        write(trial.source, {"inner/inner.c": "int inner(void) { return 0; }"})
    files = {"sum.sh": _SUM, "n.h": "1", "own.c": '#include "include/value.h"\nint own = VALUE;\n'}
    write(trial.source, files | {"nested/CMakeLists.txt": _NESTED_PROJECT})
    sources = " ".join(f"${{CMAKE_BINARY_DIR}}/{name}" for name in outputs)
    append(trial.source / "CMakeLists.txt", f"if(NATIVE)\n{rules}\ntarget_sources(core PRIVATE {sources})\nendif()\n")
    return trial


@pytest.mark.parametrize(
    ("case", "generator", "is_traced"),
    [
        ("nested Ninja", "Unix Makefiles", True),
        ("nested Ninja", "Unix Makefiles", False),
        ("nested Make", "Unix Makefiles", True),
        ("nested Make", "Unix Makefiles", False),
        ("nested Make", "Ninja", False),
        ("compiler in a command", "Ninja", True),
        ("compiler in a command", "Unix Makefiles", True),
        ("generator", "Ninja", True),
        ("two generators", "Ninja", True),
    ],
)
def test_a_second_reader_that_the_build_tool_does_not_know(tmp_path, case, generator, is_traced):
    rules, outputs, edited = _SECOND_READERS[case]
    trial = trial_with(tmp_path, rules, outputs, generator, is_traced)
    before = trial.run()
    trial.put(edited, "#define VALUE 77\n")
    assert trial.stale_files() == []
    assert trial.warm != before


@pytest.mark.parametrize("generator", ["Ninja", "Unix Makefiles"])
def test_a_python_only_header_that_only_a_nested_build_reads(tmp_path, generator):
    trial = Trial(tmp_path, is_traced=False)
    trial.env["PLAIN_GENERATOR"] = generator
    before = trial.run()
    trial.nested_header()
    assert trial.stale_files() == []
    assert trial.warm != before


@pytest.mark.parametrize(("generator", "edited"), [("Ninja", "core/other.c"), ("Unix Makefiles", "core/other.c")])
def test_a_file_that_only_compilers_read_keeps_the_tree(tmp_path, generator, edited):
    trial = trial_with(tmp_path, _GENERATED.format("one", "n.h", "n.h"), ["one.c"], generator)
    trial.run()
    unrelated = next(trial.build.cache.glob("trees/*/default/native/build/generated/made.h"))
    before = unrelated.stat().st_mtime_ns
    trial.put(edited, "#define VALUE 77\n")
    assert trial.stale_files() == []
    assert unrelated.stat().st_mtime_ns == before


@pytest.mark.parametrize(
    ("generator", "is_traced", "edited"),
    [("Ninja", True, "core/other.c"), ("Ninja", False, "data/table.txt"), ("Unix Makefiles", True, "core/other.c")],
)
def test_a_script_that_builds_only_what_is_absent(tmp_path, generator, is_traced, edited):
    trial = Trial(tmp_path, is_traced=is_traced)
    trial.env["PLAIN_GENERATOR"] = generator
    build = 'subprocess.run(["cmake", "--build"'
    edit(trial.source / "make_wheel.py", build, f'os.path.exists("build/libcore.so") or {build}')
    before = trial.run()
    trial.put(edited, "#define TABLE 7\nint seven = 7;\n")
    assert trial.stale_files() == []
    assert trial.warm != before


@pytest.mark.parametrize("kind", [Trial, WholeTrial])
def test_inputs_that_no_build_tool_follows(tmp_path, kind):
    trial = kind(tmp_path)
    before = trial.run()
    for name in UNDECLARED_EDITS:
        getattr(trial, name)()
        after = trial.run()
        assert after != before, f"{name} was overlooked"
        before = after
    assert trial.stale_files() == []
