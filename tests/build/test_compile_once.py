"""A project with no recipe: its own build, compiled once, and cut if that pays."""

import json
import os
import random
import shutil
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from kit import TOOLS, Venv, append, cli, cli_json, commit, contents, edit, module_code, program, require, run, write

from orchestrator.base.errors import InputError
from orchestrator.host.interpreters import find_interpreter

TWO = ("--python=3.12", "--python=3.13")
ANSWER = "import gadget; print(gadget.answer())"
CORE = "int answer(void) { return 42; }\n"
# Large enough that sharing it pays.
DATA = random.Random(0).randbytes(60_000).hex()
COMMON = {"core.c": CORE, "bind.c": module_code("_C"), "gadget/__init__.py": "from gadget._C import answer\n"}
SETUP = """from setuptools import Extension, setup
import os, sys
macros = []
# MORE
extension = Extension("gadget._C", ["bind.c", "core.c"], define_macros=macros)
setup(name="".join(["gad", "get"]), version="1.0", packages=["gadget"], ext_modules=[extension])
"""
PYPROJECT = '[build-system]\nrequires = ["{}"]\nbuild-backend = "{}"\n[project]\nname = "gadget"\nversion = "1.0"\n'
CMAKE = """cmake_minimum_required(VERSION 3.18)
project(gadget C)
find_package(Python COMPONENTS Interpreter Development.Module REQUIRED)
python_add_library(_C MODULE bind.c core.c WITH_SOABI)
target_compile_options(_C PRIVATE -g)
install(TARGETS _C DESTINATION gadget)
"""
MESON = """project('gadget', 'c')
py = import('python').find_installation(pure: false)
py.extension_module('_C', 'bind.c', link_with: static_library('core', 'core.c'), install: true, subdir: 'gadget')
py.install_sources('gadget/__init__.py', subdir: 'gadget')
"""
BACKENDS = {
    "cmake": {
        "pyproject.toml": PYPROJECT.format("scikit-build-core", "scikit_build_core.build"),
        "CMakeLists.txt": CMAKE,
    },
    "meson": {"pyproject.toml": PYPROJECT.format("meson-python", "mesonpy"), "meson.build": MESON},
}


@pytest.fixture(autouse=True)
def _tools():
    require("ccache")


def python(version):
    try:
        return find_interpreter(version).executable
    except InputError:
        return require(f"python{version}-that-works")


class Gadget:
    def __init__(self, folder, files=None, more=""):
        python("3.12"), python("3.13")
        self.folder, self.source, self.out = folder, folder / "checkout", folder / "checkout/dist"
        setup = {} if "pyproject.toml" in (files or {}) else {"setup.py": SETUP.replace("# MORE", more)}
        write(self.source, COMMON | setup | (files or {}))

    def __call__(self, *flags, command="all", **options):
        return cli_json(
            command, self.source, "--cache-dir", self.folder / "cache", "--out", self.out, *flags, **options
        )

    def unverified(self, *flags, **options):
        return self("--no-verify", *flags, **options)

    def answer(self, version):
        wheels = [*self.out.glob(f"*-cp{version.replace('.', '')}-*.whl"), *self.out.glob("*-py3-none-*.whl")]
        shutil.rmtree(self.folder / "venv", ignore_errors=True)
        return Venv(self.folder / "venv", python=python(version)).install(*wheels).output(ANSWER)


def counts(report):
    return {count["python"]: (count["compiled"], count["reused"]) for count in report["objects"]}


def roles(report):
    return [wheel["role"] for wheel in report["wheels"]]


def counting(folder, name="core.c"):
    """Return a compiler, and a function that says how often it has preprocessed and compiled that file."""
    script = (
        f'case " $* " in *" -E "*"{name} "*|*"{name} "*"-E "*) printf P;; *"{name} "*) printf C;; esac >>{folder}/log'
    )
    compiler = program(folder / "counting-gcc", f'{script}\nexec gcc "$@"')
    return str(compiler), (folder / "log").read_text


