"""Imported once by the forkserver of the tests, so that each rank it forks starts with these loaded."""

import importlib
import os
import sys

# Where the tests' own process finds DeepSpeed. A forkserver does not inherit sys.path.
sys.path.insert(0, os.environ["DSCI_PRELOAD_PATH"])
# Otherwise torch.cuda.is_available() starts the driver, and no child could use CUDA.
_CHECK = "PYTORCH_NVML_BASED_CUDA_CHECK"
_before = os.environ.get(_CHECK)
os.environ[_CHECK] = "1"
for _name in ("torch", "deepspeed", "pytest"):
    importlib.import_module(_name)
del os.environ[_CHECK]
if _before is not None:
    os.environ[_CHECK] = _before
