"""Prints what split-build needs to know about the interpreter that runs this."""

import json
import os
import site
import sys
import sysconfig

if __name__ == "__main__":
    folders = site.getsitepackages() + ([site.getusersitepackages()] if site.ENABLE_USER_SITE else [])
    folders = [folder for folder in folders if os.path.isdir(folder)]
    description = {
        "executable": sys.executable,
        "implementation": sys.implementation.name,
        "version": sys.version_info[:3],
        "abiflags": "t" * bool(sysconfig.get_config_var("Py_GIL_DISABLED")) + "d" * hasattr(sys, "gettotalrefcount"),
        "platform": sysconfig.get_platform(),
        "site_folders": folders,
        "packages": sorted(name for folder in folders for name in os.listdir(folder) if name.endswith("-info")),
    }
    print(json.dumps(description))
