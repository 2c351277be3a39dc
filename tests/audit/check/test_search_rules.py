"""Where glibc and musl find a library. Every verdict is held against the real loader."""

import random

import pytest
from check_kit import error_codes, errors, wheel_of_tree
from kit import library

FOLDERS = ["a", "b", "c"]
MODULE = "int answer(void); int PyInit__C(void) { return answer(); }"


def portable(path, code="int answer(void) { return 42; }", *flags, **options):
    """A library that needs no C library, so that both loaders can open it."""
    return library(path, code, "-nostdlib", *flags, **options)


def random_graph(rng, folder):
    """Libraries in three folders, with random needs, search paths, SONAMEs and missing symbols."""
    paths = {}

    def build(path, function, needs, **options):
        callees = [f"f{number}" for number in needs]
        if rng.random() < 0.15:
            callees.append(f"f{rng.randrange(5)}")
        weak = "__attribute__((weak))" if rng.random() < 0.2 else ""
        declarations = "".join(f"{weak} int {name}(void);" for name in callees if name != function)
        calls = "".join(f" + {name}()" for name in callees)
        way = ":".join(f"$ORIGIN/../{name}" for name in rng.sample(FOLDERS, rng.choice([1, 2, 3, 3, 3])))
        search = rng.choice([{"rpath": way}, {"rpath": way}, {"runpath": way}, {"runpath": way}, {}])
        code = f"{declarations} int {function}(void) {{ return 0{calls}; }}"
        return portable(path, code, needs=[paths[number] for number in needs], **search, **options)

    for name in FOLDERS:
        (folder / "demo" / name).mkdir(parents=True)
    for number in range(rng.randint(1, 4)):
        needs = rng.sample(list(paths), rng.randint(0, len(paths)))
        function = f"f{number}" if rng.random() < 0.93 else f"g{number}"
        path = folder / "demo" / rng.choice(FOLDERS) / f"lib{number}.so"
        paths[number] = build(path, function, needs, soname=rng.random() < 0.8)
    needs = list({*rng.sample(list(paths), rng.randint(1, len(paths))), max(paths)})
    rng.shuffle(needs)
    return build(folder / "demo/a/_C.so", "PyInit__C", needs, soname=False)


def test_agrees_with_both_loaders_on_random_graphs(tmp_path, glibc, musl):
    refusals = {glibc: [], musl: []}
    for seed in range(60):
        folder = tmp_path / str(seed)
        module = random_graph(random.Random(seed), folder)
        for loader in refusals:
            refusal = loader.refusal(module)
            predicted = errors(wheel_of_tree(folder, loader.tag))
            assert bool(predicted) == bool(refusal), (seed, loader.tag, predicted, refusal)
            refusals[loader].append(bool(refusal))
    assert 10 < sum(refusals[glibc]) < 50
    assert refusals[glibc] != refusals[musl]


def assert_loads(loader, folder, expected, *first, sources=None):
    assert (loader.refusal(*first, folder / "demo/_C.so") is None) == expected
    wheel = wheel_of_tree(folder, loader.tag, sources)
    assert error_codes(wheel) == (set() if expected else {"missing-library"})


@pytest.mark.quick
@pytest.mark.parametrize(
    ("entry", "place", "with_glibc", "with_musl"),
    [
        ("$ORIGIN.libs", "demo.libs", True, True),
        ("${ORIGIN}_libs", "demo_libs", True, True),
        ("$ORIGIN/lib/../lib", "demo/lib", True, True),
        ("$ORIGIN/absent/../lib", "demo/lib", False, False),
        ("$ORIGIN/$LIB:$ORIGIN/lib", "demo/lib", True, False),
        ("$ORIGIN_libs", "demo_libs", False, True),
    ],
)
def test_search_path_entries(tmp_path, glibc, musl, entry, place, with_glibc, with_musl):
    core = portable(tmp_path / place / "libcore.so")
    portable(tmp_path / "demo/_C.so", MODULE, needs=[core], runpath=entry)
    assert_loads(glibc, tmp_path, with_glibc)
    assert_loads(musl, tmp_path, with_musl)


