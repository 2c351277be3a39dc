"""What a Linux loader refuses to open, though every need resolves."""

import pytest
from check_kit import RealLoader, errors, found, paper_binary, paper_module, paper_wheel, verdicts, wheel_of_tree
from kit import CP, compile_to, library, make_wheel

STATIC = '__attribute__((tls_model("initial-exec")))'


def with_storage(path, size, model=STATIC, *flags, function="PyInit__C", **options):
    code = f"static __thread volatile char pool[{size}] {model}; int {function}(void) {{ return pool[0]; }}"
    return library(path, code, "-nostdlib", *flags, **options)


@pytest.mark.quick
@pytest.mark.parametrize(
    ("size", "model", "with_glibc", "with_musl"),
    [
        (8, STATIC, True, False),
        (1600, STATIC, True, False),
        (1800, STATIC, False, False),
        (8, f"{STATIC} __attribute__((aligned(256)))", False, False),
        (1 << 16, "", True, True),
    ],
)
def test_static_thread_storage(tmp_path, glibc, musl, size, model, with_glibc, with_musl):
    module = with_storage(tmp_path / "demo/_C.so", size, model)
    for loader, loads in ((glibc, with_glibc), (musl, with_musl)):
        assert (loader.refusal(module) is None) == loads
        assert verdicts(wheel_of_tree(tmp_path, loader.tag)) == (set() if loads else {("error", "static-tls")})


@pytest.mark.quick
def test_libraries_share_the_spare_thread_storage(tmp_path, glibc):
    first = with_storage(tmp_path / "demo/_C.so", 1000)
    second = with_storage(tmp_path / "demo/_D.so", 1000, function="PyInit__D")
    assert glibc.refusal(first) is None
    assert "static TLS" in glibc.refusal(first, second)
    assert verdicts(wheel_of_tree(tmp_path)) == {("warning", "static-tls")}
    with_storage(first, 1000, needs=[second], runpath="$ORIGIN")
    assert "static TLS" in glibc.refusal(first)
    assert verdicts(wheel_of_tree(tmp_path)) == {("error", "static-tls")}


@pytest.mark.quick
def test_it_is_the_block_of_the_variable_that_must_be_static(tmp_path, glibc):
    core = library(tmp_path / "demo/libcore.so", "__thread char pool[9000];")
    reach = f"extern __thread char pool[] {STATIC};"
    code = f"{reach} int PyInit__C(void) {{ return pool[0]; }}"
    module = library(tmp_path / "demo/_C.so", code, needs=[core], runpath="$ORIGIN")
    assert "static TLS" in glibc.refusal(module)
    assert [error.file for error in errors(wheel_of_tree(tmp_path))] == ["demo/libcore.so"]
    # Now the module is flagged and has a large block, and still loads: only the small block is reached so.
    library(core, "__thread char pool[8];")
    code = f"{reach} __thread char own[9000]; int PyInit__C(void) {{ return pool[0] + own[0]; }}"
    library(module, code, needs=[core], runpath="$ORIGIN")
    assert glibc.refusal(module) is None
    assert found(wheel_of_tree(tmp_path)) == []


def test_static_thread_storage_on_arm_where_the_linker_sets_no_flag(tmp_path):
    compiler, tag = "aarch64-linux-gnu-gcc", f"{CP}-{CP}-manylinux_2_36_aarch64"
    loader = RealLoader(tmp_path, compiler, tag, runner=["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"])
    for size, model, loads in ((1000, STATIC, True), (4000, STATIC, False), (4000, "", True)):
        module = with_storage(tmp_path / "demo/_C.so", size, model, compiler=[compiler])
        assert (loader.refusal(module) is None) == loads
        assert (errors(wheel_of_tree(tmp_path, tag)) == []) == loads


@pytest.mark.quick
def test_an_executable_stack_matters_only_to_what_glibc_opens(tmp_path, musl):
    module = library(tmp_path / "demo/_C.so", "int PyInit__C(void) { return 0; }", "-nostdlib", "-Wl,-z,execstack")
    assert verdicts(wheel_of_tree(tmp_path)) == {("warning", "executable-stack")}
    assert musl.refusal(module) is None
    assert found(wheel_of_tree(tmp_path, musl.tag)) == []
    program = compile_to(tmp_path / "tool", f"__thread char pool[9000] {STATIC}; int main() {{}}", "-Wl,-z,execstack")
    assert found(make_wheel(tmp_path, {"demo/tool": program})) == []


@pytest.mark.quick
def test_a_library_that_forbids_dlopen(tmp_path, glibc):
    core = library(tmp_path / "demo/libcore.so", "int unused;", "-Wl,-z,nodlopen")
    module = library(tmp_path / "demo/_C.so", "int PyInit__C(void) { return 0; }", needs=[core], runpath="$ORIGIN")
    assert "cannot be dlopen()ed" in glibc.refusal(module)
    assert verdicts(wheel_of_tree(tmp_path)) == {("error", "not-loadable")}


@pytest.mark.quick
@pytest.mark.parametrize(
    ("tag", "fields", "bundled", "outside"),
    [
        ("manylinux_2_28_x86_64", {}, "libiomp5.so", "libgomp.so.1"),
        ("manylinux_2_28_x86_64", {}, "libgomp-a34b3233.so.1", "libgomp.so.1"),
        ("win_amd64", {"format": "pe"}, "libiomp5md.dll", "VCOMP140.DLL"),
        ("macosx_11_0_x86_64", {"format": "macho"}, "libomp.dylib", "/usr/local/opt/libomp/lib/libomp.dylib"),
    ],
)
def test_a_second_openmp_runtime_from_outside(tag, fields, bundled, outside):
    module = {"demo/_C.so": paper_module([outside], **fields)}
    duplicate = ("warning", "duplicate-library")
    assert duplicate not in verdicts(paper_wheel(module, f"cp311-cp311-{tag}"))
    assert duplicate in verdicts(
        paper_wheel({**module, f"demo/{bundled}": paper_binary(**fields)}, f"cp311-cp311-{tag}")
    )
