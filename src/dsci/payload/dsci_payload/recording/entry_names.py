"""The shape of a snapshot of the start-up, which the job's Python writes and deepspeed-ci compares.

An owner is `file`, `file::Class`, SHARED or TESTS. The snapshot has the entries of each owner, by name.
"""

from typing import Dict, List, Tuple

# A value's fingerprint, the owners that it leads to, and its strings' words, which may be names.
Entry = Tuple[str, List[str], List[str]]
Snapshot = Dict[str, Dict[str, Entry]]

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
