from collections.abc import Generator, Mapping
from contextlib import suppress
from math import inf
from threading import Event, Thread
from typing import Any

from headrace.binary import BINARY_TYPE, decode_poll
from headrace.connection import Connection, parse_reply
from headrace.errors import HeadraceError
from headrace.message import Message
from headrace.tablet import Precision

# Two extensions in a row can be late before a lease runs out.
_EXTENSIONS_PER_LEASE = 3
# How long a consumer that is leaving keeps trying to hand messages back.
_LEAVING_S = 5.0
# Within what the service takes in one call.
_IDS_PER_CALL_MAX = 1000


class Consumer:
    """One consumer's loop over a subscription. A thread keeps its leases alive meanwhile."""

    def __init__(
        self, connection: Connection, path: str, poll: Mapping[str, Any], stop: Event
    ) -> None:
        self._connection = connection
        self._path = path
        self._poll = poll
        self._stop = stop
        self._left = Event()
        # Shared with the thread, so it is only ever changed or copied by a single call.
        self._held: set[str] = set()

    def messages(self, precision: Precision) -> Generator[Message, None, None]:
        Thread(target=self._extend_leases, name="headrace-leases", daemon=True).start()
        try:
            done = False
            while not done and not self._stop.is_set():
                batch, done = self._receive()
                self._held.update([wire["id"] for wire in batch])
                for wire in batch:
                    if wire["id"] in self._held and not self._stop.is_set():
                        yield Message(wire, precision, self._settle_one)
        finally:
            self._left.set()
            # If this fails the leases run out, which hands the messages back too.
            with suppress(HeadraceError):
                self._settle("release", list(self._held), {}, retry_s=_LEAVING_S)

    def _receive(self) -> tuple[list[dict[str, Any]], bool]:
        try:
            reply = self._connection.call(
                "POST",
                f"{self._path}/poll",
                self._poll,
                {"Accept": BINARY_TYPE},
                wait_s=self._poll["waitMs"] / 1000,
                stop=self._stop,
            )
        except HeadraceError:
            if self._stop.is_set():
                return [], True
            raise
        return decode_poll(reply)

    def _settle_one(self, id_: str, action: str, terms: Mapping[str, Any]) -> bool:
        if self._left.is_set():
            return False
        stale = self._settle(action, [id_], terms, stop=self._stop)
        self._held.discard(id_)
        return not stale

    def _extend_leases(self) -> None:
        lease_ms = self._poll["leaseMs"]
        while not self._left.wait(lease_ms / 1000 / _EXTENSIONS_PER_LEASE):
            # A lasting failure reaches the caller through the next poll or acknowledgement.
            with suppress(HeadraceError):
                terms = {"leaseMs": lease_ms}
                stale = self._settle("extend", list(self._held), terms, stop=self._left)
                self._held.difference_update(stale)

    def _settle(
        self,
        action: str,
        ids: list[str],
        terms: Mapping[str, Any],
        retry_s: float = inf,
        stop: Event | None = None,
    ) -> list[str]:
        """Gives the ids whose lease was no longer this consumer's."""
        stale: list[str] = []
        for at in range(0, len(ids), _IDS_PER_CALL_MAX):
            body = {"ids": ids[at : at + _IDS_PER_CALL_MAX], **terms}
            path = f"{self._path}/{action}"
            reply = self._connection.call("POST", path, body, retry_s=retry_s, stop=stop)
            stale += parse_reply(reply)["stale"]
        return stale
