"""Prints how setuptools compiles for the interpreter that runs this."""

import json
import sysconfig

if __name__ == "__main__":
    print(json.dumps({name: sysconfig.get_config_var(name) or "" for name in ("CC", "CXX", "CFLAGS")}))
