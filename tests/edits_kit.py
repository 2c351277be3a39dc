"""Seeded random edits to a small project. After each, a warm build must give what a build from nothing gives."""

import io
import json
import os
import random
import re
import shutil
import signal
import sqlite3
import sys
import tarfile
import traceback
from contextlib import closing
from pathlib import Path

from kit import Build, Venv, append, commit, contents, edit, git, modes, pair_in, program, run, write

from orchestrator.base.progress import Progress
from orchestrator.build.develop.editable import develop
from orchestrator.build.jobs import matrix
from orchestrator.build.jobs.native_source import NativeSource
from orchestrator.build.planning.project import Settings, open_project
from orchestrator.recipe.loading import recipe_for_source

_STEPS_OF_A_RUN = ("shutil.copyfile", "os.remove", "os.rename", "subprocess.Popen")

# What no build tool keeps track of: a file that the assembler embeds, a program and what it reads, and a nested build.
_UNTRACKED = {
    "core/untracked.c": """#include <made.h>
__asm__(".pushsection .rodata\\n.incbin \\"embedded.bin\\"\\n.popsection");
int inner(void);
int untracked(void) { return MADE + inner(); }
""",
    "include/embedded.bin": "0",
    "data/generator.txt": "0",
    "inner/inner.c": """#include "../include/value.h"
#include "../bind/inner.h"
int inner(void) { return INNER + VALUE; }
""",
    "bind/inner.h": "#define INNER 0\n",
    "inner/rules.ninja": """rule compile
  command = cc -fPIC -MD -MF $out.d -c $in -o $out && ar rcD libinner.a $out
  depfile = $out.d
  deps = gcc
build inner.o: compile ../../inner/inner.c
""",
}
_UNTRACKED_RULES = """if(NATIVE)
  add_custom_command(OUTPUT generated/made.h COMMAND mkdir -p generated
    COMMAND plain-generate ../data/generator.txt > generated/made.h)
  add_custom_command(OUTPUT inner/libinner.a COMMAND mkdir -p inner
    COMMAND cp ../inner/rules.ninja inner/build.ninja COMMAND ninja -C inner)
  target_sources(core PRIVATE ${CMAKE_BINARY_DIR}/generated/made.h ${CMAKE_BINARY_DIR}/inner/libinner.a)
  target_link_libraries(core PRIVATE ${CMAKE_BINARY_DIR}/inner/libinner.a)
endif()
"""

# Each number that this finds goes into the library.
_UNDECLARED = {
    "more.py": """import os, sqlite3, subprocess
def options():
    numbers = [sqlite3.connect("data/values.db").execute("select value from settings").fetchone()[0]]
    with open("data/appended.txt", "a+") as file:
        numbers.append(file.seek(0) + int(file.read()))
    numbers.append(os.path.getsize("data/sized.bin"))
    numbers.append(int(open(os.environ["XDG_CACHE_HOME"] + "/plain/value.txt").read()))
    numbers.append(int(subprocess.check_output(["plain-release"])))
    numbers.append(int(subprocess.check_output(["git", "rev-list", "--count", "HEAD"])))
    numbers.append(len(subprocess.check_output(["git", "ls-files", "data"])))
    return ["-DMORE=" + ",".join(map(str, numbers))]
""",
    "core/more.c": "#include <renamed.h>\nint more[] = {MORE, RENAMED, (char) 200};\n",
    "data/appended.txt": "0",
    "data/sized.bin": "",
    "bind/original.h": "#define RENAMED 0\n",
}
_UNDECLARED_RULES = """if(NATIVE)
  file(ARCHIVE_EXTRACT INPUT ${CMAKE_SOURCE_DIR}/data/vendored.tar DESTINATION ${CMAKE_BINARY_DIR}/generated)
  execute_process(COMMAND cp ${CMAKE_SOURCE_DIR}/bind/original.h ${CMAKE_BINARY_DIR}/generated/renamed.h)
  target_sources(core PRIVATE ${CMAKE_BINARY_DIR}/generated/vendored.c)
  set_source_files_properties(core/more.c PROPERTIES COMPILE_DEFINITIONS "MORE=${MORE}")
endif()
"""
UNDECLARED_EDITS = """
database appended_file size_alone users_cache release_on_path new_commit tracked_file vendored_archive renamed_copy
compilers_own_flags compilers_own_flags
""".split()


