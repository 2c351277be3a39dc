"""Which GPUs the CUDA code of a wheel serves."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from orchestrator.audit.check.judging import judge
from orchestrator.base.errors import InputError
from orchestrator.base.files import new_folder
from orchestrator.base.findings import Finding, in_order
from orchestrator.base.findings.gpu import GPU_CODE_DAMAGED, GPU_CODE_MISSING, GPU_CODE_ONLY_PTX, GPU_CODE_UNKNOWN
from orchestrator.formats.binaries.elf_file import ROCM
from orchestrator.formats.binaries.gpu_targets import EVERY_GPU, GpuTarget, chosen_for, gpu_name, gpu_names, parse_gpu
from orchestrator.formats.binaries.model import Binary, DamagedBinaryError
from orchestrator.formats.wheels.model import Wheel
from orchestrator.formats.wheels.variants import gpus_failed_by, is_offered, siblings_of
from orchestrator.recipe.model import Accept
from orchestrator.split.gpu.fatbin import Container, read_containers

_REGISTERS_KERNELS = frozenset({"__cudaRegisterFatBinary"})


@dataclass(frozen=True)
class CudaLibrary:
    """A binary that holds CUDA code."""

    wheel: Wheel
    path: str
    unpacked: Path
    containers: Sequence[Container] = ()
    damage: str | None = None

    @cached_property
    def choices(self) -> Counter[frozenset[GpuTarget]]:
        """How many of the containers that the driver loads offer each set of targets. Hundreds offer the same."""
        offers = [container.targets for container in self.containers if container.matters]
        # The device linker leaves no PTX. The driver links anew from the relocatable code's, if all of that has some.
        without_ptx = [targets for targets in offers if not _has_ptx(targets)]
        if len(without_ptx) == 1:
            offers.remove(without_ptx[0])
            offers.append(without_ptx[0] | self._relocatable_ptx())
        return Counter(offers)

    def _relocatable_ptx(self) -> frozenset[GpuTarget]:
        offers = [container.targets for container in self.containers if not container.is_loaded]
        in_all = frozenset.intersection(*offers) if offers else frozenset()
        return frozenset(target for target in in_all if target.is_ptx)

    @property
    def architectures(self) -> set[int]:
        return {target.number for targets in self.choices for target in targets}

    def lacking(self, gpu: int) -> int:
        """Count the containers that have nothing for `gpu`."""
        return sum(count for targets, count in self.choices.items() if not chosen_for(gpu, targets))

    def needing_ptx(self, gpu: int) -> int:
        """Count the containers that the driver must compile for `gpu`."""
        return sum(count for targets, count in self.choices.items() if _has_ptx(chosen_for(gpu, targets)))

    def shortfall(self, gpu: int) -> str:
        total = self.choices.total()
        return f"{self.lacking(gpu)} of the {total} CUDA containers in {self.path} have nothing for {gpu_name(gpu)}"


@dataclass(frozen=True)
class GpuCode:
    """The CUDA code of one library, as `--json` gives it."""

    wheel: str
    file: str
    containers: int
    bytes_by_target: dict[str, int]
    """Machine code is named like sm_90a, and PTX like compute_90."""
    bytes_kept: dict[str, int] = field(default_factory=dict)
    """For each GPU that was asked about, the bytes that pruning would leave."""


@dataclass(frozen=True)
class GpuReport:
    code: list[GpuCode]
    findings: list[Finding]


def _has_ptx(targets: Iterable[GpuTarget]) -> bool:
    return any(target.is_ptx for target in targets)


def cuda_libraries(wheel: Wheel, scratch: Path) -> Iterator[CudaLibrary]:
    """Read the containers of each binary that has CUDA code. Those that need unpacking go into `scratch`."""
    for path, binary in sorted(wheel.binaries.items()):
        if _has_cuda(binary):
            file = wheel.files[path]
            unpacked = file.unpacked or file.extract(new_folder(scratch) / "library")
            try:
                yield CudaLibrary(wheel, path, unpacked, read_containers(unpacked))
            except DamagedBinaryError as error:
                yield CudaLibrary(wheel, path, unpacked, damage=str(error))


def _has_cuda(binary: Binary) -> bool:
    if binary.gpu_sections:
        return any(section.name != ROCM for section in binary.gpu_sections)
    # Without section headers we cannot find the code, and should say so.
    return binary.format == "elf" and binary.imports_any(_REGISTERS_KERNELS)


def require_cuda_on_linux(wheel: Wheel) -> None:
    """Raise InputError for a wheel whose GPU code we would not see, or not understand."""
    hint = "Only CUDA code in Linux (ELF) libraries is understood. Leave out --gpu-arch for this wheel."
    if wheel.platform and wheel.platform.system == "windows":
        raise InputError(f"--gpu-arch does not support Windows DLLs, and {wheel.label} is for Windows.", hint)
    for path, binary in wheel.binaries.items():
        if any(section.name == ROCM for section in binary.gpu_sections):
            raise InputError(f"--gpu-arch does not support ROCm, and {path} in {wheel.label} has ROCm code.", hint)


def requested_gpus(requests: Iterable[str], libraries: Iterable[CudaLibrary]) -> list[int]:
    """Read the values of `--gpu-arch`. Raise InputError for one that names no GPU."""
    words = list(requests)
    gpus = {parse_gpu(word) for word in words if word != EVERY_GPU}
    if EVERY_GPU in words:
        gpus |= architectures_in(libraries)
    return sorted(gpus)


def architectures_in(libraries: Iterable[CudaLibrary]) -> set[int]:
    return {gpu for library in libraries for gpu in library.architectures}


def served_gpus(libraries: Sequence[CudaLibrary]) -> list[int]:
    """Return the architectures in the libraries for which every container has something."""
    named = sorted(architectures_in(libraries))
    return [gpu for gpu in named if not any(library.lacking(gpu) for library in libraries)]


def check_gpu_code(
    wheels: Sequence[Wheel], requests: Sequence[str], accepted: Sequence[Accept], scratch: Path
) -> GpuReport:
    """List the wheels' CUDA code, and judge it for the requested GPUs, if there are any."""
    libraries: list[CudaLibrary] = []
    for wheel in wheels:
        if requests:
            require_cuda_on_linux(wheel)
        libraries += cuda_libraries(wheel, scratch)
    gpus = requested_gpus(requests, libraries)
    findings = [finding for library in libraries for finding in unreadable_code(library)]
    if requests and not libraries:
        message = "these wheels have no CUDA code to judge."
        findings.append(GPU_CODE_MISSING.finding(message, "Give the native wheel too.", severity="warning"))
    for gpu in gpus:
        offered = [library for library in libraries if is_offered(library.wheel, gpu, wheels)]
        findings += _missing_code(offered, gpu)
        findings += slow_code(offered, gpu)
    findings += _missing_variants(wheels)
    code = [summary(library, gpus) for library in libraries if library.containers]
    return GpuReport(code, in_order(judge(finding, accepted) for finding in findings))


