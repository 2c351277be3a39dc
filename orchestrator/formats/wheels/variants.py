"""Wheel variants (PEP 825, a draft): wheels of one name and tag, between which the installer chooses by the GPU."""

import re
from collections.abc import Collection, Iterable, Sequence

import msgspec

from orchestrator.formats.wheels.file import WheelFile
from orchestrator.formats.wheels.model import Wheel

_SCHEMA_URL = "https://variants-schema.wheelnext.dev/peps/850/v0.2.0.json"
_PROVIDER = {
    "requires": ["nvidia-variant-provider"],
    "plugin-api": "nvidia_variant_provider.plugin:NvidiaVariantPlugin",
}
_OWN_DESCRIPTION = "variant.json"
_COVERAGE = "split-build-variant.json"
_LABEL = re.compile(r"sm(\d+)")


class _Coverage(msgspec.Struct):
    gpus: list[int]
    """The GPUs for which the variant has all the code that the unpruned wheel has."""
    schema: int = 1


def as_variant(wheel: Wheel, gpus: Collection[int]) -> Wheel:
    """Mark `wheel` as the variant that serves these GPUs. It is named after the oldest."""
    label = f"sm{min(gpus)}"
    coverage = WheelFile.of(_COVERAGE, msgspec.json.encode(_Coverage(sorted(gpus))))
    description = WheelFile.of(_OWN_DESCRIPTION, variants_json([label]))
    return wheel.with_info([*wheel.info.values(), coverage, description]).with_variant(label)


def gpu_of(label: str) -> int | None:
    """Return None for a label that is not one of ours."""
    found = _LABEL.fullmatch(label)
    return int(found[1]) if found else None


def offered_to(gpu: int, variant_gpus: Collection[int]) -> list[int]:
    """Return the GPUs to which installers offer the variant for `gpu`, if there is one for each of `variant_gpus`.

    NVIDIA's provider takes the nearest variant of the GPU's major version. It knows nothing of Tegra or of `a` targets.
    """
    next_major = (gpu // 10 + 1) * 10
    return list(range(gpu, min([next_major, *(other for other in variant_gpus if other > gpu)])))


def gpus_failed_by(variant: Wheel, labels: Iterable[str]) -> list[int]:
    """Return the GPUs that would be offered `variant` among those of `labels`, and that it was not made for."""
    own = gpu_of(variant.variant)
    if own is None or _COVERAGE not in variant.info:
        return []
    served = msgspec.json.decode(variant.info[_COVERAGE].read(), type=_Coverage).gpus
    return [gpu for gpu in offered_to(own, list(filter(None, map(gpu_of, labels)))) if gpu not in served]


def is_offered(wheel: Wheel, gpu: int, wheels: Sequence[Wheel]) -> bool:
    """Whether, of those among `wheels` that have its name and tags, an installer would choose `wheel` for `gpu`."""
    siblings = siblings_of(wheel, wheels)
    if all(sibling.variant for sibling in siblings):
        return True  # these are no whole set, so the user means each of them
    variant_gpus = [own for sibling in siblings if (own := gpu_of(sibling.variant))]
    chosen = next((own for own in variant_gpus if gpu in offered_to(own, variant_gpus)), None)
    return gpu_of(wheel.variant) == chosen


def siblings_of(wheel: Wheel, wheels: Sequence[Wheel]) -> list[Wheel]:
    """Return those of `wheels` whose names differ from this one's in nothing but the variant label."""
    return [other for other in wheels if (other.stem, other.build, other.tags) == (wheel.stem, wheel.build, wheel.tags)]


def variants_filename(name: str, version: str) -> str:
    return f"{name.replace('-', '_')}-{version}-variants.json"


def variants_json(labels: Iterable[str]) -> bytes:
    """Describe the variants with these labels. Without `providers`, uv takes the unpruned wheel and says nothing."""
    gpus = sorted(set(filter(None, map(gpu_of, labels))))
    document = {
        "$schema": _SCHEMA_URL,
        "default-priorities": {"namespace": ["nvidia"]},
        "providers": {"nvidia": _PROVIDER},
        "variants": {f"sm{gpu}": {"nvidia": {"sm_arch": [f"{gpu}_real"]}} for gpu in gpus},
    }
    return msgspec.json.format(msgspec.json.encode(document), indent=1) + b"\n"
