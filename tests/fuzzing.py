"""What the fuzzer and the tests both run: any input is read, or refused with our own error."""

from contextlib import suppress

from orchestrator.base.errors import BadWheelError
from orchestrator.formats.archive.reader import inflated_chunks, read_directory
from orchestrator.formats.binaries import read_binary, sniff
from orchestrator.formats.binaries.model import DamagedBinaryError
from orchestrator.split.gpu.fatbin import read_containers, write_pruned


def read_anything(data, folder):
    """Whether the input was accepted."""
    path = folder / "input"
    path.write_bytes(data)
    kind = sniff(data[:8])
    with suppress(BadWheelError, DamagedBinaryError):
        return read_as_binary(path, kind) if kind else read_as_archive(path)
    return False


def read_as_binary(path, kind):
    binary = read_binary(path, kind)
    if binary is None:
        return False
    assert all(isinstance(part.exports, frozenset) for part in binary.slices)
    if binary.gpu_sections:
        prune(path)
    return True


def prune(path):
    """Whatever can be read can be pruned, and the result can be read again."""
    before = read_containers(path)
    pruned = path.with_name("pruned")
    write_pruned(path, before, [90], pruned)
    assert pruned.stat().st_size == path.stat().st_size
    kept = [[image.target for image in container.kept_for(90)] for container in before]
    assert [[image.target for image in container.images] for container in read_containers(pruned)] == kept


def read_as_archive(path):
    with path.open("rb") as file:
        for entry in read_directory(path).entries:
            assert sum(map(len, inflated_chunks(file, entry))) == entry.size
    return True
