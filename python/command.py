#!python
"""The `tensordb` command of a wheel. It becomes the tool, which lies beside its libraries.

To start fast, it imports only what Python has loaded already. The package would bring NumPy.
"""

import os
import sys

for folder in sys.path:
    tool = os.path.join(folder, "tensordb", "tensordb")
    if os.path.isfile(tool):
        os.execv(tool, ["tensordb", *sys.argv[1:]])
sys.exit(f"tensordb: the package is not installed for {sys.executable}")
