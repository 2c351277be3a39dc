"""The commands of a phase, with their placeholders still in them."""

import os
import shutil
import sys
from collections.abc import Mapping

from orchestrator.recipe.model import CMake, Meson, Phase, Recipe, Value, Words, text_of


def phase_commands(recipe: Recipe, phase: Phase) -> list[Words]:
    """Return the commands that build a phase. There are none when the project's PEP 517 backend builds it."""
    native = recipe.native
    if phase == "native":
        if native.cmake:
            return _cmake_commands(native.cmake, _may_choose_ninja(recipe, native.cmake))
        if native.meson:
            return _meson_commands(native.meson)
        if native.install:
            return list(native.install)
    command = recipe.builder(phase).command
    return [command] if command else []


def configure_command(recipe: Recipe, phase: Phase) -> Words | None:
    """Return the command that configures a phase and compiles nothing, if the recipe has one."""
    if phase == "native" and (recipe.native.cmake or recipe.native.meson):
        return phase_commands(recipe, phase)[0]
    return recipe.build.configure


def tool_requirements(recipe: Recipe, phase: Phase) -> list[str]:
    """Return the build tools that we install for a phase's commands, as requirements."""
    if phase != "native":
        return []
    if recipe.native.cmake:
        return _not_on_path("cmake")
    if recipe.native.meson:
        # Older ones, which many systems have, refuse `--reconfigure` for a folder that is not yet configured.
        return ["meson>=1.3", *_not_on_path("ninja")]
    return []


def _not_on_path(program: str) -> list[str]:
    return [] if shutil.which(program) else [program]


def _cmake_commands(cmake: CMake, with_ninja: bool) -> list[Words]:
    defines = {
        "CMAKE_BUILD_TYPE": "Release",
        "BUILD_SHARED_LIBS": "ON",
        "CMAKE_INSTALL_PREFIX": "{prefix}",
        "CMAKE_INSTALL_LIBDIR": "lib",
        **cmake.defines,
    }
    arguments = [f"-D{name}={text_of(value)}" for name, value in defines.items()]
    if with_ninja:
        arguments.append("-GNinja")
    # Visual Studio and Xcode choose the build type when they build, not when they configure.
    config = text_of(defines["CMAKE_BUILD_TYPE"])
    return [
        ("cmake", "-S", cmake.source, "-B", "{build}", *arguments, *cmake.args),
        ("cmake", "--build", "{build}", "--config", config, "--parallel", "{jobs}"),
        ("cmake", "--install", "{build}", "--config", config),
    ]


def _may_choose_ninja(recipe: Recipe, cmake: CMake) -> bool:
    """Only Ninja records all that a build read, which lets its tree keep the most between builds."""
    envs: list[Mapping[str, Value]] = [os.environ, recipe.build.env, recipe.native.env]
    envs += [variant.env for variant in recipe.variants.values()]
    envs += [override.env for override in recipe.overrides]
    is_chosen = any("CMAKE_GENERATOR" in env for env in envs)
    is_chosen = is_chosen or any(word.startswith(("-G", "--preset")) for word in cmake.args)
    # On Windows, Ninja finds MSVC only in a developer prompt.
    return not is_chosen and sys.platform != "win32" and shutil.which("ninja") is not None


def _meson_commands(meson: Meson) -> list[Words]:
    options = {
        "buildtype": "release",
        "default_library": "shared",
        "prefix": "{prefix}",
        "libdir": "lib",
        **meson.options,
    }
    arguments = [f"-D{name}={_meson_value(value)}" for name, value in options.items()]
    return [
        ("meson", "setup", "--reconfigure", *arguments, *meson.args, "{build}", meson.source),
        ("meson", "compile", "-C", "{build}", "--jobs", "{jobs}"),
        ("meson", "install", "-C", "{build}", "--no-rebuild"),
    ]


def _meson_value(value: Value) -> str:
    """Meson takes `true` and `false`, and refuses 1 and 0."""
    return str(value).lower() if isinstance(value, bool) else str(value)
