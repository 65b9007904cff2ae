import re
from collections.abc import Callable, Collection, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass
from threading import Event
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import quote
from uuid import uuid4

from headrace.binary import BINARY_TYPE, encode_tablet
from headrace.connection import Connection, authorization, parse_reply
from headrace.consumer import Consumer
from headrace.errors import HeadraceError, error_of_reply
from headrace.frame_tablets import Duplicates, tree_tablets, without_overwrites
from headrace.message import Message
from headrace.parameters import Parameter, json_of_parameter
from headrace.producer import Producer
from headrace.tablet import DataType, Precision, Tablet, cell_of_json
from headrace.writer import WriteFailure, Writer, WriterTotals

if TYPE_CHECKING:
    import pandas as pd

_READ_ONLY = re.compile(
    r"(?!.*\binto\b)[\s(]*(select|with|explain|show|count|list|desc|describe)\b",
    re.IGNORECASE | re.DOTALL,
)


@dataclass(frozen=True)
class WriteResult:
    points: int
    #: For `GET /v1/receipts/{receipt}`.
    receipt: str
    #: Rows that had outlived their TTL and were left out.
    expired_rows: int = 0


@dataclass(frozen=True)
class SqlResult:
    #: The name and type of each.
    columns: list[tuple[str, DataType]]
    rows: list[list[Any]]
    #: May be None for a result that holds no times.
    precision: Precision | None

    def to_pandas(self) -> "pd.DataFrame":
        from headrace.dataframe import frame_of_rows

        return frame_of_rows(self.columns, self.rows, self.precision or "ms")


def _given(members: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in members.items() if value is not None}


def _segment(name: str, what: str) -> str:
    # A URL resolves "." and ".." however they are escaped, which would call another route.
    if name in ("", ".", ".."):
        raise HeadraceError("INVALID_REQUEST", f"{name!r} is not the name of a {what}.")
    return quote(name, safe="")


