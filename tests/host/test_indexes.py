"""pip's settings, as pip itself reports them."""

import os

import pytest
from kit import Venv, cli, make_wheel, write

from orchestrator.base.errors import InputError
from orchestrator.host.uv import index_settings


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


@pytest.mark.parametrize(("explicit", "pips_holds"), [("true", True), ("false", False)])
def test_only_a_general_uv_index_takes_the_place_of_pips(tmp_path, env, explicit, pips_holds):
    write(tmp_path, {"uv.toml": f'[[index]]\nname = "gpu"\nurl = "file:///gpu"\nexplicit = {explicit}\n'})
    variables = index_settings(None, {**env, "PIP_INDEX_URL": "file:///pips"}).variables
    assert ("UV_DEFAULT_INDEX" in variables) == pips_holds


def test_verifying_keeps_pips_constraints_and_not_uvs_link_mode_or_hashes(tmp_path, demo_files):
    for version in ("1.0", "2.0"):
        make_wheel(tmp_path / "links", {"helper.py": f"VERSION = {version}"}, "helper", version, "py3-none-any")
    init = "import helper, os; assert helper.VERSION == 1 and not os.path.islink(helper.__file__)\nfrom . import _C"
    wheel = make_wheel(tmp_path, {**demo_files, "demo/__init__.py": init}, requires=["helper"])
    write(tmp_path, {"caps.txt": "helper<2"})
    pip = {"PIP_CONSTRAINT": str(tmp_path / "caps.txt"), "PIP_FIND_LINKS": str(tmp_path / "links"), "PIP_NO_INDEX": "1"}
    cli("verify", wheel, env={**pip, "UV_LINK_MODE": "symlink", "UV_REQUIRE_HASHES": "1"})
