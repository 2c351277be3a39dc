"""A module that has had its library taken out does all that it did before, or else is left alone.

The compilers and linkers are real. A small C program stands in for Python, so that qemu and musl can run it too.
"""

import os
import sys
from pathlib import Path

import pytest
from kit import compile_to, library, program, require, run, write

from orchestrator.payload import compiler
from orchestrator.payload.compiler.linking import LeftAloneError
from orchestrator.payload.compiler.linking.elf import Elf
from orchestrator.payload.compiler.linking.extract import Wanted, extract
from orchestrator.payload.compiler.linking.kept import KeptLinks
from orchestrator.payload.compiler.settings import Settings, save

PAYLOAD = str(Path(compiler.__file__).parent.parent)
START = f"import sys; sys.path.insert(0, {PAYLOAD!r}); from compiler.front import main; main()"
BALLAST = '__asm__(".pushsection .rodata\\n.fill 400000\\n.popsection");\n'
HOST = """#include <dlfcn.h>
#include <stdio.h>
int main(int count, char **files) {
  void *last;
  while (*++files) if (!(last = dlopen(*files, RTLD_NOW | RTLD_GLOBAL))) return puts(dlerror()), 1;
  printf("%ld\\n", ((long (*)(void))dlsym(last, "PyInit_m"))());
}"""
ENTRY = '__attribute__((visibility("default"))) long PyInit_m(void)'
CORE = "int core(void) { return 42; }"
BIND = f"int core(void); {ENTRY} {{ return core(); }}"


class Project:
    def __init__(self, folder, cc="gcc", runner=()):
        require(cc, "ccache", *runner[:1])
        self.folder, self.cc, self.runner = folder, run("which", cc).stdout.strip(), runner
        (folder / "links").mkdir()
        program(folder / "scripts/back", '[ -n "$SPLIT_BUILD_WARNINGS" ]')
        settings = Settings(compiler=[self.cc], folder=str(folder), scripts=str(folder / "scripts"), ccache="ccache")
        settings.record, settings.links = str(folder / "calls"), str(folder / "links")
        settings.ccache_variables = {"CCACHE_DIR": str(folder / "objects")}
        save(str(folder / "settings"), vars(settings))

    def call(self, *words):
        run(sys.executable, "-IS", "-c", START, self.folder / "settings", *words, cwd=self.folder)

    def compile(self, sources, *flags):
        for name in write(self.folder, sources) and sources:
            self.call("-fPIC", "-O2", *flags, "-c", name, "-o", os.path.splitext(name)[0] + ".o")
        return self

    def archive(self, *members, mode="qcs"):
        run("ar", mode, "libcore.a", *members, cwd=self.folder)
        return self

    def extracted(self, *words):
        """Link, and return the thin module, which lies beside its library."""
        self.call("-shared", "-o", "m.so", *words)
        kept = KeptLinks(str(self.folder / "links"))
        result = extract("m", [Wanted(link, (), False, ()) for link in kept.links()], kept)
        self.library = Path(result.library)
        return Path(result.modules[0]).rename(self.library.with_name("m.so"))

    def output(self, *files):
        host = compile_to(self.folder / "host/host", HOST, "-ldl", compiler=[self.cc, "-x", "c"])
        return run(*self.runner, host, *files).stdout.strip()

    def same_after(self, *words, before=()):
        """Return what it prints, which is the same with the library taken out."""
        thin = self.extracted(*words)
        assert self.library.stat().st_size > thin.stat().st_size
        expected = self.output(*before, self.folder / "m.so")
        assert self.output(*before, thin) == expected
        # As across prefixes, where the library is loaded first and alone.
        assert self.output(*before, self.library, thin) == expected
        return expected


