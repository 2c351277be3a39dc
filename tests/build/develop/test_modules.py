"""Which modules of a wheel count as the checkout's own."""

import hashlib

import pytest

from orchestrator.build.develop.modules import sources_of
from orchestrator.build.source.snapshot import SourceFile
from orchestrator.formats.wheels.file import WheelFile
from orchestrator.formats.wheels.metadata import Metadata
from orchestrator.formats.wheels.model import Wheel, by_path

pytestmark = pytest.mark.quick


def live(wheel_files, source_files):
    files = by_path(WheelFile.of(path, text) for path, text in wheel_files.items())
    snapshot = {
        path: SourceFile("file", hashlib.sha256(text.encode()).hexdigest()) for path, text in source_files.items()
    }
    return sources_of(Wheel(metadata=Metadata(()), tags=frozenset(), files=files), snapshot)


def test_a_package_may_come_from_a_folder_of_another_name():
    source = {"python/__init__.py": "", "python/a.py": "A", "tests/__init__.py": ""}
    assert live({"pkg/__init__.py": "", "pkg/a.py": "A"}, source) == {
        "pkg/__init__.py": "python/__init__.py",
        "pkg/a.py": "python/a.py",
    }


def test_what_the_build_wrote_or_changed_is_not_live():
    wheel = {"pkg/version.py": "V = 2", "pkg/generated/__init__.py": ""}
    assert live(wheel, {"pkg/version.py": "V = 0", "tests/__init__.py": ""}) == {}


def test_of_equal_files_the_one_with_the_modules_path_is_taken():
    source = {"lib/pkg/a.py": "A", "old/a.py": "A", "one/b.py": "B", "two/b.py": "B"}
    assert live({"pkg/a.py": "A", "b.py": "B"}, source) == {"pkg/a.py": "lib/pkg/a.py"}
