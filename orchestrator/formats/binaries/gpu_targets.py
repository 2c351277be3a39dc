"""NVIDIA's GPU architectures, and which compiled code the driver runs on which.

A GPU is named by its compute capability: 8.9 is sm_89, which is the number 89 here.
"""

import re
from collections.abc import Collection, Iterable
from typing import Literal, NamedTuple

from orchestrator.base.errors import InputError

Suffix = Literal["", "a", "f"]

EVERY_GPU = "all"
"""Stands for each architecture that a wheel has code for."""

_SPELLING = re.compile(r"(?:sm_?)?(?P<major>[1-9]\d?)\.?(?P<minor>\d)(?P<suffix>[af]?)")
_TEGRA = frozenset({32, 53, 62, 72, 87, 101})
"""Embedded GPUs, such as Jetson's. They are numbered among the desktop ones, and share no machine code with them."""


class GpuTarget(NamedTuple):
    """What one image was compiled for."""

    number: int
    suffix: Suffix = ""
    """`a` code uses features of one architecture alone, and `f` code those of its family."""
    is_ptx: bool = False
    """PTX is an assembly language that the driver compiles at first use. The rest is machine code."""

    def __str__(self) -> str:
        kind = "compute" if self.is_ptx else "sm"
        return f"{kind}_{self.number}{self.suffix}"

    def runs_on(self, gpu: int) -> bool:
        if gpu == self.number:
            return True
        if gpu < self.number or self.suffix == "a":
            return False
        if self.is_ptx and not self.suffix:
            return True
        same_generation = gpu // 10 == self.number // 10
        return same_generation and _TEGRA.isdisjoint({self.number, gpu})


def chosen_for(gpu: int, targets: Iterable[GpuTarget]) -> frozenset[GpuTarget]:
    """Return the targets of one container among which the driver chooses. There are none if nothing runs on `gpu`.

    It takes machine code before PTX, and the nearest architecture before older ones.
    """
    usable = [target for target in targets if target.runs_on(gpu)]
    machine_code = [target for target in usable if not target.is_ptx]
    preferred = machine_code or usable
    nearest = max((target.number for target in preferred), default=None)
    return frozenset(target for target in preferred if target.number == nearest)


def chosen_for_any(gpus: Iterable[int], targets: Collection[GpuTarget]) -> frozenset[GpuTarget]:
    return frozenset(target for gpu in gpus for target in chosen_for(gpu, targets))


def gpu_name(gpu: int) -> str:
    return f"sm_{gpu}"


def gpu_names(gpus: Iterable[int]) -> str:
    return ", ".join(map(gpu_name, sorted(gpus))) or "none"


def parse_gpu(text: str) -> int:
    """Read `sm_89`, or `8.9` as nvidia-smi prints it. Raise InputError for anything else."""
    if text.lower().startswith("gfx"):
        raise InputError(f"--gpu-arch {text}: ROCm is not supported.", "Only CUDA code can be pruned and checked.")
    found = _SPELLING.fullmatch(text.strip().lower())
    if not found:
        hint = "Give one such as sm_90. `nvidia-smi --query-gpu=compute_cap --format=csv` prints a GPU's as 9.0."
        raise InputError(f"--gpu-arch {text}: this is no GPU architecture.", hint)
    gpu = int(found["major"] + found["minor"])
    if found["suffix"]:
        hint = f"Give {gpu_name(gpu)}, which includes the {gpu_name(gpu)}{found['suffix']} code."
        raise InputError(f"--gpu-arch {text}: this names a kind of code, not a GPU.", hint)
    return gpu
