"""The program in front of the compilers, with real ones. A reused object is the one that compiling would give."""

import itertools
import os
import random
import shutil
import sys

import pytest
from kit import ROOT, program, require, run, write

from orchestrator.base.errors import InputError
from orchestrator.host.interpreters import find_interpreter
from orchestrator.payload.compiler.call import Call, names_in_depfile
from orchestrator.payload.compiler.front import BACK_SCRIPT
from orchestrator.payload.compiler.settings import Settings, read_records, save

START = "import sys; sys.path.insert(0, sys.argv.pop(1)); from compiler.front import main; main()"
PAYLOAD = ROOT / "orchestrator/payload"
USES = "#include <value.h>\nint answer(void) { return VALUE; }\n"
ASKS_FOR_LINE = "int answer(void) { return __builtin_LINE(); }"
FILES = {"core.c": USES, "include/value.h": "#define VALUE 1\n", "local/other.h": ""}
FOLDERS = ["-Ilocal", "-Iinclude"]


class Builds:
    """Each call compiles in a new tree, as a further Python of one run does."""

    def __init__(self, folder, compiler="gcc", python=sys.executable):
        require("ccache", compiler)
        self.folder, self.compiler, self.python, self._numbers = (
            folder,
            shutil.which(compiler),
            python,
            itertools.count(),
        )
        program(folder / "scripts/back", BACK_SCRIPT)
        (folder / "memo").mkdir()

    def tree(self, files, way_in=()):
        base = self.folder / f"tree-{next(self._numbers)}"
        self.source = write(base / "source", files)
        settings = Settings(compiler=[self.compiler], folder=str(base), scripts=str(self.folder / "scripts"))
        settings.record, settings.base, settings.memo = str(base / "calls"), str(base), str(self.folder / "memo")
        settings.ccache, settings.is_nvcc = shutil.which("ccache"), self.compiler.endswith("nvcc")
        settings.ccache_variables = {"CCACHE_DIR": str(self.folder / "objects"), "CCACHE_COMPILERCHECK": "none"}
        settings.python_prefix, settings.python_marks = "/absent", ["cp311", "cp312"]
        settings.way_in = list(way_in)
        save(str(base / "settings"), vars(settings))
        return self

    def call(self, *words, folder=".", **options):
        base = self.source.parent
        words = [word.replace("{source}", str(self.source)) for word in words]
        front = [self.python, "-IS", "-c", START, PAYLOAD, base / "settings"]
        self.said = run(*front, *words, cwd=self.source / folder, **options).stderr
        return [None, *read_records(str(base / "calls"))][-1]

    def compile(self, files, *flags, source="core.c", **options):
        """Return whether the object was reused, and its bytes."""
        record = self.tree(files).call(*flags, "-c", source, "-o", "core.o", **options)
        return record.is_reused, (self.source / "core.o").read_bytes()


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_an_object_names_no_tree_and_comes_with_its_depfile_and_warnings(tmp_path, compiler):
    builds = Builds(tmp_path, compiler)
    files = FILES | {"core.c": f"{USES}const char *name = __FILE__;\nstatic int unused;\n"}
    flags = ["-g", "-Wall", "-I{source}/include", "-MD", "-MT", "core.o", "-MF", "core.d"]
    first = builds.compile(files, *flags, source="{source}/core.c")
    assert builds.compile(files, *flags, source="{source}/core.c") == (True, first[1])
    assert b"tree-" not in first[1]
    assert "unused" in builds.said
    assert f"{builds.source}/include/value.h" in names_in_depfile((builds.source / "core.d").read_text())


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize(
    ("code", "change", "more_flags"),
    [
        (USES, {"include/value.h": "#define VALUE 2\n"}, []),
        (USES, {"local/value.h": "#define VALUE 2\n"}, []),
        (USES.replace("<value.h>", '"value.h"'), {"value.h": "#define VALUE 2\n"}, []),
        ("#if __has_include(<deep/new.h>)\nint found;\n#endif", {"local/deep/new.h": ""}, []),
        ("#define HAS(x) __has_include(x)\n#if HAS(<new>)\nint found;\n#endif", {"local/new": ""}, []),
        ('asm(".inc" "bin \\"include/value.h\\"");', {"include/value.h": "other"}, []),
        (ASKS_FOR_LINE, {"core.c": f"\n{ASKS_FOR_LINE}\n"}, []),
        ("int answer(void) { return (char) 200; }", {}, ["-funsigned-char"]),
        ("#ifdef MORE\nint more;\n#endif", {}, ["-DMORE"]),
        ("#ifdef MORE\nint more;\n#endif", {"flags": "-DMORE"}, ["@flags"]),
    ],
)
def test_nothing_stale(tmp_path, compiler, code, change, more_flags):
    builds, files = Builds(tmp_path, compiler), FILES | {"core.c": f"{code}\n"}
    _, before = builds.compile(files, *FOLDERS)
    is_reused, after = builds.compile(files | change, *FOLDERS, *more_flags)
    assert not is_reused and after != before


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_an_object_names_no_temporary_folder_of_a_container(tmp_path, compiler):
    builds, results = Builds(tmp_path, compiler), []
    for name, value in (("one", 1), ("two", 1), ("three", 2)):
        header = {"value.h": f"#define VALUE {value}\nconst char *header = __FILE__;\n"}
        include = write(tmp_path / f"env-{name}/lib/site-packages/helper/include", header)
        build = write(tmp_path / f"build-{name}", {"made.c": f"{USES}const char *name = __FILE__;\n"})
        builds.tree(FILES, way_in=["podman"])
        record = builds.call("-g", f"-I{include}", "-c", str(build / "made.c"), folder=build)
        results.append((record.is_reused, (build / "made.o").read_bytes()))
    assert results[1] == (True, results[0][1])
    assert b"site-packages/helper/include/value.h" in results[0][1] and b"-one" not in results[0][1]
    assert not results[2][0]


