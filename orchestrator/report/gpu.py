"""CUDA code, by library and architecture."""

from collections import Counter
from collections.abc import Sequence

from orchestrator.gpu.code import GpuCode
from orchestrator.report.output import size_text, table


def gpu_targets_text(code: Sequence[GpuCode]) -> str:
    """One line for each library, with the targets that it holds."""
    rows = [[library.file, " ".join(library.bytes_by_target)] for library in code]
    return f"CUDA code:\n{table(rows, '  ')}" if rows else ""


def gpu_sizes_text(code: Sequence[GpuCode]) -> str:
    """The bytes of each target in each library, and what pruning would leave."""
    blocks = []
    for wheel in dict.fromkeys(library.wheel for library in code):
        libraries = [library for library in code if library.wheel == wheel]
        blocks.append(f"CUDA code in {wheel}:\n{table(_size_rows(libraries), '  ')}")
    return "\n".join(blocks)


def _size_rows(libraries: Sequence[GpuCode]) -> list[list[str]]:
    rows = []
    by_target: Counter[str] = Counter()
    kept: Counter[str] = Counter()
    for library in libraries:
        rows += _rows_of(library.file, library.bytes_by_target, library.bytes_kept)
        by_target.update(library.bytes_by_target)
        kept.update(library.bytes_kept)
    if len(libraries) > 1:
        rows += _rows_of("all libraries", by_target, kept)
    return rows


def _rows_of(title: str, by_target: dict[str, int], kept: dict[str, int]) -> list[list[str]]:
    total = sum(by_target.values())
    rows = [[size_text(total).rjust(9), title]]
    rows += [[size_text(size).rjust(9), f"  {target}"] for target, size in by_target.items()]
    rows += [[size_text(size).rjust(9), f"  left when pruned for {gpu}"] for gpu, size in kept.items()]
    return rows
