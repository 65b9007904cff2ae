"""Gathers rows and tablets into few writes.

One write is under way at a time, so the later value wins. A write that is refused is halved until
each row or tablet at fault is alone, and a refusal stores nothing, so the halves store nothing
twice.
"""

import logging
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from threading import Condition, Thread, current_thread

from headrace.batch import Held, Write, encode_batch, hold
from headrace.errors import HeadraceError

# Refusals that no row has caused.
_OF_THE_WHOLE = (
    "CREDENTIALS_MISSING",
    "CREDENTIALS_WRONG",
    "ROUTE_NOT_FOUND",
    "NOT_CONFIGURED",
    "DATA_DAMAGED",
    "SEQUENCE_EXPIRED",
    "BAD_REPLY",
)
_CONTENT_TOO_LARGE = 413
_SETTING_MAX = 2**31 - 1

_log = logging.getLogger("headrace")


@dataclass(frozen=True)
class WriteFailure:
    #: What was added.
    write: Write
    #: If it is `retryable`, the client has given up trying, and the write may or may not be stored.
    error: HeadraceError


@dataclass(frozen=True)
class WriterTotals:
    """Of all that a writer has stored so far."""

    points: int = 0
    #: Rows that had outlived their TTL and were left out.
    expired_rows: int = 0


class WriterError(HeadraceError):
    """Has the code and the status of the first of its `failures`."""

    def __init__(self, failures: Sequence[WriteFailure]) -> None:
        first = failures[0].error
        count = "A write has" if len(failures) == 1 else f"{len(failures)} writes have"
        message = f"{count} failed: {first.message}"
        super().__init__(first.code, message, first.status, first.details)
        self.failures = failures


def _may_be_of_one_row(error: HeadraceError) -> bool:
    is_refusal = not error.retryable and error.code not in _OF_THE_WHOLE
    return is_refusal or error.status == _CONTENT_TOO_LARGE


class Writer:
    """Made by `Headrace.writer`. Threads may share it.

    A thread of its own runs while it holds anything, so a program does not end before that is sent.
    """

    def __init__(
        self,
        send: Callable[[bytes], WriterTotals],
        linger_ms: float,
        batch_bytes: int,
        buffer_bytes: int,
        on_error: Callable[[WriteFailure], object] | None,
    ) -> None:
        if not all(0 <= it <= _SETTING_MAX for it in (linger_ms, batch_bytes, buffer_bytes)):
            raise HeadraceError(
                "INVALID_REQUEST",
                f"linger_ms, batch_bytes and buffer_bytes must be from 0 to {_SETTING_MAX}.",
            )
        self._send = send
        self._linger_s = linger_ms / 1000
        self._batch_bytes = min(batch_bytes, buffer_bytes)
        self._buffer_bytes = buffer_bytes
        self._on_error = on_error
        self._changed = Condition()
        #: Each with the time at which it may wait no longer.
        self._queue: deque[tuple[Held, float]] = deque()
        self._failures: list[WriteFailure] = []
        self._totals = WriterTotals()
        #: Those of the queue, and of the batch that is under way.
        self._bytes = 0
        #: How many writes have been added, how many a flush waits for, and how many are settled.
        self._added = self._flushed = self._settled = 0
        self._thread: Thread | None = None
        self._is_closed = False

    def __enter__(self) -> "Writer":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def add(self, write: Write) -> None:
        """Takes a copy of a row or a tablet, and returns when there is room for more.

        Each is stored whole or not at all. A `WriterError` is about earlier writes: this one has
        been taken all the same.
        """
        held = hold(write)
        with self._changed:
            if self._is_closed:
                raise HeadraceError("INVALID_REQUEST", "This writer is closed.")
            self._queue.append((held, time.monotonic() + self._linger_s))
            self._bytes += len(held.frame)
            self._added += 1
            if self._thread is None:
                thread = Thread(target=self._run, name="headrace-writer", daemon=False)
                thread.start()
                self._thread = thread
            if self._bytes >= self._batch_bytes:
                self._changed.notify_all()
            self._wait_for(lambda: self._bytes <= self._buffer_bytes)

    def flush(self) -> WriterTotals:
        """Returns when all that has been added so far is durable, or reported as failed."""
        with self._changed:
            through = self._flushed = self._added
            self._changed.notify_all()
            self._wait_for(lambda: self._settled >= through)
            return self._totals

    def close(self) -> WriterTotals:
        """Flushes, and takes no more."""
        with self._changed:
            self._is_closed = True
        return self.flush()

    def _wait_for(self, is_over: Callable[[], bool]) -> None:
        # `on_error` runs in the sending thread, which would wait for itself.
        if current_thread() is self._thread:
            return
        self._changed.wait_for(is_over)
        if self._failures:
            failures, self._failures = self._failures, []
            raise WriterError(failures) from failures[0].error

    def _run(self) -> None:
        while batch := self._next_batch():
            self._write(batch)
            with self._changed:
                self._settled += len(batch)
                self._bytes -= sum(len(held.frame) for held in batch)
                self._changed.notify_all()

    def _next_batch(self) -> list[Held]:
        """Waits until one is due. Without anything to send, the thread is given up."""
        with self._changed:
            if not self._queue:
                self._thread = None
                return []
            self._changed.wait_for(
                lambda: self._bytes >= self._batch_bytes or self._settled < self._flushed,
                self._queue[0][1] - time.monotonic(),
            )
            batch: list[Held] = []
            room = self._batch_bytes
            while self._queue and (not batch or len(self._queue[0][0].frame) <= room):
                batch.append(self._queue.popleft()[0])
                room -= len(batch[-1].frame)
            return batch

    def _write(self, batch: Sequence[Held]) -> None:
        try:
            written = self._send(encode_batch(batch))
        except HeadraceError as error:
            if len(batch) > 1 and _may_be_of_one_row(error):
                self._write(batch[: len(batch) // 2])
                self._write(batch[len(batch) // 2 :])
            else:
                self._report(batch, error)
        except Exception as error:
            self._report(batch, HeadraceError("BAD_REPLY", f"The write ended in {error!r}."))
        else:
            self._totals = WriterTotals(
                self._totals.points + written.points,
                self._totals.expired_rows + written.expired_rows,
            )

    def _report(self, batch: Sequence[Held], error: HeadraceError) -> None:
        failures = [WriteFailure(held.given, error) for held in batch]
        kept = [failure for failure in failures if not self._is_handled(failure)]
        if kept:
            # The program may never call again, and must still hear of it.
            _log.error("%s", WriterError(kept))
            with self._changed:
                self._failures += kept

    def _is_handled(self, failure: WriteFailure) -> bool:
        if self._on_error is None:
            return False
        try:
            self._on_error(failure)
        except BaseException:
            _log.exception("on_error has failed")
            return False
        return True