def test_a_setup_py_alone_gives_verified_wheels_from_one_compilation(tmp_path):
    gadget = Gadget(tmp_path, {"core.c": f'{CORE}const char *when = __DATE__ " " __TIME__;\n'})
    compiler, work = counting(tmp_path)
    env = {"CC": f"{compiler} -Wall"}
    report = gadget("--python=3.11", *TWO, env=env)
    assert counts(report) == {"cp311": (2, 0), "cp312": (1, 1), "cp313": (1, 1)}
    assert work() == "PC"
    assert (roles(report), report["bytes_saved"]) == ([None] * 3, 0)
    assert "left-whole" in [finding["code"] for finding in report["findings"]]
    assert len(report["verified"]) == 3
    assert gadget.answer("3.13") == "42"

    cut = gadget.unverified(*TWO, "--relocate=bindings", env=env)
    assert counts(cut) == {"cp312": (0, 2), "cp313": (0, 2)}
    assert cut["bytes_saved"] < 0
    cache = ["cache", "--cache-dir", tmp_path / "cache"]
    assert {"objects", "tree"} <= {entry["kind"] for entry in cli_json(*cache)["entries"]}
    cli(*cache, "prune", "--max-size=0")
    assert cli_json(*cache)["entries"] == []


@pytest.mark.parametrize("backend", ["cmake", pytest.param("meson", marks=pytest.mark.slow)])
def test_cmake_and_meson_share_between_pythons_whose_own_flags_differ(tmp_path, backend):
    gadget = Gadget(tmp_path, BACKENDS[backend])
    flags = ("--python=3.11", "--python=3.12")
    env = {"XDG_CACHE_HOME": str(tmp_path / "users-cache")}
    assert counts(gadget.unverified(*flags, env=env)) == {"cp311": (2, 0), "cp312": (1, 1)}
    write(gadget.source, {"core.c": CORE.replace("42", "7")})
    assert counts(gadget.unverified(*flags, env=env)) == {"cp311": (1, 1), "cp312": (0, 2)}
    assert gadget.answer("3.12") == "7"
    assert not (tmp_path / "users-cache").exists()


@pytest.mark.slow
def test_a_header_that_ninja_generates_in_the_source_is_not_stale(tmp_path):
    generate = """add_custom_command(OUTPUT ${CMAKE_SOURCE_DIR}/value.h DEPENDS value.in
  COMMAND cp ${CMAKE_SOURCE_DIR}/value.in ${CMAKE_SOURCE_DIR}/value.h)
target_sources(_C PRIVATE ${CMAKE_SOURCE_DIR}/value.h)
"""
    files = {"CMakeLists.txt": CMAKE + generate, "core.c": '#include "value.h"\n', "value.in": CORE}
    gadget = Gadget(tmp_path, BACKENDS["cmake"] | files)
    gadget.unverified("--python=3.12")
    write(gadget.source, {"value.in": CORE.replace("42", "7")})
    gadget.unverified("--python=3.12")
    assert gadget.answer("3.12") == "7"


def test_the_projects_own_flags_for_one_python_share_nothing_and_are_named(tmp_path):
    more = "os.environ['CFLAGS'] = '-O%d' % (sys.version_info[1] - 11)"
    reason = Gadget(tmp_path, more=more).unverified(*TWO)["objects"][1]["why_none_reused"]
    assert "the flags differ from the first Python's in -O1 -O2" in reason


def test_a_macro_counts_where_it_is_used_and_no_reason_is_made_up(tmp_path):
    gadget = Gadget(tmp_path, more="macros = [('MINOR', str(sys.version_info[1]))]")
    assert counts(gadget.unverified(*TWO))["cp313"] == (1, 1)
    write(gadget.source, {"core.c": CORE.replace("42", "MINOR"), "bind.c": module_code("_C", "answer() + 0")})
    assert gadget.unverified(*TWO)["objects"][1]["why_none_reused"] == "for 1 of them, it includes Python's headers"
    assert gadget.answer("3.13") == "13"