def unreadable_code(library: CudaLibrary) -> Iterator[Finding]:
    label = library.wheel.label
    if library.damage:
        yield GPU_CODE_DAMAGED.finding(f"{library.path} is damaged: {library.damage}.", wheel=label, file=library.path)
    elif not library.containers:
        message = f"{library.path} has CUDA code in no section that split-build knows. It is left whole."
        yield GPU_CODE_UNKNOWN.finding(message, wheel=label, file=library.path)
    oddities = Counter(container.oddity for container in library.containers if container.oddity)
    for oddity, count in oddities.items():
        share = f"{count} of the {len(library.containers)} CUDA containers in {library.path}"
        message = f"{share} are not understood, and are left whole: {oddity}."
        yield GPU_CODE_UNKNOWN.finding(message, wheel=label, file=library.path)


def _missing_code(libraries: Sequence[CudaLibrary], gpu: int) -> Iterator[Finding]:
    for library in libraries:
        if library.lacking(gpu):
            hint = f"It serves: {gpu_names(served_gpus([library]))}."
            message = f"{library.shortfall(gpu)}."
            yield GPU_CODE_MISSING.finding(message, hint, wheel=library.wheel.label, file=library.path)


def _missing_variants(wheels: Sequence[Wheel]) -> Iterator[Finding]:
    for wheel in wheels:
        labels = [sibling.variant for sibling in siblings_of(wheel, wheels)]
        # Only with the unpruned wheel are they meant as one index.
        if "" in labels and (failed := gpus_failed_by(wheel, labels)):
            message = f"it would be offered to {gpu_name(failed[0])}, whose own variant is not among these wheels."
            yield GPU_CODE_MISSING.finding(message, "Give all that --gpu-variants wrote.", wheel=wheel.label)


def slow_code(libraries: Iterable[CudaLibrary], gpu: int) -> Iterator[Finding]:
    for library in libraries:
        count = library.needing_ptx(gpu)
        if count:
            share = f"{count} of the {library.choices.total()} CUDA containers in {library.path}"
            message = f"for {gpu_name(gpu)}, {share} have only PTX, which the driver compiles at first use."
            yield GPU_CODE_ONLY_PTX.finding(message, wheel=library.wheel.label, file=library.path)


def summary(library: CudaLibrary, gpus: Iterable[int]) -> GpuCode:
    sizes: Counter[GpuTarget] = Counter()
    kept = dict.fromkeys(gpus, 0)
    for container in library.containers:
        for image in container.images:
            sizes[image.target] += image.size
        for gpu in kept:
            kept[gpu] += container.size if container.oddity else sum(image.size for image in container.kept_for(gpu))
    return GpuCode(
        wheel=library.wheel.label,
        file=library.path,
        containers=len(library.containers),
        bytes_by_target={str(target): sizes[target] for target in sorted(sizes)},
        bytes_kept={gpu_name(gpu): size for gpu, size in kept.items()},
    )
