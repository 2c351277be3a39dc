"""Running uv, which makes environments and fills them, with the user's own settings for uv and pip."""

import configparser
import os
import sys
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from glob import glob
from pathlib import Path
from typing import Any

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from uv import find_uv_bin

from orchestrator.base.errors import BuildError, InputError
from orchestrator.base.files import is_url, is_writable, private_temporary_folder
from orchestrator.base.process import CommandError, Log

# Where the user wants packages to come from. uv reads its own settings, and knows nothing of pip's.

_UV_INDEX_VARIABLES = ("UV_INDEX", "UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL")
_UV_INDEX_KEYS = {"index-url", "extra-index-url", "no-index"}
_PIP_KEYS = ("index-url", "extra-index-url", "find-links", "no-index", "trusted-host", "cert", "proxy")
_PIP_CONSTRAINTS = ("constraint", "build-constraint")
_TRUE = ("1", "true", "yes", "on", "y", "t")


@dataclass(frozen=True)
class IndexSettings:
    variables: dict[str, str]
    """Not arguments, which any user of the machine can read: a URL may hold a password."""
    arguments: list[str]
    """For `uv pip install`."""


def index_settings(source: Path | None, env: Mapping[str, str]) -> IndexSettings:
    """Return what makes uv, run in the user's folder, honour the settings of `source` and those of pip."""
    project = _project_for(source, env)
    arguments = [f"--project={project}"]
    uv = uv_settings(project, env)
    pip = pip_settings(env)
    variables = {}

    # Where the user has told uv of an index, pip's must not override it.
    if not _names_an_index(uv, env):
        if pip.get("no-index", "").lower() in _TRUE:
            arguments.append("--no-index")
        if url := pip.get("index-url"):
            variables["UV_DEFAULT_INDEX"] = url
        if extras := pip.get("extra-index-url", "").split():
            variables["UV_EXTRA_INDEX_URL"] = " ".join(extras)
            # pip takes the best version from all indexes; uv stops at the first that has the name.
            variables["UV_INDEX_STRATEGY"] = uv.get("index-strategy", "unsafe-best-match")
    # uv's own constraints hold as well, and a flag would take the place of its variable.
    if constraints := pip.get("constraint", "").split():
        files = [*map(os.path.expanduser, constraints), *env.get("UV_CONSTRAINT", "").split()]
        arguments += [f"--constraints={file}" for file in files if file != os.devnull]
    # pip passes over a folder that is missing, where uv stops.
    links = [os.path.expanduser(link) for link in pip.get("find-links", "").split()]
    links = [_as_url(link) for link in links if is_url(link) or os.path.exists(link)]
    for key, name in (("trusted-host", "UV_INSECURE_HOST"), ("cert", "SSL_CERT_FILE"), ("proxy", "ALL_PROXY")):
        if key in pip:
            variables[name] = " ".join(pip[key].split())

    variables = {name: value for name, value in variables.items() if not env.get(name)}
    if links:
        variables["UV_FIND_LINKS"] = ",".join(filter(None, [env.get("UV_FIND_LINKS"), *links]))
    return IndexSettings(variables, arguments)


def _project_for(source: Path | None, env: Mapping[str, str]) -> Path:
    """Return the folder from which uv is to look for its settings."""
    project = source if source and any(map(uv_settings_in, (source, *source.parents))) else Path.cwd()
    return project if _allows_our_uv(uv_settings(project, env)) else Path(project.anchor)


def _names_an_index(uv: Mapping[str, Any], env: Mapping[str, str]) -> bool:
    """An explicit index serves only the packages that name it, so it does not count."""
    has_general_index = any(isinstance(index, dict) and not index.get("explicit") for index in uv.get("index", ()))
    return has_general_index or not _UV_INDEX_KEYS.isdisjoint(uv) or any(map(env.get, _UV_INDEX_VARIABLES))