class Headrace:
    """A client of one service. Threads may share it.

    pandas' times are converted by the service's precision, which is asked for unless given.
    A request that is safe to repeat is tried for `retry_s`, and one try may take `timeout_s`.
    """

    def __init__(
        self,
        url: str,
        *,
        user: str | None = None,
        password: str | None = None,
        token: str | None = None,
        precision: Precision | None = None,
        retry_s: float = 30,
        timeout_s: float = 60,
    ) -> None:
        self._connection = Connection(url, authorization(user, password, token), timeout_s)
        self._precision = precision
        self._producer = Producer()
        self._retry_s = retry_s
        self._timezone: str | None = None

    def __enter__(self) -> "Headrace":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes the sockets that are kept alive."""
        self._connection.close()

    def write(
        self, tablets: Iterable[Tablet | Mapping[str, Any]], *, idempotency_key: str | None = None
    ) -> WriteResult:
        """Returns once the points are durable. However often it tries, they are stored once."""
        body = b"".join(
            encode_tablet(tablet if isinstance(tablet, Tablet) else Tablet.from_json(tablet))
            for tablet in tablets
        )
        if idempotency_key:
            return self._post_write(body, {"Idempotency-Key": idempotency_key})
        return self._post_write(body, self._producer.next_headers())

    def writer(
        self,
        *,
        linger_ms: float = 1000,
        batch_bytes: int = 512 * 1024,
        buffer_bytes: int = 8 * 1024 * 1024,
        on_error: Callable[[WriteFailure], object] | None = None,
    ) -> Writer:
        """For many small writes, which it gathers into few. Close it when you are done.

        A batch leaves when it has `batch_bytes`, or its first row has waited `linger_ms`. `add`
        waits while more than `buffer_bytes` is not yet stored. `on_error` is told of each row or
        tablet that has failed. Without it, `add`, `flush` or `close` raises.
        """
        producer = Producer()

        def send(body: bytes) -> WriterTotals:
            written = self._post_write(body, producer.next_headers())
            return WriterTotals(written.points, written.expired_rows)

        return Writer(send, linger_ms, batch_bytes, buffer_bytes, on_error)

    def write_dataframe(
        self,
        frame: "pd.DataFrame",
        *,
        device: str | None = None,
        aligned: bool = False,
        database: str | None = None,
        table: str | None = None,
        time: str | None = None,
        tags: str | Collection[str] = (),
        attributes: str | Collection[str] = (),
        types: Mapping[str, DataType] | None = None,
        duplicates: Duplicates = "refuse",
        idempotency_key: str | None = None,
    ) -> WriteResult:
        """Writes a frame to a device, or to a table, in one request.

        Times come from the column `time`, or else the index; those with no zone are UTC. Types
        follow the dtypes unless `types` says otherwise. A tree query's result needs no `device`,
        since it names its own. Rows that would overwrite each other are refused, unless
        `duplicates` is "last".
        """
        from headrace.dataframe import columns_of_frame

        timestamps, columns = columns_of_frame(
            frame,
            time=time,
            tags=tags,
            attributes=attributes,
            types=types or {},
            precision=self._service_precision(),
            keeps_source=device is None and table is None,
        )
        if database is None and table is None:
            tablets = tree_tablets(timestamps, columns, device, aligned)
        else:
            whole = Tablet(
                device=device,
                database=database,
                table=table,
                timestamps=timestamps,
                columns=columns,
            )
            tablets = [whole]
        return self.write(
            [without_overwrites(tablet, duplicates) for tablet in tablets],
            idempotency_key=idempotency_key,
        )

    def sql(
        self,
        sql: str,
        *,
        dialect: Literal["tree", "table"] | None = None,
        database: str | None = None,
        parameters: Sequence[Parameter] | None = None,
        timezone: str | None = None,
        row_limit: int | None = None,
        timeout_ms: int | None = None,
    ) -> SqlResult:
        """Runs one statement: by default in the table dialect if a database is given, else tree.

        `parameters` has one value for each `?`. Without `timezone`, that of this client's last
        SET TIME ZONE holds, or else the service's.
        """
        body = {
            "dialect": dialect or ("tree" if database is None else "table"),
            "database": database,
            "sql": sql,
            "parameters": [json_of_parameter(it) for it in parameters] if parameters else None,
            "timezone": timezone or self._timezone,
            "rowLimit": row_limit,
            "timeoutMs": timeout_ms,
        }
        retry_s = self._retry_s if _READ_ONLY.match(sql) else 0
        text = self._connection.call("POST", "/v1/sql", _given(body), retry_s=retry_s, wait_s=None)
        # A result that fails while it is streamed ends in a line with the error.
        if b"\n" in text:
            raise error_of_reply(200, text.rpartition(b"\n")[2])
        reply = parse_reply(text)
        self._timezone = reply.get("timezone", self._timezone)
        columns = [(column["name"], column["type"]) for column in reply["columns"]]
        rows = [
            [cell_of_json(type_, cell) for (_, type_), cell in zip(columns, row, strict=True)]
            for row in reply["rows"]
        ]
        has_times = any(type_ == "TIMESTAMP" for _, type_ in columns)
        return SqlResult(columns, rows, self._service_precision() if has_times else self._precision)

    def request(
        self, method: str, path: str, body: Any = None, *, idempotency_key: str | None = None
    ) -> Any:
        """Calls any route and gives its JSON. GET, PUT and a call with a key are tried again."""
        method = method.upper()
        headers = _given({"Idempotency-Key": idempotency_key})
        retry_s = self._retry_s if headers or method in ("GET", "PUT") else 0
        return parse_reply(
            self._connection.call(method, path, body, headers, retry_s=retry_s, wait_s=None)
        )

    def download(self, path: str) -> bytes:
        """The bytes at a path that the service gave, such as a file's `url`."""
        return self._connection.call("GET", path, retry_s=self._retry_s)

    def subscribe(
        self,
        topic: str,
        *,
        group: str,
        consumer: str | None = None,
        ordered: bool | None = None,
        max_attempts: int | None = None,
        start: Literal["earliest", "latest"] | None = None,
        lease_ms: int = 30_000,
        max_messages: int = 16,
        wait_ms: int = 5000,
        stop: Event | None = None,
    ) -> Generator[Message, None, None]:
        """Subscribes the group if it is not yet, and yields its messages to this consumer.

        Leases are extended until a message is settled, and closing the iterator hands back those
        that were not. It outlasts a restart of the service, and ends when a snapshot topic is done
        or within `wait_ms` of `stop` being set.
        """
        path = f"/v1/groups/{_segment(group, 'group')}/subscriptions/{_segment(topic, 'topic')}"
        terms = _given({"ordered": ordered, "maxAttempts": max_attempts, "from": start})
        self.request("PUT", path, terms)
        poll = {
            "consumer": consumer or uuid4().hex,
            "waitMs": wait_ms,
            "maxMessages": max_messages,
            "leaseMs": lease_ms,
        }
        precision = self._service_precision()
        return Consumer(self._connection, path, poll, stop or Event()).messages(precision)

    def _post_write(self, body: bytes, write_id: Mapping[str, str]) -> WriteResult:
        headers = {"Content-Type": BINARY_TYPE, **write_id}
        reply = parse_reply(
            self._connection.call("POST", "/v1/write", body, headers, retry_s=self._retry_s)
        )
        return WriteResult(reply["points"], reply["receipt"], reply.get("expiredRows", 0))

    def _service_precision(self) -> Precision:
        precision: Precision = self._precision or self.request("GET", "/v1/session")["precision"]
        self._precision = precision
        return precision