class _Fuse(Progress):
    """Kills this process after so many changes to files, programs started and lines of output."""

    def __init__(self, length):
        self.length = length
        sys.addaudithook(lambda event, _: event in _STEPS_OF_A_RUN and self.output(event))

    def output(self, line):
        self.length -= 1
        if self.length == 0:
            os.kill(os.getpid(), signal.SIGKILL)


def _comparable(path, data):
    """A kept tree still marks the sources that its earlier builds read, so its manifest may name more."""
    if path.endswith("/split-build.json"):
        return str(json.loads(data) | {"sources": None})
    return re.sub(rb"split-build\.json,.*", b"", data) if path.endswith("/RECORD") else data


class Trial:
    """The project `plain`, with a folder that stands for the system's headers and libraries."""

    def __init__(self, folder, seed=0, is_traced=True):
        self.build = Build(folder, "tests/projects/plain")
        self.source, self.system = self.build.source, folder / "system"
        self.random = random.Random(seed)
        self.version = None
        self.env = {"CPATH": str(self.system / "include"), "LIBRARY_PATH": str(self.system), "PLAIN_LIBRARY": "outside"}
        write(self.system, {"include/outside.h": "#define OUTSIDE outside()\nint outside(void);\n"})
        self.system_library()
        write(self.source, _UNTRACKED)
        append(self.source / "CMakeLists.txt", _UNTRACKED_RULES)
        self.env["PATH"] = f"{self.system / 'bin'}{os.pathsep}{os.environ['PATH']}"
        self.env["SPLIT_BUILD_NO_STRACE"] = "" if is_traced else "1"
        self.program()
        self._add_undeclared_inputs()

    def _add_undeclared_inputs(self):
        write(self.source, _UNDECLARED)
        append(self.source / "CMakeLists.txt", _UNDECLARED_RULES)
        edit(self.source / "make_wheel.py", "*steps.OPTIONS]", "*steps.OPTIONS, *__import__('more').options()]")
        self.env["XDG_CACHE_HOME"] = str(self.system / "caches")
        self._count = 0
        for make in (self.database, self.users_cache, self.release_on_path, self.vendored_archive):
            make()
        commit(self.source)

    def run(self, fuse=-1):
        """Build in a fork, which spares starting Python. Return the wheels, or None if the fuse burnt down."""
        shutil.rmtree(self.build.out, ignore_errors=True)
        child = os.fork()
        if child == 0:
            try:
                os.environ.update(self.env)
                loaded = recipe_for_source(self.source, None)
                with open_project(self.source, loaded, Settings(self.build.cache), _Fuse(fuse)) as project:
                    self.work(project)
            except BaseException:
                traceback.print_exc()
                os._exit(1)
            os._exit(0)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if status == -signal.SIGKILL:
            return None
        assert status == 0
        return self.results()

    def work(self, project):
        plans = matrix.prepare(project, {"default": self.version}, [sys.executable])
        matrix.build(plans, self.build.out, "none", NativeSource())

    def kept_folders(self):
        return [self.build.cache]

    def start_afresh(self):
        """A build needs nothing made ready."""

    def results(self):
        wheels = pair_in(self.build.out)
        return {
            (wheel.name, path): (_comparable(path, data), modes(wheel)[path])
            for wheel in wheels
            for path, data in contents(wheel).items()
        }

    def stale_files(self):
        """Return the files in which a warm build differs from one that starts with no cache, at the same paths."""
        self.warm = self.run()
        kept = {folder: folder.rename(folder.with_suffix(".kept")) for folder in self.kept_folders()}
        self.start_afresh()
        cold = self.run()
        for folder, aside in kept.items():
            shutil.rmtree(folder)
            aside.rename(folder)
        return sorted({name for name, _ in self.warm.items() ^ cold.items()})

    def number(self):
        return self.random.randrange(10, 100)

    def put(self, path, text):
        """As a checkout or an unpacked archive may: the file's time says nothing."""
        place = self.source / path
        place.parent.mkdir(parents=True, exist_ok=True)
        place.write_text(text)
        os.utime(place, (1e9, 1e9))

    def toggle(self, path, text):
        if (self.source / path).exists():
            (self.source / path).unlink()
        else:
            self.put(path, text)

    def an_extra(self):
        return self.random.choice(sorted(self.source.glob("*/extra*")) or [self.add()])

    def change_a_header(self):
        self.put("include/value.h", f"#define VALUE {self.number()}\n")

    def change_a_source(self):
        path = self.random.choice(["core/other.c", "bind/module.c", "plain/words.py"])
        self.put(path, re.sub(r"\d+(?=(; }|;)?\n$)", str(self.number()), (self.source / path).read_text()))

    def change_data(self):
        path, start = self.random.choice([("data/table.txt", "#define TABLE "), ("data/setting.txt", "")])
        self.put(path, f"{start}{self.number()}\n")

    def add(self):
        name = f"extra{self.random.randrange(10**6)}"
        path = self.random.choice(["core/{}.c", "bind/{}.c", "include/{}.h", "plain/{}.py", "plain/{}.txt"])
        self.put(path.format(name), f"int {name};\n" if path.endswith(".c") else f"#undef {name}\n")
        return self.source / path.format(name)

    def delete(self):
        self.an_extra().unlink()

    def rename(self):
        path = self.an_extra()
        path.rename(path.with_stem(f"{path.stem}x"))

    def chmod(self):
        path = self.an_extra()
        path.chmod(path.stat().st_mode ^ 0o111)

    def relink(self):
        link = self.source / "include/value.h"
        is_at_two = link.resolve().name == "two.h"
        link.unlink()
        link.symlink_to("../values/three.h" if is_at_two else "../values/two.h")

    def hide_a_header(self):
        self.toggle("local/value.h", f"#define VALUE {self.number()}\n")

    def hide_a_header_from_python_only(self):
        self.toggle("bind/private/value.h", f"#define VALUE {self.number()}\n")

    def hide_a_system_header(self):
        self.toggle("local/outside.h", f"#define OUTSIDE {self.number()}\n")

    def optional_header(self):
        self.toggle("local/optional.h", "\n")

    def script_option(self):
        was_set = "-DOPTION" in (self.source / "steps.py").read_text()
        options = [] if was_set else [f"-DOPTION={self.number()}"]
        self.put("steps.py", re.sub(r"OPTIONS = .*", f"OPTIONS = {options}", (self.source / "steps.py").read_text()))

    def script_generates(self):
        options, _, body = (self.source / "steps.py").read_text().partition("def generate():")
        code = f"open('plain/made.txt', 'w').write('{self.number()}')" if "pass" in body else "pass"
        self.put("steps.py", f"{options}def generate():\n    {code}\n")

    def cmake_generates(self):
        rule = f'file(WRITE ${{CMAKE_BINARY_DIR}}/generated/value.h "#define VALUE {self.number()}")\n'
        self.put("extra.cmake", "\n" if "WRITE" in (self.source / "extra.cmake").read_text() else rule)

    def secret_variable(self):
        self.env["PLAIN_KEY"] = str(100_000 + self.number())

    def harmless_variable(self):
        self.env["TZ"] = "UTC" if self.env.get("TZ") == "Etc/UTC" else "Etc/UTC"

    def flags(self):
        self.env["CFLAGS"] = self.random.choice(["-O1", "-O2", "-fno-plt", "-fstack-protector-all"])

    def compiler(self):
        wrapper = self.system / "compiler"
        wrapper.write_text(f'#!/bin/sh\nexec cc "$@" -Wl,--defsym=mark={self.number()}\n')
        wrapper.chmod(0o755)
        self.env["CC"] = str(wrapper)

    def generator(self):
        self.env["PLAIN_GENERATOR"] = self.random.choice(["Ninja", "Ninja", "Unix Makefiles"])

    def recipe(self):
        text = (self.source / "split-build.toml").read_text().partition("[python.env]")[0]
        table = f'[python.env]\nPLAIN_KEY = {self.number()}\nCFLAGS = "-O{self.number() % 3}"\n'
        self.put("split-build.toml", text + table)

    def new_version(self):
        self.put("version.txt", f"1.{self.number()}\n")

    def stamp(self):
        self.version = None if self.version else f"2.{self.number()}"

    def system_header(self):
        text = f"#define OUTSIDE (outside() + {self.number()})\nint outside(void);\n"
        self.put(self.system / "include/outside.h", text)

    def system_library(self):
        write(self.system, {"outside.c": f"int outside(void) {{ return {self.number()}; }}\n"})
        run("cc", "-fPIC", "-c", "outside.c", cwd=self.system)
        run("ar", "rcD", "liboutside.a", "outside.o", cwd=self.system)
        os.utime(self.system / "liboutside.a", (1e9, 1e9))

    def embedded_file(self):
        self.put("include/embedded.bin", str(self.number()))

    def hide_an_embedded_file(self):
        self.toggle("local/embedded.bin", str(self.number()))

    def generators_input(self):
        self.put("data/generator.txt", str(self.number()))

    def nested_header(self):
        self.put("bind/inner.h", f"#define INNER {self.number()}\n")

    def program(self):
        self.put(self.system / "bin/plain-generate", f'#!/bin/sh\necho "#define MADE $(cat $1) + {self.number()}"\n')
        (self.system / "bin/plain-generate").chmod(0o755)

    def new_number(self):
        self._count += 1
        return self._count

    def database(self):
        with closing(sqlite3.connect(self.source / "data/values.db", isolation_level=None)) as database:
            database.execute("create table if not exists settings (id primary key, value)")
            database.execute("replace into settings values (0, ?)", [self.new_number()])

    def appended_file(self):
        self.put("data/appended.txt", str(self.new_number()))

    def size_alone(self):
        self.put("data/sized.bin", "x" * self.new_number())

    def users_cache(self):
        self.put(self.system / "caches/plain/value.txt", str(self.new_number()))

    def release_on_path(self):
        """Each release has the same script, which runs the program beside it."""
        release = self.system / f"release-{self.new_number()}"
        program(release / "bin/plain-release", 'exec "${0%/*}/../value"')
        program(release / "value", f"echo {self._count}")
        self.env["PATH"] = f"{release / 'bin'}{os.pathsep}{self.env['PATH']}"

    def new_commit(self):
        git(self.source, "commit", "--allow-empty", "-qm", "Nothing")

    def tracked_file(self):
        is_tracked = git(self.source, "ls-files", "data/setting.txt")
        git(self.source, *(["rm", "-qf", "--cached"] if is_tracked else ["add"]), "data/setting.txt")

    def vendored_archive(self):
        """Its file has a time that is older than any object."""
        code = f"int vendored = {self.new_number()};".encode()
        with tarfile.open(self.source / "data/vendored.tar", "w") as archive:
            member = tarfile.TarInfo("vendored.c")
            member.size, member.mtime = len(code), 10**9
            archive.addfile(member, io.BytesIO(code))

    def renamed_copy(self):
        self.put("bind/original.h", f"#define RENAMED {self.new_number()}\n")

    def compilers_own_flags(self):
        flags = self.system / "flags"
        was_unsigned = flags.exists() and "unsigned" in flags.read_text()
        flags.write_text("-fsigned-char" if was_unsigned else "-funsigned-char")
        self.env["CC"] = str(program(self.system / "cc-with-flags", f'exec cc $(cat {flags}) "$@"'))

    def unread_file(self):
        self.put("docs/notes.md", str(self.number()))

    def interrupt(self):
        """An edit, a run that is killed, and then perhaps the edit undone."""
        before = self.source.with_name("before")
        shutil.copytree(self.source, before, symlinks=True)
        self.add()
        self.random.choice([self.change_a_header, self.change_a_source, self.hide_a_header, self.script_option])()
        self.run(fuse=self.random.randrange(1, 90))
        if self.random.random() < 0.5:
            shutil.rmtree(self.source)
            before.rename(self.source)
            self.change_a_source()
        shutil.rmtree(before, ignore_errors=True)