def with_absolute_links(env: Mapping[str, str]) -> dict[str, str]:
    """A build runs in another folder than the user's, and may run pip or uv itself."""
    result = dict(env)
    for name, separator in (("UV_FIND_LINKS", ","), ("PIP_FIND_LINKS", " ")):
        if env.get(name):
            links = env[name].split(separator)
            result[name] = separator.join(link if os.path.isabs(link) else _as_url(link) for link in links if link)
    return result


def _allows_our_uv(settings: Mapping[str, Any]) -> bool:
    """A project may pin the uv that its developers run. Ours would then refuse to work with its settings."""
    if "required-version" not in settings:
        return True
    from importlib.metadata import version

    required = str(settings["required-version"])
    with suppress(InvalidSpecifier):
        return version("uv") in SpecifierSet(f"=={required}" if required[:1].isdigit() else required)
    return True


def _as_url(link: str) -> str:
    return link if is_url(link) else Path(link).expanduser().absolute().as_uri()


def pip_settings(env: Mapping[str, str]) -> dict[str, str]:
    """As `pip install` reads them: [install] wins over [global], and variables win over both."""
    configured = _pip_config(env)
    settings = {}
    for key in (*_PIP_KEYS, *_PIP_CONSTRAINTS):
        variable = env.get(f"PIP_{key.upper().replace('-', '_')}")
        if value := variable or configured.get(f"install.{key}") or configured.get(f"global.{key}"):
            settings[key] = value
    return settings


def _pip_config(env: Mapping[str, str]) -> dict[str, str]:
    """Read pip's files, which is a hundred times as fast as asking pip. Raise InputError if one is damaged."""
    settings = {}
    for path in _pip_config_files(env):
        parser = configparser.RawConfigParser()
        try:
            parser.read(path, encoding="utf-8-sig")
        except (configparser.Error, UnicodeDecodeError) as error:
            raise InputError(f"pip's configuration cannot be read: {path}: {error}", "Correct that file.") from error
        for section in parser.sections():
            for name, value in parser.items(section):
                settings[f"{section}.{name.replace('_', '-').removeprefix('--')}"] = value.strip()
    return settings


def _pip_config_files(env: Mapping[str, str]) -> list[Path]:
    """Return the files that pip's manual lists. Later ones win."""
    named = env.get("PIP_CONFIG_FILE")
    if named == os.devnull:
        return []
    name = "pip.ini" if sys.platform == "win32" else "pip.conf"
    home, macos = Path(env.get("HOME") or os.path.expanduser("~")), "Library/Application Support/pip"
    system = [*(folder / "pip" for folder in _system_config_folders(env)), Path("/etc"), Path("/", macos)]
    users = [home / ("pip" if sys.platform == "win32" else ".pip"), _user_config_folder(env) / "pip", home / macos]
    # The user's active environment is the one whose pip they would run.
    active = Path(env.get("VIRTUAL_ENV") or sys.prefix)
    if named and os.path.exists(named):
        return [*(folder / name for folder in (*system, active)), Path(named)]
    return [folder / name for folder in (*system, *users, active)]


def uv_settings(start: Path, env: Mapping[str, str]) -> dict[str, Any]:
    """Return the settings that uv finds from `start`, with those of its [pip] table among them."""
    if env.get("UV_CONFIG_FILE"):
        tables = [_toml(Path(env["UV_CONFIG_FILE"]))]
    elif env.get("UV_NO_CONFIG", "").lower() in _TRUE:
        tables = []
    else:
        folders = [Path("/etc"), *_system_config_folders(env), _user_config_folder(env)]
        # In a workspace, uv reads only the settings of its root.
        nearest = next(filter(None, map(uv_settings_in, (workspace_root(start), *start.parents))), {})
        tables = [*(_toml(folder / "uv/uv.toml") for folder in folders), nearest]
    settings: dict[str, Any] = {}
    for table in tables:
        # uv joins the lists of its files.
        settings |= table | table.get("pip", {}) | {"index": [*table.get("index", ()), *settings.get("index", ())]}
    return settings