def test_what_cannot_act_is_no_change(tmp_path):
    builds = Builds(tmp_path)
    builds.compile(FILES, *FOLDERS)
    edited = FILES | {"include/value.h": "#define VALUE 1 // one\n", "local/new.h": ""}
    assert builds.compile(edited, *FOLDERS, "-DVERSION=2", "-I/absent", env={"SOURCE_DATE_EPOCH": "5"})[0]


def test_a_header_with_the_trees_path_counts_only_where_the_path_is_used(tmp_path):
    builds, reused = Builds(tmp_path), []
    for code in ("int plain;", "int plain;", "char *data = DATA;", "char *data = DATA;"):
        builds.tree({"core.c": f'#include "config.h"\n{code}'})
        write(builds.source, {"config.h": f'#define DATA "{builds.source}/data"'})
        reused.append(builds.call("-c", "core.c").is_reused)
    assert reused == [False, True, False, False]


def test_the_date_counts_where_it_is_used(tmp_path):
    builds, files = Builds(tmp_path), {"core.c": "const char *date = __DATE__;"}
    days = [builds.compile(files, env={"SOURCE_DATE_EPOCH": str(day * 86400)})[0] for day in (1, 2, 1)]
    assert days == [False, False, True]


def test_the_name_and_depth_of_the_build_folder_do_not_count(tmp_path):
    builds = Builds(tmp_path)
    for folder, is_reused in (("build/temp.cp311", False), ("build/temp.cp312", True)):
        files = {"core.c": USES, f"{folder}/made/value.h": "#define VALUE 1\n"}
        assert builds.compile(files, "-g", f"-I{folder}/made")[0] == is_reused
    for folder, is_reused in (("one", False), ("other/and/deeper", True)):
        builds.tree(FILES | {f"{folder}/x": ""})
        assert (
            builds.call("-O1", "-g", "-I{source}/include", "-c", "{source}/core.c", folder=folder).is_reused
            == is_reused
        )


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_a_precompiled_header_counts_by_what_it_was_made_from(tmp_path, compiler):
    builds, reused = Builds(tmp_path, compiler), []
    for value in (1, 1, 2):
        builds.tree({"core.c": "int answer = VALUE;", "all.h": "#define VALUE 0", "real.h": f"#define VALUE {value}"})
        builds.call("-x", "c-header", "-c", "real.h", "-o", "all.h.gch")
        reused.append(builds.call("-include", "all.h", "-c", "core.c").is_reused)
    assert reused == [False, True, False]


