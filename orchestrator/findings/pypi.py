"""What PyPI refuses.

These are errors under `--for-pypi`.
"""

from orchestrator.findings import Kind

PYPI_SIZE = Kind(
    "pypi-size",
    "warning",
    meaning="The file is over 100 MiB, which is the default limit.",
    remedy="Ask PyPI for a higher limit, or use an index of your own.",
)
PYPI_LOCAL_VERSION = Kind(
    "pypi-local-version",
    "warning",
    meaning="The version has a `+local` label.",
    remedy="Publish it on an index of your own.",
)
PYPI_PLATFORM = Kind(
    "pypi-platform",
    "warning",
    meaning="The wheel has a `linux_*` tag.",
    remedy="Run `auditwheel repair` on it.",
)
PYPI_LICENSE_FILE = Kind(
    "pypi-license-file",
    "warning",
    meaning="The metadata names a `License-File` that the wheel does not hold.",
    remedy="Add the file, or remove the line.",
)
PYPI_ARCHIVE = Kind(
    "pypi-archive",
    "warning",
    meaning="The archive has data descriptors, member comments or trailing bytes.",
    remedy="Repack it with `wheel pack`.",
)