SHARED = """#include <cstdio>
#include <stdexcept>
inline int &counter() { static int value; return value; }
inline int twice(int value) { return 2 * value; }
inline thread_local int depth;
struct Noisy {
  const char *name;
  Noisy(const char *name) : name(name) { printf("+%s", name); }
  ~Noisy() { printf("-%s", name); }
};
inline Noisy once("inline");
struct Failure : std::runtime_error { using runtime_error::runtime_error; };
struct Shape { virtual ~Shape() {} };
struct Circle : Shape {};
extern thread_local int last_error;
void count(); void fail(); Shape *circle(); bool is_twice(int (*)(int)); bool is_circle(const void *); int other();
"""
CPP = {
    "core.cpp": SHARED
    + BALLAST
    + """thread_local int last_error;
static Noisy noisy("core");
__attribute__((constructor(200))) static void early() { printf("early"); }
__attribute__((destructor)) static void late() { printf("late"); }
void count() { counter()++; depth++; last_error = other(); }
void fail() { throw Failure("no"); }
Shape *circle() { return new Circle; }
bool is_twice(int (*function)(int)) { return function == twice; }
bool is_circle(const void *type) { return type == &typeid(Circle); }""",
    "other.cpp": SHARED + 'static Noisy noisy("other"); int other() { return 1; }',
    "bind.cpp": SHARED
    + f"""static Noisy noisy("bind");
__attribute__((constructor(300))) static void second() {{ printf("second"); }}
static bool caught() {{ try {{ fail(); }} catch (const Failure &) {{ return true; }} return false; }}
extern "C" {ENTRY} {{
  counter()++, depth++, count();
  printf(" %d %d %d %d", counter(), depth, last_error, caught());
  printf(" %d %d ", !!dynamic_cast<Circle *>(circle()), is_twice(twice));
  return is_circle(&typeid(Circle));
}}""",
}
HIDDEN = "-fvisibility=hidden -fvisibility-inlines-hidden"


@pytest.mark.parametrize(
    ("cc", "compiling", "linking"),
    [
        ("g++", "-g", ""),
        ("g++", HIDDEN, ""),
        ("g++", "", "-fuse-ld=gold"),
        (
            "g++",
            f"{HIDDEN} -ffunction-sections",
            "-Wl,--gc-sections,--unresolved-symbols=ignore-all -static-libstdc++ -static-libgcc",
        ),
        ("g++", "", "-Wl,-Bsymbolic -fuse-ld=lld"),
        ("g++", f"{HIDDEN} -flto", "-flto -O2"),
        ("clang++", HIDDEN, ""),
        ("clang++", f"{HIDDEN} -flto=thin", "-flto=thin -fuse-ld=lld"),
        ("clang++", "-flto", "-flto -fuse-ld=lld"),
    ],
)
def test_state_addresses_exceptions_and_the_order_of_constructors_are_kept(tmp_path, cc, compiling, linking):
    # LTO's objects do not show how large the assembler makes them.
    padding = f"\nextern const char padding[] = {{{','.join(map(str, os.urandom(150_000)))}}};".replace(
        "char", "unsigned char"
    )
    sources = CPP | {"core.cpp": CPP["core.cpp"] + padding * ("-flto" in compiling)}
    project = Project(tmp_path, cc).compile(sources, "-std=c++17", *compiling.split())
    run("llvm-ar-14" if "clang" in cc else "gcc-ar", "qcs", "libcore.a", "core.o", "other.o", cwd=tmp_path)
    said = project.same_after("bind.o", "-L.", "-lcore", *linking.split())
    assert " 2 2 1 1 1 1 1" in said
    assert said.startswith("earlysecond")


@pytest.mark.parametrize(("cc", "linker"), [("g++", "bfd"), ("clang++", "lld")])
@pytest.mark.parametrize("order", ["bind.o core.o other.o", "other.o bind.o core.o"])
def test_bindings_with_lto_keep_their_place_among_constructors(tmp_path, cc, linker, order):
    """As pybind11 builds."""
    flags = ["-std=c++17", *HIDDEN.split()]
    project = Project(tmp_path, cc).compile(CPP, *flags).compile({"bind.cpp": CPP["bind.cpp"]}, *flags, "-flto")
    assert " 2 2 1 1 1 1 1" in project.same_after(*order.split(), "-flto", f"-fuse-ld={linker}")


STATEFUL = {
    "core.c": BALLAST
    + """#include <stdio.h>
__thread int depth; int calls;
__attribute__((constructor)) static void start(void) { printf("core"); }
int core(void) { return ++calls + ++depth; }
int is_core(void *function) { return function == core; }""",
    "bind.c": f"""#include <stdio.h>
extern __thread int depth; extern int calls; int core(void), is_core(void *);
__attribute__((constructor)) static void start(void) {{ printf("bind"); }}
{ENTRY} {{ calls = depth = 10; return core() * is_core(core); }}""",
}


