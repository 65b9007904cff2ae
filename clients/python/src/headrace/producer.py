import os
from threading import Lock
from uuid import uuid4


class Producer:
    """Numbers the writes of one client, so that the service knows one that comes again."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._process: int | None = None
        self._id = ""
        self._sequence = 0

    def next_headers(self) -> dict[str, str]:
        with self._lock:
            # After a fork, two processes would give the same numbers to different writes.
            if self._process != os.getpid():
                self._process, self._id, self._sequence = os.getpid(), uuid4().hex, 0
            self._sequence += 1
            return {"Producer-Id": self._id, "Producer-Sequence": str(self._sequence)}
