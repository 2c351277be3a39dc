"""The embedded example keeps every promise of a finished pair."""

import csv
import json
import re

import pytest
from kit import (
    CP,
    ROOT,
    SUFFIX,
    Build,
    Venv,
    append,
    cli,
    cli_json,
    codes,
    contents,
    edit,
    in_one_prefix_and_two,
    make_wheel,
    modes,
    module_code,
    pair_in,
    record_hash,
    run,
    write,
)

from orchestrator.host.interpreters import find_interpreter

OTHER = "3.12" if CP != "cp312" else "3.11"
SELF_TEST = "import minitorch.__main__"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    build = Build(tmp_path_factory.mktemp("minitorch"), "recipes/minitorch")
    before = build.listing()
    build.result = json.loads(build("all", "--python", f"3.{CP[3:]}", "--python", OTHER, "--json").stdout)
    assert build.listing() == before
    build.native, *thins = pair_in(build.out)
    build.thin, build.other_thin = sorted(thins, key=lambda path: CP not in path.name)
    return build


def test_one_native_wheel_serves_two_pythons(built, tmp_path):
    assert re.fullmatch(r"minitorch_no_python-0\.1\.0-py3-none-manylinux.*\.whl", built.native.name)
    venv = Venv(tmp_path / "venv", python=find_interpreter(OTHER).executable).install(built.native, built.other_thin)
    assert "is 55" in venv.output(SELF_TEST)
    assert len(built.result["verified"]) == 2


def test_each_path_and_library_has_one_owner(built):
    native, thin = contents(built.native), contents(built.thin)
    assert not native.keys() & thin.keys()
    assert {path.partition("/")[0] for path in native} == {"libminitorch", "minitorch_no_python-0.1.0.dist-info"}
    # A forwarder or an alias has no code, and is smaller than any library.
    assert sorted(path for path, data in (native | thin).items() if ".so" in path and len(data) > 4096) == [
        "libminitorch/lib/libc10.so.1",
        "libminitorch/lib/libminitorch.so.1",
        "libminitorch/lib/libminitorch_cpu.so.1",
        "libminitorch/lib/libminitorch_global_deps.so",
        "libminitorch/lib/libshm.so.1",
        f"minitorch/_C{SUFFIX}",
        "minitorch/lib/libminitorch_python.so",
    ]
    assert "minitorch/include/minitorch/minitorch.h" in thin
    assert modes(built.native)["libminitorch/bin/minitorch_shm_manager"] == 0o755


def test_metadata_is_exact_and_pypi_would_take_it(built):
    for wheel in (built.native, built.thin):
        files = contents(wheel)
        record = next(path for path in files if path.endswith("/RECORD"))
        rows = {path: digest for path, digest, _ in csv.reader(files[record].decode().splitlines())}
        assert rows == {path: "" if path == record else record_hash(data) for path, data in files.items()}
        assert any(path.endswith("licenses/LICENSE") for path in files)
    metadata = contents(built.thin)["minitorch-0.1.0.dist-info/METADATA"].decode()
    assert re.findall("Requires-Dist: (.*)", metadata) == ["minitorch-no-python==0.1.0"]
    assert cli_json("check", built.native, built.thin, "--for-pypi")["findings"] == []


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_one_prefix_and_two(built, tmp_path, installer):
    assert "is 55" in Venv(tmp_path / "one", installer).install(built.native, built.thin).output(SELF_TEST)
    assert "is 55" in Venv(tmp_path / "two", installer).install_apart(built.native, built.thin).output(SELF_TEST)


def test_uv_symlink_mode(built, tmp_path):
    venv = Venv(tmp_path / "venv")
    run(
        "uv",
        "pip",
        "install",
        "--python",
        venv.python,
        "--cache-dir",
        tmp_path / "uv",
        "--link-mode=symlink",
        built.native,
        built.thin,
    )
    assert (venv.site / "libminitorch/lib/libc10.so.1").is_symlink()
    assert "is 55" in venv.output(SELF_TEST)


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_upgrading_from_an_unsplit_release(built, tmp_path, installer):
    libraries = {path.removeprefix("lib"): data for path, data in contents(built.native).items() if ".so" in path}
    old = make_wheel(tmp_path, {"minitorch/__init__.py": "", **libraries}, "minitorch", "0.0.1")
    venv = Venv(tmp_path / "venv", installer).install(old)
    venv.pip("install", "--no-index", "--find-links", built.out, "-U", "minitorch")
    assert "is 55" in venv.output(SELF_TEST)


def test_uninstalling_either_leaves_the_other_whole(built, tmp_path):
    venv = Venv(tmp_path / "venv", "pip").install(built.native, built.thin)
    venv.pip("uninstall", "minitorch")
    assert all((venv.site / path).exists() for path in contents(built.native))
    venv.install(built.thin).pip("uninstall", "minitorch-no-python")
    assert all((venv.site / path).exists() for path in contents(built.thin))
    error = venv.output("import minitorch", status=1)
    assert "ImportError: minitorch 0.1.0 needs minitorch-no-python 0.1.0" in error
    assert "it is not installed" in error
    assert 'pip install --force-reinstall --no-deps "minitorch-no-python==0.1.0"' in error


