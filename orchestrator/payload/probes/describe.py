"""Prints what split-build needs to know about the interpreter that runs this."""

import json
import os
import site
import sys
import sysconfig

if __name__ == "__main__":
    folders = site.getsitepackages()
    if site.ENABLE_USER_SITE:
        folders.append(site.getusersitepackages())
    folders = [folder for folder in folders if os.path.isdir(folder)]
    abiflags = "t" if sysconfig.get_config_var("Py_GIL_DISABLED") else ""
    if hasattr(sys, "gettotalrefcount"):
        abiflags += "d"
    packages = []
    for folder in folders:
        packages += [name for name in os.listdir(folder) if name.endswith((".dist-info", ".egg-info"))]
    description = {
        "executable": sys.executable,
        "implementation": sys.implementation.name,
        "version": sys.version_info[:3],
        "abiflags": abiflags,
        "platform": sysconfig.get_platform(),
        "site_folders": folders,
        "packages": sorted(packages),
    }
    print(json.dumps(description))