@pytest.mark.parametrize("cc", ["aarch64-linux-gnu-gcc", "musl-gcc"])
def test_on_arm_and_with_musl(tmp_path, cc):
    runner = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"] * ("aarch64" in cc)
    project = Project(tmp_path, cc, runner).compile(STATEFUL, "-fvisibility=hidden")
    assert project.same_after("bind.o", "core.o") == "bindcore22"


@pytest.mark.parametrize("linker", ["bfd", "lld"])
@pytest.mark.parametrize(
    ("mode", "words"),
    [
        ("qcs", "libcore.a"),
        ("qcs", "-Wl,--whole-archive -L . -l:libcore.a -Wl,--no-whole-archive"),
        ("qcs", "-Wl,--start-group -L. -lcore -lm -Wl,--end-group -Wl,--exclude-libs,ALL"),
        ("qcs", "@more"),
        ("qcsT", "libcore.a"),
        ("qcs", "libcore.a -Xlinker --version-script -Xlinker exports -Wl,-z,now"),
    ],
)
def test_every_way_to_name_an_archive_that_has_namesakes(tmp_path, linker, mode, words):
    unused = '#include <stdio.h>\n__attribute__((constructor)) static void start(void) { printf("unused"); }'
    sources = {"bind.c": BIND, "a/part.c": unused, "b/part.c": BALLAST + CORE}
    project = Project(tmp_path).compile(sources).archive("a/part.o", "b/part.o", mode=mode)
    write(tmp_path, {"more": "libcore.a -lm", "exports": "ONE { global: PyInit_*; core; local: *; };"})
    assert project.same_after("bind.o", *words.split(), f"-fuse-ld={linker}") == "unused" * ("whole" in words) + "42"


@pytest.mark.parametrize(
    ("compiling", "linking", "answer"),
    [("-g", "-g", "7"), ("-fvisibility=hidden", "-g", "42"), ("-g", "-Wl,-Bsymbolic", "42")],
)
def test_another_library_replaces_only_what_it_replaced_before(tmp_path, compiling, linking, answer):
    project = Project(tmp_path).compile({"bind.c": BIND, "core.c": BALLAST + CORE}, compiling)
    rival = library(tmp_path / "rival/librival.so", "int core(void) { return 7; }")
    assert project.same_after("bind.o", "core.o", linking, before=[rival]) == answer
    exported = {symbol.name for symbol in Elf(project.library.read_bytes()).symbols if symbol.section}
    assert ("core" in exported) == ("hidden" not in compiling)


@pytest.mark.parametrize(
    ("user", "own", "answer"),
    [
        ("__attribute__((weak)) int hook(void) { return 1; }", "int hook(void) { return 2; }", "44"),
        (
            "__attribute__((weak)) int hook(void) { return 1; }",
            "__attribute__((weak)) int hook(void) { return 2; }",
            "44",
        ),
        ("int hook(void) { return 1; }", "__attribute__((weak)) int hook(void) { return 2; }", "43"),
        (
            "extern int __start_table[], __stop_table[]; int hook(void) { return __stop_table - __start_table; }",
            '__attribute__((used, section("table"))) static int rows[3] = {1};',
            "45",
        ),
    ],
)
def test_an_object_that_the_bindings_serve_stays_with_them(tmp_path, user, own, answer):
    sources = {
        "core.c": BALLAST + CORE,
        "user.c": f"{user} int core(void); int user(void) {{ return core() + hook(); }}",
    }
    project = Project(tmp_path).compile(sources | {"bind.c": own + BIND.replace("core", "user")})
    assert project.same_after("bind.o", "user.o", "core.o") == answer


def test_a_shared_library_of_the_project_is_still_needed(tmp_path):
    base = library(tmp_path / "base/libbase.so", "int base(void) { return 42; }", soname="libbase.so.1")
    project = Project(tmp_path).compile(
        {"bind.c": BIND, "core.c": f"{BALLAST} int core(void) {{ return base(); }}"}, "-w"
    )
    assert project.same_after("bind.o", "core.o", "-Lbase", "-lbase", before=[base]) == "42"
    assert "libbase.so.1" in Elf(project.library.read_bytes()).needs