def test_modules_are_compiled_each_time_and_their_flags_alone_are_no_obstacle(tmp_path):
    builds, flags = Builds(tmp_path, "g++"), ["-std=c++20", "-fmodules-ts"]
    for code, is_reused in (("export module a;", False), ("int plain;", True)):
        builds.compile({"core.cpp": code}, *flags, source="core.cpp")
        assert builds.compile({"core.cpp": code}, *flags, source="core.cpp")[0] == is_reused


def test_a_script_counts_by_the_flags_that_it_adds(tmp_path):
    script = program(
        tmp_path / "cc", f'case "$*" in *core.c*) more=$(cat {tmp_path}/flags);; esac\nexec gcc $more "$@"'
    )
    builds, files = Builds(tmp_path, str(script)), {"core.c": "int answer(int a) { return a + 1; }"}
    for flag, is_reused in (("-O1", False), ("-O1", True), ("-O2", False)):
        write(tmp_path, {"flags": flag})
        shutil.rmtree(tmp_path / "memo")
        (tmp_path / "memo").mkdir()
        assert builds.compile(files)[0] == is_reused


def test_a_file_that_changes_while_it_compiles_leaves_no_object_under_the_old_key(tmp_path):
    once = f'[ -e {tmp_path}/done ] || echo "int new;" >core.c; touch {tmp_path}/done'
    editing = f'case "$*" in *-E*|*-###*) ;; *) {once};; esac'
    builds = Builds(tmp_path, str(program(tmp_path / "cc", f'sleep 0.02; {editing}\nexec gcc "$@"')))
    builds.compile({"core.c": "int old;"})
    assert b"old" in builds.compile({"core.c": "int old;"})[1]


def test_second_outputs_and_errors_are_as_the_compiler_gives_them(tmp_path):
    builds = Builds(tmp_path)
    for _ in range(2):
        assert not builds.compile(FILES, *FOLDERS, "--coverage")[0]
        assert (builds.source / "core.gcno").exists()
    for code, said in (("#include <absent.h>", "absent.h"), ("int a = ;", "expected expression")):
        assert builds.tree({"core.c": code}).call("-c", "core.c", status=1) is None
        assert builds.said.count("error") == 1 and said in builds.said


def test_nvcc_counts_code_for_the_host_and_for_the_gpu(tmp_path):
    if not shutil.which("nvcc"):
        pytest.skip("needs the CUDA toolkit")
    builds = Builds(tmp_path, "nvcc")
    code = '#ifdef __CUDA_ARCH__\n#include "gpu.h"\n#else\n#include "host.h"\n#endif\n'
    code += "__global__ void f(int *a) { *a = V; }\nint v = V;"
    files = {"core.cu": code, "gpu.h": "#define V 1", "host.h": "#define V 1"}
    changes = [{}, {}, {"gpu.h": "#define V 2"}, {"host.h": "#define V 2"}]
    reused = [builds.compile(files | change, "-Xcompiler", "-fPIC", source="core.cu")[0] for change in changes]
    assert reused == [False, True, False, False]


def test_it_runs_on_the_oldest_python_of_a_build_container(tmp_path):
    try:
        builds = Builds(tmp_path, python=find_interpreter("3.9").executable)
    except InputError:
        pytest.skip("needs Python 3.9")
    assert [builds.compile(FILES, *FOLDERS)[0] for _ in range(2)] == [False, True]


@pytest.mark.quick
def test_only_pythons_own_run_of_flags_is_spelled_anew():
    def flags(pythons, *others):
        return Call([*pythons.split(), *others, "-c", "a.c"], pythons.split()).flags

    assert flags("-Wno-unused-result -DNDEBUG -g -fwrapv -O3 -Wall") == flags("-fno-strict-overflow -DNDEBUG -g -O3")
    assert flags("-fwrapv -O2") != flags("-fwrapv -O3") != flags("-O3")
    assert flags("-O3 -Wall", "-fwrapv", "-Wall") == ["-O3", "-fwrapv", "-Wall"]


@pytest.mark.quick
def test_a_depfile_gives_back_the_names_that_it_was_written_with(tmp_path):
    generator = random.Random(1)
    for _ in range(200):
        names = list({"/" + "".join(generator.choices("ab/ #$é", k=6)) + ".h" for _ in range(4)})
        Call(["-c", "a.c", "-MD", "-MP", "-MF", str(tmp_path / "a.d")], []).write_depfile(names)
        assert names_in_depfile(os.fsdecode((tmp_path / "a.d").read_bytes())) == names
