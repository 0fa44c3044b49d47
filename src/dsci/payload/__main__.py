"""`python THIS_FOLDER building.setup ARGUMENTS` runs that module of `dsci_payload` as a script.

Python puts this folder on sys.path, so no variable is needed that the script's children would inherit.
"""

import runpy
import sys

runpy.run_module(f"dsci_payload.{sys.argv.pop(1)}", run_name="__main__")
