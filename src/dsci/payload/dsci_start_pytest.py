"""Starts pytest as its own script does, which a host's pytest may not have put on PATH.

`python -m pytest` would also put the current folder on sys.path.
"""

import sys

import pytest

if __name__ == "__main__":
    sys.exit(pytest.main())