def workspace_root(project: Path) -> Path:
    """Return the root of the workspace that has `project` as a member, or else `project`."""
    return next((root for root in project.parents if project in workspace_members(root)), project)


def workspace_members(root: Path) -> list[Path]:
    workspace = _toml(root / "pyproject.toml").get("tool", {}).get("uv", {}).get("workspace", {})
    members, excluded = (
        {path.resolve() for pattern in workspace.get(key, ()) for path in map(Path, glob(str(root / pattern)))}
        for key in ("members", "exclude")
    )
    return sorted(members - excluded)


def uv_settings_in(folder: Path) -> dict[str, Any]:
    return _toml(folder / "uv.toml") or _toml(folder / "pyproject.toml").get("tool", {}).get("uv", {})


def _toml(path: Path) -> dict[str, Any]:
    """uv itself says what is wrong with a file that cannot be read."""
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError):
        return {}


def _user_config_folder(env: Mapping[str, str]) -> Path:
    return Path(env.get("APPDATA") or env.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"))


def _system_config_folders(env: Mapping[str, str]) -> list[Path]:
    folders = env.get("PROGRAMDATA") or env.get("XDG_CONFIG_DIRS") or "/etc/xdg"
    return [Path(folder) for folder in folders.split(os.pathsep)]


# Running uv, which makes environments and fills them.

# These say where and how strictly to install a project's requirements, and would misdirect our own environments.
_FOR_THE_USERS_OWN_INSTALLS = ("UV_PYTHON", "UV_SYSTEM_PYTHON", "UV_VENV_SEED", "UV_VENV_RELOCATABLE", "UV_VENV_CLEAR")
_ABOUT_RESOLVING = ("UV_CONSTRAINT", "UV_OVERRIDE", "UV_EXCLUDE", "UV_NO_BINARY", "UV_CONFIG_FILE")
_USUAL_LINK_MODE = "clone" if sys.platform == "darwin" else "hardlink"
_HINT = "uv installs requirements. It goes by uv.toml and UV_*, or else by pip's configuration and PIP_*."


def uv_variables() -> dict[str, str]:
    """Return our own variables, with a cache that uv can write to even if the home folder is read-only."""
    env = {name: value for name, value in os.environ.items() if name not in _FOR_THE_USERS_OWN_INSTALLS}
    # As variables, these win over uv.toml too. With links, a library would look for its neighbours in uv's cache.
    env |= {"UV_REQUIRE_HASHES": "0", "UV_LINK_MODE": "copy" if env.get("UV_LINK_MODE") == "copy" else _USUAL_LINK_MODE}
    caches = env.get("LOCALAPPDATA") or env.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    if not env.get("UV_CACHE_DIR") and not is_writable(Path(caches, "uv")):
        env["UV_CACHE_DIR"] = str(private_temporary_folder() / "uv")
    return env


def run_uv(log: Log, *arguments: str | Path, source: Path | None = None) -> None:
    """Run uv with the index settings of the user, and of the project in `source`. Raise BuildError if it fails."""
    env = uv_variables()
    words = list(arguments)
    if words[:2] == ["pip", "install"] and "--no-deps" not in words:
        settings = index_settings(source, env)
        words[2:2] = settings.arguments
        env |= settings.variables
    else:
        # Nothing comes from an index, so the user's settings could only get in the way.
        words.insert(0, "--no-config")
        env = {name: value for name, value in env.items() if name not in _ABOUT_RESOLVING}
    try:
        # In the user's folder, where their uv.toml is and where their relative paths start.
        log.run([find_uv_bin(), "--no-progress", *words], Path.cwd(), env)
    except CommandError as error:
        raise BuildError(f"Installing failed:\n{error.output.strip()}", _HINT, log.path) from error