@pytest.mark.parametrize(
    ("core", "bind", "words", "reason"),
    [
        (CORE, BIND, "-Wl,--wrap=malloc", "--wrap"),
        (CORE, BIND, "-Wl,--defsym,other=core", "--defsym"),
        (CORE, BIND, "-Wl,-init,core", "-init"),
        (CORE, BIND, "script.ld", "script.ld"),
        (CORE, BIND, "extra.c", "compiles and links"),
        (CORE, BIND, "--coverage", "--coverage"),
        ("int core(void) { return dladdr(core, (char[64]){0}); }", BIND, "", "dladdr"),
        ("int core(void) { return hook(); }", "int hook(void) { return 1; }" + BIND, "", "depend on Python"),
        (
            CORE,
            BIND.replace("int core", '__attribute__((visibility("hidden"))) int core').replace("core()", "(long)core"),
            "",
            "own file",
        ),
        (CORE + '__attribute__((used, section(".ctors"))) static void *old = core;', BIND, "", ".ctors"),
    ],
)
def test_what_is_not_understood_is_left_alone(tmp_path, core, bind, words, reason):
    project = Project(tmp_path).compile({"bind.c": bind, "core.c": BALLAST + core}, "-w")
    write(tmp_path, {"script.ld": "other = core;", "extra.c": "int extra;"})
    with pytest.raises(LeftAloneError, match=reason):
        project.extracted("bind.o", "core.o", *words.split())
    assert (tmp_path / "m.so").exists()


def test_a_compiler_that_is_a_script_is_asked_what_it_adds(tmp_path):
    project = Project(tmp_path, str(program(tmp_path / "bin/cc", 'exec gcc "$@" -Wl,--wrap=malloc')))
    with pytest.raises(LeftAloneError, match="--wrap"):
        project.compile({"bind.c": BIND, "core.c": BALLAST + CORE}).extracted("bind.o", "core.o")


def test_a_small_library_is_not_worth_a_file(tmp_path):
    with pytest.raises(LeftAloneError, match="too little"):
        Project(tmp_path).compile({"bind.c": BIND, "core.c": CORE}).extracted("bind.o", "core.o")


@pytest.mark.parametrize("jobs", ["1", "3"])
def test_several_bindings_are_compiled_again(tmp_path, monkeypatch, jobs):
    monkeypatch.setenv("MAX_JOBS", jobs)
    user = 'extern "C" int Py_Is(); int (*used{0})() = Py_Is; static int step = counter() += {0};'
    more = {f"more{step}.cpp": SHARED + user.format(step) for step in (10, 100)}
    more["more10.cpp"] += 'extern "C" int Py_Is() { return 0; }'
    project = Project(tmp_path, "g++").compile(CPP | more, "-std=c++17", *HIDDEN.split())
    assert " 112 2 " in project.same_after("bind.o", "more10.o", "more100.o", "core.o", "other.o")
    assert len(KeptLinks(str(tmp_path / "links")).links()[0].with_default_visibility) == 3


def test_bindings_whose_source_has_changed_are_not_compiled_again(tmp_path):
    project = Project(tmp_path, "g++").compile(CPP, "-std=c++17", *HIDDEN.split())
    write(tmp_path, {"bind.cpp": CPP["bind.cpp"].replace("counter()++, ", "")})
    with pytest.raises(LeftAloneError, match="own file"):
        project.extracted("bind.o", "core.o", "other.o")


def test_an_object_with_more_sections_than_its_header_can_count(tmp_path):
    macro = r".altmacro;.macro one n;.section .text.f\\n;ret;.endm;"
    many = f"{macro}.set n, 0;.rept 66000;one %n;.set n, n+1;.endr;".replace(";", r"\n")
    project = Project(tmp_path).compile(
        {"core.c": f'__asm__("{many}.text");' + BALLAST + CORE}, "-ffunction-sections", "-fvisibility=hidden"
    )
    assert project.compile({"bind.c": BIND}).same_after("bind.o", "core.o") == "42"