def test_a_probe_of_the_assembler_is_no_object_and_metadata_keeps_its_order(tmp_path):
    gadget = Gadget(tmp_path, more="os.system('echo nop | gcc -c -x assembler - -o /dev/null')")
    edit(gadget.source / "setup.py", "version=", "extras_require={'a': ['one'], 'b': ['two']}, version=")
    assert counts(gadget.unverified(TWO[0])) == {"cp312": (2, 0)}
    metadata = contents(next(gadget.out.glob("*.whl")))["gadget-1.0.dist-info/METADATA"]
    assert metadata.index(b"Requires-Dist: one") < metadata.index(b"Provides-Extra: b") < metadata.index(b"Dist: two")


@pytest.mark.parametrize("is_used", [True, False])
def test_pythons_take_turns_at_one_path_only_if_the_library_holds_it(tmp_path, is_used):
    core = CORE + "const char *data = DATA_FOLDER;\n" * is_used
    gadget = Gadget(tmp_path, {"core.c": core}, more="""macros = [("DATA_FOLDER", '"%s"' % os.getcwd())]""")
    assert counts(gadget.unverified(*TWO))["cp313"] == (1, 1)
    assert len(list(tmp_path.glob("cache/trees/*/default.python*"))) == (1 if is_used else 2)


@pytest.mark.parametrize("ccache", ["the system's", "the newest"])
def test_a_new_commit_in_another_clone_compiles_nothing(tmp_path, ccache):
    env = {}
    if ccache == "the newest":
        require(TOOLS / "ccache/bin/ccache")
        env["PATH"] = f"{TOOLS / 'ccache/bin'}:{os.environ['PATH']}"
    gadget = Gadget(
        tmp_path, {"pyproject.toml": PYPROJECT.format("setuptools", "setuptools.build_meta"), "setup.py": SETUP}
    )
    commit(gadget.source)
    assert counts(gadget.unverified(*TWO, env=env)) == {"cp312": (2, 0), "cp313": (1, 1)}
    gadget.source = shutil.copytree(gadget.source, tmp_path / "clone")
    edit(gadget.source / "pyproject.toml", "1.0", "1.1")
    commit(gadget.source)
    assert counts(gadget.unverified("--python=3.13", env=env)) == {"cp313": (0, 2)}


def test_what_the_assembler_embeds_may_differ_for_each_python(tmp_path):
    # ccache's own search for this directive misses it when a tab follows.
    core = r"""__asm__(".pushsection .rodata\ntable: .incbin\t\"minor.bin\"\n.popsection");
    extern const char table[] __attribute__((visibility("hidden")));
    int answer(void) { return table[0]; }"""
    gadget = Gadget(tmp_path, {"core.c": core}, 'open("minor.bin", "wb").write(bytes([sys.version_info.minor]))')
    assert counts(gadget.unverified(*TWO))["cp313"] == (2, 0)
    assert gadget.answer("3.13") == "13"


def test_variables_that_are_read_and_outside_headers_count_and_others_do_not(tmp_path):
    more = 'macros += [(name, os.environ[f"GADGET_{name}"]) for name in ["ONES"]]'
    gadget = Gadget(tmp_path, {"core.c": "#include <tens.h>\nint answer(void) { return TENS + ONES; }"}, more)
    include = write(tmp_path / "include", {"tens.h": "#define TENS 10\n"})
    env = {"CPPFLAGS": f"-isystem {include}", "GADGET_ONES": "1"}
    gadget.unverified("--python=3.12", env=env)
    assert counts(gadget.unverified("--python=3.12", env=env | {"UNREAD": "1"})) == {"cp312": (0, 2)}
    env["GADGET_ONES"] = "2"
    gadget.unverified("--python=3.12", env=env)
    assert gadget.answer("3.12") == "12"
    write(include, {"tens.h": "#define TENS 20\n"})
    gadget.unverified("--python=3.12", env=env)
    assert gadget.answer("3.12") == "22"


