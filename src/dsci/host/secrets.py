"""Keeping tokens out of logs, records and reports."""

import re
from collections.abc import Mapping
from typing import Any

_SECRET_NAME = re.compile(r"TOKEN(?!IZER)|SECRET|PASSW|CREDENTIAL|(?:^|_)(?:KEY|PAT)(?:_|$)", re.IGNORECASE)
_USER_IN_URL = re.compile(r"(?<=://)(?!git@)[^/\s]+@")
# In ccache's addresses. A password there may hold a slash, which ccache then prints in its complaint.
_CACHE_CREDENTIAL = re.compile(r"(?:bearer-token=|header=[^=\s]*=)([^\s|]+)|://[^:\s]*:([^\s|]+)@")
# Shorter values are switches and names, and hiding them would garble ordinary text.
_SHORTEST_SECRET = 8


class Redactor:
    def __init__(self, variables: Mapping[str, str]) -> None:
        found = {value for name, value in variables.items() if _SECRET_NAME.search(name)}
        for value in variables.values():
            found |= {user[:-1].rpartition(":")[2] for user in _USER_IN_URL.findall(value)}
        found |= set(map("".join, _CACHE_CREDENTIAL.findall(variables.get("DSCI_REMOTE_CACHE", ""))))
        lines = {line.strip() for value in found for line in value.splitlines()}
        self._secrets = sorted((line for line in lines if len(line) >= _SHORTEST_SECRET), key=len)[::-1]

    def text(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "***")
        # All that is shown or stored comes this way, and a path need not be UTF-8.
        return _USER_IN_URL.sub("***@", text).encode(errors="replace").decode()

    def data(self, value: Any) -> Any:
        """The same for every string in nested lists and dictionaries."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, dict):
            return {key: self.data(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.data(item) for item in value]
        return value
