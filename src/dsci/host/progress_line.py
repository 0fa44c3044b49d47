"""The last line of a terminal, drawn again and again. rich would take longer to load than most steps do."""

import shutil
import sys
import threading
import time
from datetime import timedelta

_ERASE = "\r\033[K"
_REDRAW_SECONDS = 0.5
# An estimate from less than this would be noise.
_SECONDS_BEFORE_ESTIMATING = 3


class ProgressLine:
    def __init__(self, title: str) -> None:
        self._title = title
        self._began = time.monotonic()
        self._counted = ""
        self._share_done = 0.0
        # When counting began, and the share that was done by then.
        self._first_count: tuple[float, float] | None = None
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self.print_above("")
        threading.Thread(target=self._keep_drawing, daemon=True).start()

    def count(self, done: int, total: int, remark: str, share_done: float) -> None:
        self._counted, self._share_done = f"{done:,}/{total:,} {remark}".strip(), share_done
        self._first_count = self._first_count or (time.monotonic(), share_done)
        self.print_above("")

    def print_above(self, text: str) -> None:
        with self._lock:
            line = "" if self._closed.is_set() else self._text()[: shutil.get_terminal_size().columns - 1]
            sys.stdout.write(f"{_ERASE}{text}{line}")
            sys.stdout.flush()

    def close(self) -> None:
        self._closed.set()
        self.print_above("")

    def _keep_drawing(self) -> None:
        while not self._closed.wait(_REDRAW_SECONDS):
            self.print_above("")

    def _text(self) -> str:
        parts = [self._title, _clock(time.monotonic() - self._began), self._counted, self._estimate()]
        return "...   " + "  ".join(filter(None, parts))

    def _estimate(self) -> str:
        if not self._first_count:
            return ""
        seconds, share = time.monotonic() - self._first_count[0], self._share_done - self._first_count[1]
        if seconds < _SECONDS_BEFORE_ESTIMATING or share <= 0 or self._share_done >= 1:
            return ""
        return f"about {_clock(seconds / share * (1 - self._share_done))} left"


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds))).removeprefix("0:")