@pytest.fixture
def remote():
    """A server for ccache's HTTP storage, on loopback."""
    stored = {}

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(200 if self.path in stored else 404)
            self.send_header("Content-Length", str(len(stored.get(self.path, b""))))
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(stored.get(self.path, b""))

        def do_PUT(self):
            stored[self.path] = self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(204)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield {"CCACHE_REMOTE_STORAGE": f"http://127.0.0.1:{server.server_port}/objects"}
        server.shutdown()


def test_two_machines_that_share_only_a_remote_compile_the_library_once(tmp_path, remote):
    here, there = Gadget(tmp_path / "here"), Gadget(tmp_path / "some other/place")
    for file in there.source.rglob("*"):
        os.utime(file, (1e9, 1e9))
    assert counts(here.unverified("--python=3.12", env=remote)) == {"cp312": (2, 0)}
    assert counts(there.unverified("--python=3.13", env=remote)) == {"cp313": (1, 1)}
    assert there.answer("3.13") == "42"
    (shared,) = there.out.glob("*.whl")
    assert not any(b"/here/" in data for data in contents(shared).values()), "an object names the other machine's tree"
    assert counts(there.unverified("--python=3.13", "--force", env=remote)) == {"cp313": (2, 0)}


def test_without_ccache_it_builds_and_says_what_to_install(tmp_path):
    programs = tmp_path / "bin"
    programs.mkdir()
    for name in ("cc", "gcc", "as", "ld", "sh", "patchelf"):
        if found := shutil.which(name):
            (programs / name).symlink_to(found)
    gadget = Gadget(tmp_path)
    flags = [f"--python={python(version)}" for version in ("3.12", "3.13")]
    done = cli("all", gadget.source, *flags, "--out", gadget.out, "--no-verify", env={"PATH": str(programs)})
    assert "apt install ccache" in done.stderr
    assert "cp313: compiled all, reused 0, because ccache is not installed" in done.stdout


@pytest.mark.parametrize("way", ["CC", "link", "launcher"])
def test_the_users_own_ccache_keeps_working_beneath_ours(tmp_path, way):
    gadget = Gadget(tmp_path, BACKENDS["cmake"] if way == "launcher" else None)
    compiler, work = counting(tmp_path)
    links = tmp_path / "links"
    links.mkdir()
    (links / "counting-gcc").symlink_to(shutil.which("ccache"))
    env = {
        "CC": {"CC": f"ccache {compiler}"},
        "link": {"CC": "counting-gcc", "PATH": f"{links}:{tmp_path}:{os.environ['PATH']}"},
        "launcher": {"CC": compiler, "CMAKE_C_COMPILER_LAUNCHER": "ccache"},
    }[way] | {"CCACHE_DIR": str(tmp_path / "users-cache")}
    assert counts(gadget.unverified(*TWO, env=env))["cp313"] == (1, 1)
    shutil.rmtree(tmp_path / "cache/objects-v1")
    gadget.unverified("--python=3.12", env=env)
    assert work().count("C") == 1


def test_a_launcher_keeps_its_meaning(tmp_path):
    recipe = '[project]\nname = "gadget"\n[build]\nmode = "whole"\nlauncher = "ccache"\n'
    (job,) = Gadget(tmp_path, {"split-build.toml": recipe})(command="plan", env={"CCACHE_DIR": "/mine"})["jobs"]
    assert not job["shares_objects"]
    assert (job["env"]["CMAKE_C_COMPILER_LAUNCHER"], job["env"]["CCACHE_DIR"]) == ("ccache", "/mine")


