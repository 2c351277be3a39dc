import pytest
from kit import Build


@pytest.fixture
def plain(tmp_path):
    """Builds in a third of the time that `tiny` takes, because it has no setuptools and no probes."""
    return Build(tmp_path, "tests/projects/plain")
