"""What the fuzzer and the tests both run: any input is read, or refused with our own error."""

from contextlib import suppress

from orchestrator.archive.directory import read_directory
from orchestrator.archive.reader import inflated_chunks
from orchestrator.binaries import read_binary, sniff
from orchestrator.binaries.model import DamagedBinaryError
from orchestrator.errors import BadWheelError


def read_anything(data, folder):
    """Whether the input was accepted."""
    path = folder / "input"
    path.write_bytes(data)
    with suppress(BadWheelError, DamagedBinaryError), path.open("rb") as file:
        if kind := sniff(data[:8]):
            binary = read_binary(path, kind)
            return bool(binary) and all(isinstance(part.exports, frozenset) for part in binary.slices)
        for entry in read_directory(path).entries:
            assert sum(map(len, inflated_chunks(file, entry))) == entry.size
        return True
    return False