def test_a_package_that_does_not_import_is_not_delivered(tmp_path):
    gadget = Gadget(tmp_path, {"gadget/__init__.py": "import absent_module\n"})
    done = cli("all", gadget.source, "--out", gadget.out, status=1)
    assert "absent_module" in done.stdout + done.stderr
    assert not list(gadget.out.glob("*.whl"))


def test_a_recipe_in_pyproject_changes_the_cut_without_compiling(tmp_path):
    pyproject = PYPROJECT.format("setuptools", "setuptools.build_meta") + '[tool.split-build.build]\nmode = "whole"\n'
    pyproject += '[tool.split-build.split]\nrelocate = "bindings"\n'
    gadget = Gadget(tmp_path, {"pyproject.toml": pyproject, "setup.py": SETUP, "gadget/notes.py": ""})
    gadget.unverified()
    append(gadget.source / "pyproject.toml", 'drop = ["notes.py"]\n')
    assert list(counts(gadget.unverified()).values()) == [(0, 2)]
    assert not any("gadget/notes.py" in contents(wheel) for wheel in gadget.out.glob("*.whl"))


@pytest.mark.slow
@pytest.mark.parametrize("starts_cut", [True, False])
def test_a_nightly_keeps_its_layout(tmp_path, starts_cut):
    gadget = Gadget(tmp_path, {"gadget/data.py": f'"{DATA}"'})
    index = ("--index", tmp_path / "index")
    first, later = (TWO, TWO[:1]) if starts_cut else (TWO[:1], TWO)

    def is_cut(day, *flags):
        report = gadget(f"--date=2025-03-0{day}", *flags, command="nightly")
        assert report["project"] == "gadget"
        return any(job["phase"] == "native" for job in report["jobs"])

    assert is_cut(1, *first, *index) == starts_cut
    assert is_cut(2, *later) == starts_cut, "this machine remembers"
    (memory,) = tmp_path.glob("cache/trees/*/nightly-layouts.json")
    assert json.loads(memory.read_text())["schema"] == 1
    memory.unlink()
    assert is_cut(3, *later, *index) == starts_cut, "the index tells"
    assert is_cut(4, *later, *index, "--relocate=bindings")


def test_develop_needs_no_recipe(tmp_path):
    gadget, venv = Gadget(tmp_path), Venv(tmp_path / "venv")
    assert gadget("--python", venv.python, command="develop")["parts"][0]["name"] == "gadget"
    append(gadget.source / "gadget/__init__.py", "answer = lambda: 7\n")
    assert venv.output(ANSWER) == "7"


def test_a_project_with_nothing_to_compile_gets_one_wheel(tmp_path):
    setup = 'from setuptools import setup\nsetup(name="pure", version="1", py_modules=["pure"])\n'
    source = write(tmp_path / "source", {"setup.py": setup, "pure.py": ""})
    run(sys.executable, "-m", "orchestrator", "all", source, *TWO, "--out", tmp_path / "out")
    assert [wheel.name for wheel in (tmp_path / "out").iterdir()] == ["pure-1-py3-none-any.whl"]


@pytest.mark.quick
def test_a_linters_settings_make_no_python_project(tmp_path):
    write(tmp_path, {"pyproject.toml": "[tool.ruff]\n"})
    assert "no setup.py or pyproject.toml that describes" in cli("all", tmp_path, status=2).stderr


def test_in_two_phases_a_refused_cut_and_its_mend_compile_the_library_once(tiny):
    recipe = tiny.recipe.read_text()
    tiny("all", "--no-verify", "--plat=manylinux_2_5_aarch64", status=2)
    append(tiny.recipe, '[[patches]]\nfile = "tiny/words.py"\nfind = "absent text"\nreplace = ""\n')
    refused = tiny("all", "--no-verify", status=None)
    assert refused.returncode and refused.stderr.count("building because") == 1, "only the bindings were still to build"
    tiny.recipe.write_text(recipe)
    assert "building because" not in tiny("all").stderr
    append(tiny.source / "core/core.c", "\n")
    assert "native: building because" in tiny("native").stderr
