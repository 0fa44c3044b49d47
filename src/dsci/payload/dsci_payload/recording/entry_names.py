"""The shape of a snapshot of the start-up, which the job's Python writes and deepspeed-ci compares.

An owner is `file`, `file::Class`, SHARED or TESTS. The snapshot maps each owner to its entries, and an
entry's name to a fingerprint and to the owners that the value leads to.
"""

from typing import Dict, List, Tuple

Snapshot = Dict[str, Dict[str, Tuple[str, List[str]]]]

# The owner of what every test depends on, such as other packages' settings.
SHARED = "shared"
# Its entries are the ids of the tests.
TESTS = "tests"
# An entry's name starts with this if Python or a package uses it without the project's naming it.
UNNAMED = "!"
# The same, for an entry whose coming does no harm.
UNNAMED_UNLESS_NEW = "?"
# A field's name starts with this. Printing or comparing an instance reads it too.
FIELD = "."
