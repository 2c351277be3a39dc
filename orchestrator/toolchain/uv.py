"""Running uv, which makes environments and fills them."""

import os
import sys
from pathlib import Path

from uv import find_uv_bin

from orchestrator.errors import BuildError
from orchestrator.system.files import is_writable, private_temporary_folder
from orchestrator.system.process import CommandError, Log
from orchestrator.toolchain.indexes import index_settings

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
