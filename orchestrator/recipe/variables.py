"""Which of the shell's variables a build gets, and which of those can change its output."""

import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from functools import cache

from orchestrator.base.secrets import for_key
from orchestrator.recipe.model import Recipe
from orchestrator.recipe.variants import SHELL, Setting

KEYED = """
CC CXX FC CPP AR AS LD NM RANLIB STRIP LDSHARED LDCXXSHARED CUDACXX CUDAHOSTCXX CFLAGS CXXFLAGS CPPFLAGS
FFLAGS LDFLAGS CUDAFLAGS NVCC_* RUSTFLAGS ARCHFLAGS CL _CL_ LINK CPATH C_INCLUDE_PATH CPLUS_INCLUDE_PATH
LIBRARY_PATH LD_LIBRARY_PATH LD_RUN_PATH DYLD_LIBRARY_PATH PKG_CONFIG_* INCLUDE LIB LIBPATH CMAKE_* SKBUILD_*
CUDA_HOME CUDA_PATH ROCM_PATH SDKROOT DEVELOPER_DIR MACOSX_DEPLOYMENT_TARGET _PYTHON_HOST_PLATFORM
SOURCE_DATE_EPOCH SETUPTOOLS_SCM_* DISTUTILS_USE_SDK MAKEFLAGS RUSTUP_TOOLCHAIN VCTOOLSVERSION WINDOWSSDKVERSION
""".split()
_SPEED = """
MAX_JOBS CMAKE_BUILD_PARALLEL_LEVEL CMAKE_*_COMPILER_LAUNCHER CCACHE_* SCCACHE_* DISTCC_*
""".split()
_SESSION = "USER LOGNAME SHELL TERM TZ LANG LC_* XDG_* CI".split()
_PLACES = """
PATH HOME TMPDIR TEMP TMP CARGO_HOME RUSTUP_* PYENV_*
PIP_* UV_* *_PROXY SSL_CERT_* *_CA_BUNDLE SYSTEMROOT SYSTEMDRIVE WINDIR COMSPEC PATHEXT USERPROFILE APPDATA
LOCALAPPDATA PROGRAMDATA PROGRAMFILES* PROCESSOR_* NUMBER_OF_PROCESSORS VSCMD_* VSINSTALLDIR VCINSTALLDIR
VCTOOLS* WINDOWSSDK*
""".split()
# A terminal or a login sets these for itself.
_TERMINALS_OWN = """
_ PWD OLDPWD SHLVL PS? TERM* COLORTERM LS_COLORS COLUMNS LINES DISPLAY WAYLAND_DISPLAY WINDOWID GPG_TTY STY TMUX* SSH_*
DBUS_SESSION_* *_SESSION_ID XDG_SESSION_* VSCODE_* SPLIT_BUILD_*
""".split()

UNKEYED = [*_SPEED, *_SESSION, *_PLACES]

_MAKE_JOBS = re.compile(r"(?<!\S)(-[jl] ?[\d.]*|--(jobs|jobserver-\w+|load-average)(=\S+)?)(?!\S)")
# As in os.environ["CI"], $ENV{CI}, $(CI) and $CI.
_NAME_IN_SCRIPT = re.compile(r"""(?:["']|\$(?:ENV)?[{(]?)([A-Z][A-Z0-9_]+)\b""")


def option_names(recipe: Recipe) -> list[str]:
    names = []
    for name, option in recipe.options.items():
        names += [name, *option.requires, *option.conflicts]
    return names


def inherited(recipe: Recipe, shell: Mapping[str, str]) -> dict[str, str]:
    """Return the variables of the shell that builds get. A whole build gets all, as a plain build does."""
    is_whole = recipe.build.mode == "whole"
    return {name: value for name, value in sorted(shell.items()) if is_whole or is_declared(recipe, name)}


def is_declared(recipe: Recipe, name: str) -> bool:
    """Whether the recipe asks for a variable, or build tools are known to read it."""
    # sccache may keep its cache in S3.
    credentials = ["AWS_*"] if recipe.build.launcher == "sccache" else []
    return _is_among(name, (*KEYED, *UNKEYED, *_asked_for(recipe), *credentials))


def changes_output(recipe: Recipe, name: str, setting: Setting) -> bool:
    """Whatever the recipe sets or asks for counts, however harmless or secret its name looks."""
    if _is_among(name, _SPEED):
        return False
    if setting.origin != SHELL or _is_among(name, (*KEYED, *_asked_for(recipe))):
        return True
    return recipe.build.mode == "whole" and not _is_among(name, _TERMINALS_OWN)


def keyed_value(recipe: Recipe, name: str, setting: Setting) -> str | None:
    """Return what a key holds for a variable, or None if it cannot change the output."""
    if not changes_output(recipe, name, setting):
        return None
    if name == "MAKEFLAGS":
        return " ".join(_MAKE_JOBS.sub("", setting.value).split()) or None
    return for_key(name, setting.value)


def unkeyed_variables_in(scripts: str) -> set[str]:
    """Return the variables that are in no key, and that these build scripts may read all the same."""
    return {name for name in set(_NAME_IN_SCRIPT.findall(scripts)) if _is_among(name, _SESSION)}


def _is_among(name: str, globs: Iterable[str]) -> bool:
    """Letter case does not count, as on Windows."""
    return _matches(name.upper(), tuple(globs))


@cache
def _matches(name: str, globs: tuple[str, ...]) -> bool:
    # Compiling every glob would take a tenth of a run that builds nothing. Its plain start rules out most.
    return any(name.startswith(_plain_start(glob)) and fnmatchcase(name, glob.upper()) for glob in globs)


@cache
def _plain_start(glob: str) -> str:
    return re.split(r"[*?[]", glob.upper())[0]


def _asked_for(recipe: Recipe) -> tuple[str, ...]:
    return *recipe.build.pass_env, *option_names(recipe), *recipe.project.version_env
