"""Which of the shell's variables a build gets, and which of those can change its output."""

from collections.abc import Iterable, Mapping

from orchestrator.recipe.globs import any_of
from orchestrator.recipe.model import Recipe
from orchestrator.recipe.variants import SHELL, Setting
from orchestrator.system.secrets import is_secret

KEYED = """
CC CXX FC CPP AR AS LD NM RANLIB STRIP LDSHARED LDCXXSHARED CUDACXX CUDAHOSTCXX CFLAGS CXXFLAGS CPPFLAGS
FFLAGS LDFLAGS CUDAFLAGS NVCC_* RUSTFLAGS ARCHFLAGS CL _CL_ LINK CPATH C_INCLUDE_PATH CPLUS_INCLUDE_PATH
LIBRARY_PATH LD_LIBRARY_PATH LD_RUN_PATH DYLD_LIBRARY_PATH PKG_CONFIG_* INCLUDE LIB LIBPATH CMAKE_* SKBUILD_*
CUDA_HOME CUDA_PATH ROCM_PATH SDKROOT DEVELOPER_DIR MACOSX_DEPLOYMENT_TARGET _PYTHON_HOST_PLATFORM
SOURCE_DATE_EPOCH SETUPTOOLS_SCM_* DISTUTILS_USE_SDK
""".split()
UNKEYED = """
PATH HOME USER LOGNAME SHELL TERM TZ LANG LC_* TMPDIR TEMP TMP XDG_* CI MAX_JOBS MAKEFLAGS
CMAKE_BUILD_PARALLEL_LEVEL CMAKE_*_COMPILER_LAUNCHER CCACHE_* SCCACHE_* DISTCC_* CARGO_HOME RUSTUP_* PYENV_*
PIP_* UV_* *_PROXY SSL_CERT_* *_CA_BUNDLE SYSTEMROOT SYSTEMDRIVE WINDIR COMSPEC PATHEXT USERPROFILE APPDATA
LOCALAPPDATA PROGRAMDATA PROGRAMFILES* PROCESSOR_* NUMBER_OF_PROCESSORS VSCMD_* VSINSTALLDIR VCINSTALLDIR
VCTOOLS* WINDOWSSDK*
""".split()


def option_names(recipe: Recipe) -> list[str]:
    rules = recipe.options.items()
    return [name for own, option in rules for name in (own, *option.requires, *option.conflicts)]


def inherited(recipe: Recipe, shell: Mapping[str, str]) -> dict[str, str]:
    credentials = ["AWS_*"] if recipe.build.launcher == "sccache" else []
    own: Iterable[str] = (*recipe.build.pass_env, *option_names(recipe), *recipe.project.version_env)
    passes = any_of((*KEYED, *UNKEYED, *own, *credentials))
    return {name: value for name, value in sorted(shell.items()) if passes(name)}


def changes_output(name: str, setting: Setting) -> bool:
    """What the recipe spells out is no secret, whatever its name."""
    return not any_of((*UNKEYED, "AWS_*"))(name) and not (setting.origin == SHELL and is_secret(name, setting.value))
