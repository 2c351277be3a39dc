"""Uses an installed, split torch. Usage: features.py FEATURE..."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import torch

SITE = Path(torch.__file__).parent.parent
DOUBLE = "#include <torch/extension.h>\nat::Tensor twice(at::Tensor x) { return x * 2; }\n"


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def libraries():
    linked = run("ldd", SITE / "torch/lib/libtorch_python.so")
    path = next(line.split()[2] for line in linked.splitlines() if "libtorch_cpu" in line)
    assert Path(path).resolve().parent == SITE / "libtorch/lib", path
    assert f"{SITE}/libtorch/lib/libtorch_cpu" in Path("/proc/self/maps").read_text()


def autograd():
    x = torch.ones(2, 2, requires_grad=True)
    (x @ x).sum().backward()
    assert x.grad.tolist() == [[4, 4], [4, 4]]


def training():
    torch.manual_seed(0)
    model, x = torch.nn.Linear(2, 1), torch.randn(64, 2)
    y = x @ torch.tensor([[2.0], [-3.0]]) + 1
    optimiser = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(200):
        optimiser.zero_grad()
        torch.nn.functional.mse_loss(model(x), y).backward()
        optimiser.step()
    assert torch.allclose(model.weight, torch.tensor([[2.0, -3.0]]), atol=1e-3)


def _add_one(x):
    return x + 1


def script():
    assert torch.jit.script(_add_one)(torch.zeros(2)).tolist() == [1, 1]


def _fill(tensor):
    tensor.fill_(7)


def sharing():
    torch.multiprocessing.set_sharing_strategy("file_system")
    tensor = torch.zeros(3).share_memory_()
    child = torch.multiprocessing.get_context("spawn").Process(target=_fill, args=(tensor,))
    child.start()
    child.join()
    assert tensor.tolist() == [7, 7, 7]


def compile():
    from torch._inductor.utils import run_and_get_code

    x = torch.randn(1024)
    result, code = run_and_get_code(torch.compile(lambda x: x.sin() + x), x)
    assert torch.allclose(result, x.sin() + x, atol=1e-6)
    assert "at::vec::" in "".join(code), "the kernel is not vectorised"


def inline():
    from torch.utils.cpp_extension import load_inline

    assert load_inline("inline", DOUBLE, functions=["twice"]).twice(torch.ones(1)).item() == 2


def extension():
    Path("ext.cpp").write_text(DOUBLE + 'PYBIND11_MODULE(ext, m) { m.def("twice", twice); }\n')
    Path("setup.py").write_text(
        "from setuptools import setup\nfrom torch.utils.cpp_extension import BuildExtension, CppExtension\n"
        "setup(name='ext', ext_modules=[CppExtension('ext', ['ext.cpp'], extra_compile_args=['-O0', '-g0'])],"
        " cmdclass={'build_ext': BuildExtension})\n"
    )
    run(sys.executable, "setup.py", "-q", "build_ext", "--inplace")
    assert run(sys.executable, "-c", "import torch, ext; print(ext.twice(torch.ones(1)).item())") == "2.0\n"


def cmake():
    Path("main.cpp").write_text(
        "#include <ATen/ATen.h>\nint main() { std::cout << at::ones({3}).sum().item<int>(); }\n"
    )
    Path("CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.18)\nproject(app CXX)\nfind_package(Torch REQUIRED)\n"
        "add_executable(app main.cpp)\ntarget_link_libraries(app ${TORCH_LIBRARIES})\n"
    )
    run("cmake", "-B", "cmake-build", f"-DCMAKE_PREFIX_PATH={torch.utils.cmake_prefix_path}")
    built = run("cmake", "--build", "cmake-build", stderr=subprocess.STDOUT)
    assert "ld: warning" not in built, built
    assert run("cmake-build/app") == "3"


def vision():
    import torchvision

    boxes = torch.tensor([[0.0, 0, 10, 10], [1, 1, 10, 10], [20, 20, 30, 30]])
    assert torchvision.ops.nms(boxes, torch.tensor([0.9, 0.8, 0.7]), 0.5).tolist() == [0, 2]


def cuda():
    a = torch.randn(256, 256, dtype=torch.float64) + 20 * torch.eye(256)
    assert torch.allclose((a.cuda() @ a.cuda()).cpu(), a @ a)
    assert torch.allclose((a.cuda() @ torch.linalg.solve(a.cuda(), a.cuda() + 1)).cpu(), a + 1)
    kernel = torch.cuda.jiterator._create_jit_fn("template <typename T> T f(T x) { return 3 * x + 1; }")
    assert kernel(torch.arange(3.0, device="cuda")).tolist() == [1, 4, 7]
    assert torch.allclose(torch.compile(lambda x: x.sin() + x)(a.cuda()).cpu(), a.sin() + a)
    maps = Path("/proc/self/maps").read_text()
    assert all(f"/libtorch/lib/{name}" in maps for name in ("libtorch_cuda.so", "libtorch_cuda_linalg.so"))
    print(torch.cuda.get_device_name())


if __name__ == "__main__":
    # Fresh caches, or a kernel from an earlier run would hide a failure.
    os.chdir(folder := tempfile.mkdtemp())
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.environ["TORCH_EXTENSIONS_DIR"] = folder
    for name in sys.argv[1:]:
        globals()[name]()
        print(f"torch {torch.__version__}: {name} passed", flush=True)
    # Under Wine torch often crashes while exiting, split or not.
    os._exit(0)
