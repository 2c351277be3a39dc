import pytest
from packaging.tags import parse_tag

from orchestrator.host.interpreters import Interpreter


@pytest.mark.quick
@pytest.mark.parametrize(
    ("implementation", "abiflags", "installs"),
    [
        ("cpython", "", {"cp313-cp313", "cp311-abi3", "py3-none"}),
        ("cpython", "t", {"cp313-cp313t", "py3-none"}),
        ("pypy", "", {"pp313-pypy313_pp73", "py3-none"}),
    ],
)
def test_which_wheels_an_interpreter_can_install(implementation, abiflags, installs):
    interpreter = Interpreter("python", implementation, (3, 13, 0), abiflags, "linux-x86_64", (), ())
    tags = "cp313-cp313 cp313-cp313t cp312-cp312 cp311-abi3 cp314-abi3 pp313-pypy313_pp73 py3-none py314-none".split()
    assert {tag for tag in tags if interpreter.can_install(parse_tag(f"{tag}-linux_x86_64"))} == installs
