"""pip's settings, as pip itself reports them."""

import os

import pytest
from kit import Venv, write

from orchestrator.errors import InputError
from orchestrator.toolchain.indexes import index_settings


@pytest.fixture
def env(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    places = {"HOME": "home", "XDG_CONFIG_HOME": "a-user", "XDG_CONFIG_DIRS": "z-system"}
    return {"PATH": os.environ["PATH"], **{name: str(tmp_path / folder) for name, folder in places.items()}}


def test_the_users_file_wins_over_the_systems_and_the_environments_over_both(tmp_path, env):
    system = "[global]\nindex-url = file:///system\nquiet = 1\nextra-index-url =\n  file:///a\n  file:///b\n"
    write(tmp_path, {"z-system/pip/pip.conf": system, "a-user/pip/pip.conf": "[global]\nindex_url = file:///user\n"})
    variables = index_settings(None, env).variables
    assert (variables["UV_DEFAULT_INDEX"], variables["UV_EXTRA_INDEX_URL"]) == ("file:///user", "file:///a file:///b")
    active = write(Venv(tmp_path / "venv").path, {"pip.conf": "[global]\nindex-url = file:///active\n"})
    assert index_settings(None, {**env, "VIRTUAL_ENV": str(active)}).variables["UV_DEFAULT_INDEX"] == "file:///active"


def test_a_damaged_file_is_named(tmp_path, env):
    write(tmp_path, {"a-user/pip/pip.conf": "no section\n"})
    with pytest.raises(InputError, match=r"(?s)cannot be read.*pip\.conf"):
        index_settings(None, env)
