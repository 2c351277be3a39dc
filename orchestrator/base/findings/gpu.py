"""GPU code.

From `check`, and from commands that prune with `--gpu-arch`. See [GPU wheels](gpu.md).
"""

from orchestrator.base.findings import Kind

GPU_CODE_MISSING = Kind(
    "gpu-code-missing",
    "error",
    meaning="`check --gpu-arch`: a CUDA container has nothing for this GPU. A warning if there is no CUDA code.",
)
GPU_ARCH_PARTIAL = Kind(
    "gpu-arch-partial",
    "warning",
    meaning=(
        "Some of the CUDA code was never compiled for this architecture. "
        "`--gpu-arch all` passes it over, and naming it is refused."
    ),
)
GPU_CODE_ONLY_PTX = Kind(
    "gpu-code-only-ptx",
    "note",
    meaning="For this GPU a container has only PTX, which the driver compiles, slowly, at first use.",
    hint="Build machine code for that architecture.",
)
GPU_CODE_UNKNOWN = Kind(
    "gpu-code-unknown",
    "warning",
    meaning="GPU code has a form that split-build does not know. It is left whole, and is not judged.",
    hint="Look at it with NVIDIA's `cuobjdump`.",
)
GPU_CODE_DAMAGED = Kind(
    "gpu-code-damaged",
    "error",
    meaning="The sizes in a library's CUDA containers do not add up.",
    hint="Download or build the wheel again.",
)
GPU_CODE_IN_THIN = Kind(
    "gpu-code-in-thin",
    "warning",
    meaning="CUDA code stays whole, because it is in a thin wheel, which is the same for every architecture.",
    hint="Move the kernels out of the bindings, into a library that does not depend on Python.",
)
