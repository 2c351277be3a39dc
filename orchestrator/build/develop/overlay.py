"""The private folder of an editable, and the generated modules through which Python and other tools see the checkout.

NAME.editable/          beside site-packages. RECORD lists it whole, so an uninstall removes it,
                        until the package has written a file of its own there
  overlay/              the checkout's files and the built ones, joined by links. Imports keep it up to date
  static/               a link to each package of the checkout, on sys.path for type checkers
"""

import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from types import ModuleType

from orchestrator.base.files import empty_folder, remove
from orchestrator.build.develop.installed import Installed, private_folder_of
from orchestrator.build.develop.modules import Modules
from orchestrator.formats.wheels.file import WheelFile
from orchestrator.formats.wheels.model import Wheel
from orchestrator.formats.wheels.packages import identifier, start_files, top_of
from orchestrator.recipe.globs import matcher
from orchestrator.recipe.model import Recipe
from orchestrator.split.repair.generated.loader import loader_name
from orchestrator.split.repair.generated.template import generate


def finder_files(wheel: Wheel, modules: Modules, checkout: Path, recipe: Recipe) -> list[WheelFile]:
    """Return the finder, and the files through which Python installs it when it starts."""
    name = _finder_name(wheel)
    tops = set(map(top_of, modules.sources))
    finder = generate(
        f"{name}.py",
        "editable",
        CHECKOUT=str(checkout),
        PRIVATE_FOLDER=private_folder_of(wheel),
        HELPERS=f"{name}_overlay",
        SOURCES=dict(sorted(modules.sources.items())),
        FOLDERS=dict(sorted(modules.folders.items())),
        PATCHED=dict(sorted(modules.patched.items())),
        SHIFTED=sorted(modules.shifted),
        HOOKED=sorted(modules.hooked),
        PAIR_LOADER=loader_name(wheel),
        TOP_NAMES=sorted(top.removesuffix(".py") for top in tops),
    )
    is_copied = matcher(recipe.develop.copy)
    overlay = generate(
        f"{name}_overlay.py",
        "editable_overlay",
        FINDER=name,
        RECORD=f"{wheel.stem}.dist-info/RECORD",
        TOPS=sorted(tops | modules.neighbours),
        DATA=sorted(modules.data),
        RESOLVING=sorted(modules.resolving),
        COPIED=sorted(place for place, source in modules.sources.items() if is_copied(source)),
    )
    hook, start = start_files(name)
    folders = "".join(f"{folder}\n" for folder in _static_folders(wheel, modules, checkout))
    return [finder, overlay, hook.rewritten(folders.encode() + hook.read()), start]


def _finder_name(wheel: Wheel) -> str:
    return f"_{identifier(wheel.key)}_editable"


def _static_folders(wheel: Wheel, modules: Modules, checkout: Path) -> list[str]:
    # Links need a privilege there. The price is that all else in those folders can be imported too.
    if sys.platform == "win32":
        return sorted({str((checkout / source).parent) for source in _outermost(modules).values()})
    return [f"{private_folder_of(wheel)}/static"]


def _outermost(modules: Modules) -> dict[str, str]:
    """Return the checkout's path for each package or module that no other one holds."""
    sources = modules.folders | modules.sources
    outermost: dict[str, str] = {}
    for place in sorted(sources, key=len):
        if not any(place.startswith(f"{outer}/") for outer in outermost):
            outermost[place] = sources[place]
    return outermost


def renew_private_folder(installed: Installed, modules: Modules, checkout: Path, inputs: Mapping[str, str]) -> None:
    """`inputs` has the SHA-256 of each file whose change makes the binaries stale."""
    private = installed.private_folder
    remove(private / "stamps")
    static = empty_folder(private / "static")
    for place, source in _outermost(modules).items() if sys.platform != "win32" else ():
        (static / place).parent.mkdir(parents=True, exist_ok=True)
        (static / place).symlink_to(checkout / source)
    overlay = _generated_overlay(installed)
    overlay.refresh()
    overlay.protect_users_files()
    overlay.note_inputs(inputs)


def has_inputs(installed: Installed) -> bool:
    return (installed.private_folder / "inputs").exists()


def resolving_to_checkout(installed: Installed, modules: Modules) -> Iterable[str]:
    """Return the checkout's modules in which `Path(__file__).resolve()` does not lie beside the built files."""
    overlay = installed.private_folder / "overlay"
    return (modules.sources[place] for place in sorted(modules.resolving) if (overlay / place).is_symlink())


def _generated_overlay(installed: Installed) -> ModuleType:
    """Run the very code that the environment's Python will, so that the overlay has one author."""
    name = _finder_name(installed.without_files())
    try:
        for module in (name, f"{name}_overlay"):
            sys.modules[module] = loaded = ModuleType(module)
            loaded.__file__ = str(installed.site / f"{module}.py")
            exec(Path(loaded.__file__).read_bytes(), vars(loaded))
        return loaded
    finally:
        sys.modules.pop(name, None)
        sys.modules.pop(f"{name}_overlay", None)
