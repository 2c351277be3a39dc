"""Which GPU architectures a set of wheels is pruned for, and which requests are refused."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from orchestrator.check.judging import judge
from orchestrator.errors import InputError
from orchestrator.findings import Finding
from orchestrator.findings.gpu import GPU_ARCH_PARTIAL
from orchestrator.gpu.code import (
    CudaLibrary,
    GpuReport,
    check_gpu_code,
    cuda_libraries,
    requested_gpus,
    require_cuda_on_linux,
    served_gpus,
    slow_code,
    summary,
    unreadable_code,
)
from orchestrator.gpu.targets import EVERY_GPU, gpu_name, gpu_names
from orchestrator.recipe.model import Recipe
from orchestrator.wheels.model import Wheel

_HOW_TO_ACCEPT = f"With --accept {GPU_ARCH_PARTIAL.code} you get a wheel that lacks no more than the whole one does."


@dataclass(frozen=True)
class GpuChoice:
    gpus: list[int]
    findings: list[Finding]


def libraries_to_prune(wheels: Sequence[Wheel], scratch: Path) -> list[CudaLibrary]:
    """Read the wheels' CUDA code. Raise InputError if it is damaged, or of a kind that we cannot prune."""
    for wheel in wheels:
        require_cuda_on_linux(wheel)
    libraries = [library for wheel in wheels for library in cuda_libraries(wheel, scratch)]
    for library in libraries:
        if library.damage:
            message = f"{library.wheel.name}: {library.path} is damaged: {library.damage}."
            raise InputError(message, "Download or build the wheel again.")
    return libraries


def choose_gpus(project: str, libraries: Sequence[CudaLibrary], recipe: Recipe) -> GpuChoice:
    """Settle `split.gpu-arch` for these libraries. Raise InputError if they cannot serve a GPU that it names."""
    requests = recipe.split.gpu_arch
    named = requested_gpus([word for word in requests if word != EVERY_GPU], libraries)
    if not any(library.choices for library in libraries):
        what = "no CUDA code that split-build understands" if libraries else "no CUDA code"
        raise InputError(f"{project} has {what}, so there is nothing to prune.", "Leave out --gpu-arch.")
    gpus = []
    findings = [judge(finding, recipe.accepted) for library in libraries for finding in unreadable_code(library)]
    for gpu in requested_gpus(requests, libraries):
        if all(library.lacking(gpu) == library.choices.total() for library in libraries):
            raise _refusal(project, gpu, libraries, "it has no code that such a GPU runs", "Give one of those.")
        gaps = [judge(finding, recipe.accepted) for finding in _gaps(libraries, gpu)]
        is_served = all(gap.severity == "note" for gap in gaps)
        if is_served:
            gpus.append(gpu)
            findings += slow_code(libraries, gpu)
        elif gpu in named:
            why = "; ".join(library.shortfall(gpu) for library in libraries if library.lacking(gpu))
            raise _refusal(project, gpu, libraries, why, _HOW_TO_ACCEPT)
        findings += gaps
    if not gpus:
        raise InputError(f"{project} has no architecture for which all of its CUDA code was compiled.", _HOW_TO_ACCEPT)
    return GpuChoice(gpus, findings)


def _gaps(libraries: Sequence[CudaLibrary], gpu: int) -> list[Finding]:
    hint = f"Unless this is accepted, there is no {gpu_name(gpu)} wheel. {_HOW_TO_ACCEPT}"
    return [
        GPU_ARCH_PARTIAL.finding(f"{library.shortfall(gpu)}.", hint, wheel=library.wheel.label, file=library.path)
        for library in libraries
        if library.lacking(gpu)
    ]


def _refusal(project: str, gpu: int, libraries: Sequence[CudaLibrary], why: str, hint: str) -> InputError:
    served = gpu_names(served_gpus(libraries))
    return InputError(f"{project} cannot serve {gpu_name(gpu)}: {why}. It can serve: {served}.", hint)


def preview_gpu_code(wheels: Sequence[Wheel], recipe: Recipe, scratch: Path) -> GpuReport:
    """Return the sizes for `--dry-run`. Raise InputError where the real run would."""
    if not recipe.split.gpu_arch:
        return check_gpu_code(wheels, (), recipe.accepted, scratch)
    libraries = libraries_to_prune(wheels, scratch)
    choice = choose_gpus(wheels[0].name, libraries, recipe)
    return GpuReport([summary(library, choice.gpus) for library in libraries], choice.findings)
