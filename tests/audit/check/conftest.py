import pytest
from check_kit import MANYLINUX, MUSLLINUX, RealLoader


@pytest.fixture(scope="session")
def glibc(tmp_path_factory):
    return RealLoader(tmp_path_factory.mktemp("glibc"), "cc", MANYLINUX)


@pytest.fixture(scope="session")
def musl(tmp_path_factory):
    return RealLoader(tmp_path_factory.mktemp("musl"), "musl-gcc", MUSLLINUX)
