from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from headrace.binary import decode_tablet
from headrace.tablet import Precision, Tablet

if TYPE_CHECKING:
    import pandas as pd

#: Settles a message by an action and its terms, and tells whether the lease was still held.
Settle = Callable[[str, str, Mapping[str, Any]], bool]


def _range_of(stored: Mapping[str, str]) -> dict[str, int]:
    return {"start": int(stored["start"]), "end": int(stored["end"])}


def _deletion_of(stored: Mapping[str, Any]) -> dict[str, Any]:
    if stored["model"] == "tree":
        return {**stored, "range": _range_of(stored["range"])}
    clauses = []
    for clause in stored["clauses"]:
        tags = dict(clause["tags"])
        # A clause that wants two values of one tag selects nothing.
        if all(tags[name] == value for name, value in clause["tags"]):
            clauses.append({"tags": tags, "range": _range_of(clause["range"])})
    return {**stored, "clauses": clauses}


class Message:
    """Tablets, a deletion or a file, leased to this consumer until it is settled."""

    def __init__(self, wire: Mapping[str, Any], precision: Precision, settle: Settle) -> None:
        self.id: str = wire["id"]
        self.region: str = wire["region"]
        #: The log entries that it spans; None for existing data read from files.
        self.first_index: int | None = wire["firstIndex"]
        self.last_index: int | None = wire["lastIndex"]
        #: Of two messages from one region, the higher version holds the later values.
        self.version: str = wire["version"]
        self.attempt: int = wire["attempt"]
        self.delete: dict[str, Any] | None = (
            _deletion_of(wire["delete"]) if "delete" in wire else None
        )
        #: `name` and `url`. Fetch it with `client.download(message.file["url"])`.
        self.file: dict[str, str] | None = wire.get("file")
        self._frames: list[bytes] = wire["frames"]
        self._precision = precision
        self._settle = settle
        self._accepted: bool | None = None

    def __repr__(self) -> str:
        return f"<Message {self.id} of region {self.region}, attempt {self.attempt}>"

    @cached_property
    def tablets(self) -> list[Tablet]:
        """Later tablets win."""
        return [decode_tablet(frame) for frame in self._frames]

    def to_pandas(self) -> "pd.DataFrame":
        """The rows of all its tablets, indexed by `source` (device or table) and `time`."""
        from headrace.dataframe import frame_of_tablets

        return frame_of_tablets(self.tablets, self._precision)

    def ack(self) -> bool:
        """Commits durably. False when the lease was lost, so that the message will come again."""
        return self._decide("commit", {})

    def nack(self, delay_ms: int = 0) -> bool:
        """Gives the message back to be delivered again, at the cost of one attempt."""
        return self._decide("nack", {"delayMs": delay_ms})

    def _decide(self, action: str, terms: Mapping[str, Any]) -> bool:
        if self._accepted is None:
            self._accepted = self._settle(self.id, action, terms)
        return self._accepted
