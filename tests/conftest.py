import os
import sys

import pytest
from kit import Build, make_wheel, simple_files
from platformdirs import user_cache_path


@pytest.fixture(autouse=True, scope="session")
def _own_environment(tmp_path_factory):
    os.environ["SPLIT_BUILD_CACHE_DIR"] = str(tmp_path_factory.mktemp("default-cache"))
    # A pair in two prefixes keeps its folder of links there. uv and pip keep the caches that they have.
    for tool in ("uv", "pip"):
        os.environ.setdefault(f"{tool.upper()}_CACHE_DIR", str(user_cache_path(tool)))
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("user-cache"))
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX", "SPLIT_BUILD_CACHE_URL", "GITHUB_STEP_SUMMARY"):
        os.environ.pop(name, None)
    # Otherwise each of a thousand commands would compile split-build and setuptools again.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    # The tiny project builds with the packages of the first Python on PATH.
    os.environ["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])


@pytest.fixture
def tiny(tmp_path):
    return Build(tmp_path)


@pytest.fixture(scope="session")
def demo_files(tmp_path_factory):
    return simple_files(tmp_path_factory.mktemp("demo"))


@pytest.fixture
def demo(tmp_path, demo_files):
    return make_wheel(tmp_path / "in", demo_files)


@pytest.fixture
def plain(tmp_path):
    """Builds in a third of the time that `tiny` takes, because it has no setuptools and no probes."""
    return Build(tmp_path, "tests/projects/plain")
