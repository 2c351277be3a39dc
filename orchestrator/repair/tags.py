"""True platform tags."""

from collections.abc import Sequence

from orchestrator.errors import BuildError, InputError
from orchestrator.linkage.system import beyond_policy, policies
from orchestrator.repair.job import RepairJob
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.platforms import parse_platform

_WINDOWS = {"x86_64": "win_amd64", "aarch64": "win_arm64", "i686": "win32"}
_MACOS: dict[tuple[str, ...], str] = {("aarch64",): "macosx_11_0_arm64", ("x86_64",): "macosx_11_0_x86_64"}


def concrete_tags(wheel: Wheel) -> list[str]:
    """Its own tags, or for a wheel that wrongly claims any platform, the plainest that fit its libraries."""
    platform = wheel.platform
    if wheel.platform_tags != ["any"] or platform is None:
        return wheel.platform_tags
    if platform.system == "linux":
        return [f"{'musllinux_1_2' if platform.musl else 'linux'}_{platform.archs[0]}"]
    if platform.system == "windows":
        return [_WINDOWS[platform.archs[0]]]
    return [_MACOS.get(platform.archs, "macosx_11_0_universal2")]


def platform_tags(wheel: Wheel, job: RepairJob, partner_tags: Sequence[str] = ()) -> list[str]:
    """The oldest systems on which the wheel runs. It is never promised on more than its partner."""
    platform, limit = wheel.platform, job.recipe.repair.plat
    if platform is None:
        return list(partner_tags) or wheel.platform_tags
    if limit and not ((wanted := parse_platform(limit)) and wanted._replace(musl=platform.musl).overlaps(platform)):
        raise InputError(f"--plat {limit} is not a tag for {platform}.", "Give a tag of the wheel's platform.")
    if job.finished and wheel.platform_tags != ["any"] and not limit:
        return wheel.platform_tags
    if platform.system != "linux" or (limit or "").startswith("linux_"):
        return [limit] if limit else concrete_tags(wheel)
    if platform.musl or (limit or "").startswith("musllinux") or any("musl" in tag for tag in partner_tags):
        return [limit or f"musllinux_1_2_{platform.archs[0]}"]
    levels = policies(platform)
    ceiling = next((index for index, level in enumerate(levels) if limit in level.tags), None)
    if limit and ceiling is None:
        known = ", ".join(level.tags[0] for level in levels)
        raise InputError(f"--plat {limit} is not a known manylinux level.", f"Choose from: {known}.")
    floor = next((index for index, level in enumerate(levels) if {*level.tags} & {*partner_tags}), 0)
    allowed = levels[: None if ceiling is None else ceiling + 1]
    for level in allowed[min(floor, len(allowed) - 1) :]:
        if not beyond_policy(wheel.binaries.values(), level, platform):
            return sorted({*level.tags, *filter(None, [limit])})
    if not limit:
        return concrete_tags(wheel)
    excess = {path: beyond_policy([binary], allowed[-1], platform) for path, binary in wheel.binaries.items()}
    lines = "".join(f"\n  {path} needs {', '.join(names)}" for path, names in excess.items() if names)
    hint = "Build inside that manylinux image, or allow a newer --plat."
    raise BuildError(f"{wheel.name} exceeds {limit}:{lines}", hint)