EDITS = (
    """
change_a_header change_a_source change_data add delete rename chmod relink hide_a_header hide_a_system_header
hide_a_header_from_python_only optional_header script_option script_generates cmake_generates secret_variable
harmless_variable flags compiler generator recipe new_version stamp system_header system_library interrupt
embedded_file hide_an_embedded_file generators_input nested_header program unread_file
""".split()
    + UNDECLARED_EDITS
)


class WholeTrial(Trial):
    """The same edits in whole mode, where only the objects are kept."""

    def __init__(self, folder, seed=0, is_traced=True):
        super().__init__(folder, seed, is_traced)
        both = """BUILD_LIBTORCH_WHL=1 "$1" -S make_wheel.py . && rm -r build *.whl &&
        BUILD_LIBTORCH_WHL=0 LIBTORCH_LIB_PATH=$PWD/plain/lib "$1" -S make_wheel.py "$2\""""
        write(self.source, {"both.sh": both})
        edit(self.build.recipe, "[build]", '[build]\nmode = "whole"')
        edit(self.build.recipe, '["{python}", "-S", "make_wheel.py",', '["sh", "both.sh", "{python}",')


class DevelopTrial(Trial):
    """The same edits under `develop`, with branches and an environment that is restored from an image."""

    def __init__(self, folder, seed=0, is_traced=True):
        super().__init__(folder, seed, is_traced)
        self.venv = Venv(folder / "env")

    def work(self, project):
        (plan,) = matrix.prepare(project, {"default": None}, [str(self.venv.python)])
        develop(plan, None, debug=False)

    def results(self):
        """The binaries' code and data, and the files that importing the package would find."""
        found = {("listing", self.venv.output(_LISTING)): None}
        for path in self.venv.site.glob("plain*/**/*.so"):
            sections = run("objdump", "-s", "-j", ".text", "-j", ".data", "-j", ".rodata", path).stdout
            found[path.name, re.sub(r"(?m)^ [0-9a-f]+ ", "", sections)] = None
        return found

    def kept_folders(self):
        return [self.build.cache, self.venv.path]

    def start_afresh(self):
        Venv(self.venv.path)

    def switch_branch(self):
        """The other branch starts as a copy of this one."""
        other, leaving = self.source.with_name("other branch"), self.source.with_name("leaving")
        if not other.exists():
            shutil.copytree(self.source, other, symlinks=True)
        self.source.rename(leaving)
        other.rename(self.source)
        leaving.rename(other)

    def restore_environment(self):
        image = self.venv.path.with_name("image")
        if image.exists():
            shutil.rmtree(self.venv.path)
            image.rename(self.venv.path)
        else:
            shutil.copytree(self.venv.path, image, symlinks=True)


_LISTING = """import pkgutil, plain.words
print([module.name for module in pkgutil.iter_modules(plain.__path__)], open(plain.words.__file__).read())"""


def random_trial(folder: Path, seed: int, count: int, is_traced: bool, kind=Trial):
    """Yield the edits of each round, and the files that were stale after it."""
    trial = kind(folder, seed, is_traced)
    trial.run()
    # The commonest edits come oftener.
    weighted = [*EDITS, "change_a_source", "change_a_header", "add", "interrupt", "interrupt"]
    if not is_traced and kind is not WholeTrial:
        # Only a trace shows what a script reads outside the source, as the manual says.
        weighted.remove("users_cache")
    if kind is DevelopTrial:
        weighted += ["change_a_source", "rename", "switch_branch", "restore_environment"] * 4
    for _ in range(count):
        names = trial.random.sample(weighted, trial.random.choice([1, 2, 3]))
        for name in names:
            getattr(trial, name)()
        yield names, trial.stale_files()
