"""What deepspeed-ci and the recorder in the job's Python must agree on."""

from typing import TYPE_CHECKING

# The type checker knows the payload by the name that the job's Python uses.
if TYPE_CHECKING:
    from dsci_payload.recording import entry_names, probes, use
else:
    from dsci.payload.dsci_payload.recording import entry_names, probes, use

Snapshot = dict[str, dict[str, tuple[str, list[str], list[str]]]]
SHARED, TESTS = entry_names.SHARED, entry_names.TESTS
UNNAMED, UNNAMED_UNLESS_NEW, FIELD = entry_names.UNNAMED, entry_names.UNNAMED_UNLESS_NEW, entry_names.FIELD
bodies, block_lines, lambda_block = probes.bodies, probes.block_lines, probes.lambda_block
words_of = probes.words_of
START_UP, BETWEEN_TESTS, key_of = use.START_UP, use.BETWEEN_TESTS, use.key_of
SETTINGS_VARIABLE = use.SETTINGS_VARIABLE
