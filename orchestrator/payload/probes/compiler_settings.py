"""Prints how setuptools compiles for the interpreter that runs this."""

import json
import sys
import sysconfig

if __name__ == "__main__":
    settings = {name: sysconfig.get_config_var(name) or "" for name in ("CC", "CXX", "CFLAGS")}
    print(json.dumps({**settings, "PREFIX": sys.base_prefix}))