def test_another_build_of_the_same_version_is_refused(built, tmp_path):
    other = Build(tmp_path, "recipes/minitorch")
    edit(other.source / "csrc/c10/tensor.cpp", "made = 0", "made = 1")
    other("native")
    (native,) = pair_in(other.out)
    error = Venv(tmp_path / "venv").install(native, built.thin).output("import minitorch", status=1)
    assert re.search(r"ImportError: .*\(build \w+\), but minitorch-no-python 0\.1\.0 \(build \w+\) is installed", error)
    assert codes(native, built.thin) == {"wrong-native-wheel"}


def test_the_loader_imports_nothing_heavy(built, tmp_path):
    code = "import os, sys; a = {*sys.modules}; import _minitorch_split_loader; print(sorted({*sys.modules} - a))"
    loaded = Venv(tmp_path / "venv").install(built.native, built.thin).output(code)
    assert loaded == "['_minitorch_split_loader', 'libminitorch', 'libminitorch._identity']"


def test_the_summary_shows_sizes_and_where_libraries_resolve(built):
    text = built("all").stdout
    assert "libc10.so.1 => site-packages/libminitorch/lib/libc10.so.1" in text
    assert re.search(r"native +[\d.]+ kB", text)


def test_verify_alone(built):
    assert "one prefix and in two" in cli("verify", built.native, built.thin).stdout
    assert "needs its native wheel" in cli("verify", built.thin, status=2).stderr


def test_the_native_package_gives_its_folders(built, tmp_path):
    venv = Venv(tmp_path / "venv").install(built.native)
    folders = run(venv.python, "-m", "libminitorch", "--include-dir", "--library-dir", "--cmake-dir").stdout.split()
    assert folders == [str(venv.site / "libminitorch" / name) for name in ("include", "lib", "share/cmake")]


SCIKIT_BUILD = {
    "pyproject.toml": """[build-system]\nrequires = ["scikit-build-core"]\nbuild-backend = "scikit_build_core.build"
        [project]\nname = "addon"\nversion = "2.0"\n""",
    "CMakeLists.txt": """cmake_minimum_required(VERSION 3.18)\nproject(addon CXX)
        find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)\nfind_package(minitorch REQUIRED)
        python_add_library(addon MODULE addon.cpp WITH_SOABI)\ntarget_link_libraries(addon PRIVATE minitorch::c10)
        install(TARGETS addon DESTINATION .)\n""",
}
SETUPTOOLS = {
    "setup.py": """import libminitorch as lib\nfrom setuptools import Extension, setup
setup(name="addon", version="2.0", ext_modules=[Extension("addon", ["addon.cpp"], libraries=["c10"],
    include_dirs=[lib.get_include()], library_dirs=[lib.get_library_dir()],
    runtime_library_dirs=[lib.get_library_dir()])])"""
}


@pytest.mark.parametrize("files", [SCIKIT_BUILD, SETUPTOOLS], ids=["scikit-build-core", "setuptools"])
def test_an_extension_builds_against_the_pair(built, tmp_path, files):
    code = module_code("addon", "c10::tensors_made()", "#include <minitorch/minitorch.h>")
    source = write(tmp_path / "addon", {**files, "addon.cpp": code})
    builder = Venv(tmp_path / "builder").install(built.native)
    run("uv", "pip", "install", "--python", builder.python, "scikit-build-core", "setuptools", "build")
    run(builder.python, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path / "raw", source)
    cli("repair", *pair_in(tmp_path / "raw"), "--against", built.native, "--out", tmp_path / "out")
    (addon,) = pair_in(tmp_path / "out")
    assert not any("libc10" in path for path in contents(addon))
    assert b"Requires-Dist: minitorch-no-python==0.1.0" in contents(addon)["addon-2.0.dist-info/METADATA"]
    assert codes(addon, built.native, severity=None) == set()
    assert in_one_prefix_and_two(tmp_path, built.native, addon, "import addon; print(addon.answer())") == "0"
    shared = "import addon, minitorch; minitorch.add([[1]], [[2]]); print(addon.answer())"
    assert Venv(tmp_path / "all").install(built.native, built.thin, addon).output(shared) == "3"


def test_headers_come_from_either_wheel(built, tmp_path):
    source = write(tmp_path, {"a.cpp": "#include <minitorch/minitorch.h>\n#define MINITORCH_CHECK(x) x\n"}) / "a.cpp"
    for wheel in (built.native, built.thin):
        assert cli_json("headers", source, "--against", wheel, status=1)["findings"][0]["symbol"] == "MINITORCH_CHECK"


def test_a_loose_selector_is_caught_before_cmake_would_fail(tmp_path):
    build = Build(tmp_path, "recipes/minitorch")
    append(build.recipe, '[variants.libminitorch-deploy]\nphases = ["native"]\n')
    edit(build.recipe, 'phase = "python"\n', "")
    error = build("all", "--variant", "libminitorch-deploy", status=2).stderr
    assert "variant libminitorch-deploy, native phase: USE_DEPLOY=ON (set by overrides[0]" in error
    assert "BUILD_PYTHON=0 (set by [native])" in error
    edit(build.recipe, 'requires = ["BUILD_PYTHON"]', "")
    error = build("all", "--variant", "libminitorch-deploy", "--configure-only", status=1).stderr
    assert "The CMake target minitorch_python is not built in this phase" in error


def test_configure_only_passes_every_variant(tmp_path):
    done = cli("all", ROOT / "recipes/minitorch", "--configure-only", "--out", tmp_path / "out")
    assert len(re.findall(r"configure (native|python) \(.*\): done", done.stderr)) == 4
    assert not (tmp_path / "out").exists()
