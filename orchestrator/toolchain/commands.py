"""The commands of a phase, with their placeholders still in them."""

from orchestrator.recipe.model import Phase, Recipe, Words, text_of


def phase_commands(recipe: Recipe, phase: Phase) -> list[Words]:
    """Empty when the project's PEP 517 backend builds the phase."""
    cmake = recipe.native.cmake
    if phase == "native" and cmake:
        defines = {
            "CMAKE_BUILD_TYPE": "Release",
            "BUILD_SHARED_LIBS": "ON",
            "CMAKE_INSTALL_PREFIX": "{prefix}",
            "CMAKE_INSTALL_LIBDIR": "lib",
            **cmake.defines,
        }
        options = [f"-D{name}={text_of(value)}" for name, value in defines.items()]
        config = text_of(defines["CMAKE_BUILD_TYPE"])
        return [
            ("cmake", "-S", cmake.source, "-B", "{build}", *options, *cmake.args),
            ("cmake", "--build", "{build}", "--config", config, "--parallel", "{jobs}"),
            ("cmake", "--install", "{build}", "--config", config),
        ]
    if phase == "native" and recipe.native.install:
        return list(recipe.native.install)
    command = recipe.builder(phase).command
    return [command] if command else []


def configure_command(recipe: Recipe, phase: Phase) -> Words | None:
    if phase == "native" and recipe.native.cmake:
        return phase_commands(recipe, phase)[0]
    return recipe.build.configure
