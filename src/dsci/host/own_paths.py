"""The payload's `OwnPaths`, for deepspeed-ci's own process."""

from typing import TYPE_CHECKING

# The type checker knows the payload by the name that the job's Python uses.
if TYPE_CHECKING:
    from dsci_payload.own_paths import OwnPaths as OwnPaths
else:
    from dsci.payload.dsci_payload.own_paths import OwnPaths as OwnPaths