@pytest.mark.quick
def test_only_musl_inherits_a_runpath(tmp_path, glibc, musl):
    inner = portable(tmp_path / "demo/lib/libinner.so")
    core = portable(tmp_path / "demo/lib/libcore.so", "int unused;", needs=[inner])
    portable(tmp_path / "demo/_C.so", MODULE, needs=[core], runpath="$ORIGIN/lib")
    assert_loads(glibc, tmp_path, False)
    assert_loads(musl, tmp_path, True)


@pytest.mark.quick
def test_only_glibc_knows_a_preloaded_library_by_its_soname(tmp_path, glibc, musl):
    core = portable(tmp_path / "demo/lib/libcore.so")
    portable(tmp_path / "demo/_C.so", MODULE, needs=[core])
    sources = {"demo/__init__.py": "import ctypes; ctypes.CDLL(__path__[0] + '/lib/libcore.so')"}
    assert_loads(glibc, tmp_path, True, core, sources=sources)
    assert_loads(musl, tmp_path, False, core, sources=sources)


@pytest.mark.quick
def test_only_glibc_expands_origin_in_a_needed_name(tmp_path, glibc, musl):
    core = portable(tmp_path / "demo/lib/libcore.so", soname="$ORIGIN/lib/libcore.so")
    portable(tmp_path / "demo/_C.so", MODULE, needs=[core])
    assert_loads(glibc, tmp_path, True)
    assert_loads(musl, tmp_path, False)


@pytest.mark.quick
def test_a_search_goes_by_file_name(tmp_path, glibc):
    core = portable(tmp_path / "demo/libcore.1a2b.so.1", soname="libcore.so.1")
    portable(tmp_path / "demo/_C.so", MODULE, needs=[core], runpath="$ORIGIN")
    assert_loads(glibc, tmp_path, False)
    assert "the file is named demo/libcore.1a2b.so.1" in errors(wheel_of_tree(tmp_path))[0].message
    # With a requirement that may have a library of that name, the file is only a namesake.
    assert error_codes(wheel_of_tree(tmp_path, requires=["base"])) == set()


@pytest.mark.quick
def test_only_glibc_minds_symbol_versions(tmp_path, glibc, musl):
    def core(version):
        (tmp_path / "map").write_text(f"{version} {{ answer; }};")
        script = f"-Wl,--version-script={tmp_path}/map"
        return portable(tmp_path / "demo/libcore.so", "int answer(void) { return 1; }", script)

    module = portable(tmp_path / "demo/_C.so", MODULE, needs=[core("V2")], runpath="$ORIGIN")
    core("V1")
    assert "V2" in glibc.refusal(module)
    assert error_codes(wheel_of_tree(tmp_path, glibc.tag)) == {"missing-version"}
    assert_loads(musl, tmp_path, True)


@pytest.mark.parametrize("fault", [None, "lends no search path", "lacks a symbol"])
def test_modules_that_need_the_same_libraries_are_each_judged(tmp_path, glibc, fault):
    inner = portable(tmp_path / "demo/lib/libinner.so", "int hook(void); int inner(void) { return hook(); }")
    code = "int inner(void); int answer(void) { return inner(); }"
    outer = portable(tmp_path / "demo/lib/libouter.so", code, needs=[inner])

    def module(name, hook="int hook(void) { return 1; }", search="rpath"):
        path = tmp_path / "demo" / name / "_C.so"
        return portable(path, MODULE + hook, needs=[outer], soname=False, **{search: "$ORIGIN/../lib"})

    module("a")
    changes = {None: {}, "lends no search path": {"search": "runpath"}, "lacks a symbol": {"hook": ""}}
    last = module("b", **changes[fault])
    assert bool(glibc.refusal(last)) == bool(fault)
    assert bool(errors(wheel_of_tree(tmp_path, glibc.tag))) == bool(fault)
