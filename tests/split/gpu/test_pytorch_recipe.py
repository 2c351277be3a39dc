"""The PyTorch recipe, on small stand-ins for the files that it patches."""

import os
import sys
from types import ModuleType, SimpleNamespace

import pytest
from kit import PLATFORM, make_wheel, run, write

from orchestrator.base.errors import BuildError
from orchestrator.formats.wheels.read import peek_wheel
from orchestrator.recipe.loading import named_recipe
from orchestrator.split.gpu.pruning import with_gpu_patches
from orchestrator.split.repair.generated.template import generate
from orchestrator.split.repair.patches import apply_patches

pytestmark = pytest.mark.quick
RECIPE = named_recipe("pytorch").recipe
NATIVE, THIN = "/native/lib", "/thin/torch/lib"

STAND_INS = {
    "torch/__init__.py": """
cudnn_dll_path = th_dll_path
dlls = glob.glob(os.path.join(th_dll_path, "*.dll"))
""",
    "torch/utils/cpp_extension.py": """
TORCH_LIB_PATH = "/thin/torch/lib"
paths = [TORCH_LIB_PATH]
extra_ldflags = []
extra_ldflags.append(f'/LIBPATH:{TORCH_LIB_PATH}')
extra_ldflags.append(f'-L{TORCH_LIB_PATH}')
extra_ldflags.append(f"-Wl,-rpath,{TORCH_LIB_PATH}")
program_path = f"{TORCH_LIB_PATH};rest"
""",
    "torch/_inductor/cpp_builder.py": "libraries_dirs = [TORCH_LIB_PATH]",
    "torch/share/cmake/Torch/TorchConfig.cmake": 'find_library(X x PATHS "${TORCH_INSTALL_PREFIX}/lib")\n' * 5,
    "torch/cuda/__init__.py": """
def start():
    if True:
        try:
            for queued_call, orig_traceback in _queued_calls:
                queued_call()
        finally:
            pass


def get_arch_list():
    arch_flags = "sm_80 sm_90 compute_90"
    return arch_flags.split()
""",
}


def torch_wheel(folder, files=STAND_INS, version="2.14.1", platform=PLATFORM):
    return peek_wheel(make_wheel(folder, files, "torch", version, f"cp311-cp311-{platform}"))


def patched(wheel):
    return apply_patches(wheel, RECIPE.patches, {"loader": "stand_in_loader", "package": "libtorch"})


def executed(wheel, path, **names):
    """The variables that a file leaves."""
    names |= {"os": os, "glob": SimpleNamespace(glob=lambda pattern: [pattern])}
    exec(wheel.files[path].read(), names)
    return SimpleNamespace(**names)


@pytest.fixture(autouse=True)
def _loader(monkeypatch):
    loader = SimpleNamespace(library_dirs=lambda: [NATIVE])
    monkeypatch.setitem(sys.modules, "stand_in_loader", loader)


@pytest.mark.parametrize("version", ["2.4.1", "2.16.0", "3.0.0"])
def test_linux_needs_no_patch(tmp_path, version):
    wheel = torch_wheel(tmp_path, version=version)
    assert patched(wheel).files == wheel.files


def test_on_macos_extensions_link_the_libraries_where_they_are(tmp_path):
    wheel = patched(torch_wheel(tmp_path, platform="macosx_14_0_arm64"))
    extensions = executed(wheel, "torch/utils/cpp_extension.py")
    assert extensions.paths == [NATIVE, THIN]
    assert {f"-L{NATIVE}", f"-L{THIN}", f"-Wl,-rpath,{NATIVE}"} <= set(extensions.extra_ldflags)
    assert executed(wheel, "torch/_inductor/cpp_builder.py", TORCH_LIB_PATH=THIN).libraries_dirs == [NATIVE, THIN]
    assert wheel.files["torch/share/cmake/Torch/TorchConfig.cmake"].read().count(b"/../libtorch/lib") == 5


def test_on_windows_each_release_loads_its_dlls_where_they_are(tmp_path):
    files = {path: text.replace("\n", "\r\n") for path, text in STAND_INS.items()}
    older, newer = (patched(torch_wheel(tmp_path, files, version, "win_amd64")) for version in ("2.15.0", "2.16.0"))
    assert executed(older, "torch/__init__.py", th_dll_path=THIN).dlls == [f"{NATIVE}/*.dll", f"{THIN}/*.dll"]
    assert executed(newer, "torch/__init__.py", th_dll_path=THIN).cudnn_dll_path == NATIVE
    assert executed(newer, "torch/utils/cpp_extension.py").program_path == f"{NATIVE};{THIN};rest"


def test_a_patch_that_no_longer_fits_is_named(tmp_path):
    with pytest.raises(BuildError, match="loading every DLL"):
        patched(torch_wheel(tmp_path, STAND_INS | {"torch/__init__.py": ""}, platform="win_amd64"))


def test_a_pruned_torch_tells_the_truth(tmp_path, monkeypatch):
    wheel = with_gpu_patches(torch_wheel(tmp_path), RECIPE)

    def cuda_with(*devices):
        torch = SimpleNamespace(_C=SimpleNamespace(_cuda_getDeviceCount=devices.__len__))
        names = {"torch": torch, "get_device_capability": devices.__getitem__, "_queued_calls": []}
        return executed(wheel, "torch/cuda/__init__.py", **names)

    assert cuda_with().get_arch_list() == ["sm_80", "sm_90", "compute_90"], "beside a native wheel that is whole"

    settings = {"NAME": "torch-no-python", "VERSION": "2.14.1", "GPU_ARCHS": ["sm_90"], "TARGETS": ["sm_90", "sm_90a"]}
    settings["IS_VARIANT"] = False
    module = ModuleType("_torch_split_gpu")
    exec(generate("", "gpu", COMPLETE_ON=[90], RUNS_ON=[90], FOLDER_FOR={80: "sm_80"}, **settings).read(), vars(module))
    monkeypatch.setitem(sys.modules, module.__name__, module)
    assert cuda_with().get_arch_list() == ["sm_90"]
    cuda_with((9, 0)).start()
    with pytest.raises(RuntimeError, match="Install the sm_80 wheel"):
        cuda_with((8, 0)).start()
    with pytest.warns(RuntimeWarning, match="the GPU is sm_80"):
        cuda_with((8, 0), (9, 0)).start()


def test_configuring_a_release_that_has_setup_py(tmp_path):
    write(tmp_path, {"setup.py": "import os, sys; print(*sys.argv[1:], os.environ['BUILD_PYTHON_ONLY']); sys.exit(3)"})
    done = run(sys.executable, *RECIPE.build.configure[1:], cwd=tmp_path, env={"BUILD_PYTHON_ONLY": "1"}, status=3)
    assert done.stdout == "build --cmake-only 0\n"
