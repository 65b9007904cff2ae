"""Against the service at $HEADRACE_URL, with the root password $HEADRACE_PASSWORD or `root`."""

import os
import time
from contextlib import closing
from datetime import date
from threading import Event, Timer
from uuid import uuid4

import pandas as pd
import pytest

from headrace import Column, Headrace, HeadraceError, Tablet


@pytest.fixture
def client():
    url = os.environ.get("HEADRACE_URL")
    if not url:
        pytest.fail("Start a service with `npm start` and set HEADRACE_URL to its address.")
    with Headrace(url, password=os.environ.get("HEADRACE_PASSWORD", "root")) as client:
        yield client


@pytest.fixture
def name():
    return f"py{uuid4().hex}"


@pytest.fixture
def subscribe(client, name):
    """Joins a group on a topic over `root.<name>`. A consumer that waits in vain is stopped."""
    client.sql(f"CREATE TOPIC {name} WITH ('path' = 'root.{name}.**')")
    stop = Event()
    timer = Timer(20, stop.set)
    timer.start()
    yield lambda **options: closing(client.subscribe(name, group=name, stop=stop, **options))
    timer.cancel()


def point(name):
    return Tablet(device=f"root.{name}.p1", timestamps=[1], columns=[Column("v", "INT32", [5])])


def test_every_type_reaches_a_query_and_a_consumer(client, name, subscribe):
    cells = {
        "BOOLEAN": True,
        "INT32": -5,
        "INT64": 2**63 - 1,
        "FLOAT": 0.5,
        "DOUBLE": float("-inf"),
        "TEXT": "水车",
        "TIMESTAMP": 2**53 + 1,
        "DATE": date(2024, 2, 29),
        "BLOB": b"\x00\xff",
        "STRING": "",
    }
    columns = [Column(f"v_{type_}", type_, [cell]) for type_, cell in cells.items()]
    tablet = Tablet(device=f"root.{name}.p1", timestamps=[10], columns=columns)
    with subscribe() as messages:
        assert client.write([tablet]).points == 10
        message = next(messages)
        assert {c.type: c.values[0] for c in message.tablets[0].columns} == cells
        assert message.ack()
    selected = ", ".join(column.name for column in columns)
    assert client.sql(f"SELECT {selected} FROM root.{name}.p1").rows == [[10, *cells.values()]]


def test_a_frame_is_written_to_a_table_and_consumed_as_a_frame(client, name):
    times = pd.to_datetime(["2026-01-02 03:04:05.006", "2026-01-02 03:04:06.000"], utc=True)
    frame = pd.DataFrame({"id": ["p1", "p1"], "rpm": [1.5, 2.5]}, index=times)
    assert client.write_dataframe(frame, database=name, table="pumps", tags=["id"]).points == 2
    client.sql(f"CREATE TOPIC {name} WITH ('database' = '{name}')", dialect="table")
    with closing(client.subscribe(name, group=name)) as messages:
        received = next(messages).to_pandas().loc[f"{name}.pumps"]
    assert list(received.index) == list(times)
    assert received[["id", "rpm"]].to_dict("list") == frame.to_dict("list")


def test_a_key_is_honoured(client, name):
    assert client.write([point(name)], idempotency_key=name) == client.write(
        [point(name)], idempotency_key=name
    )
    with pytest.raises(HeadraceError) as raised:
        client.write([point(name), point(name)], idempotency_key=name)
    assert (raised.value.status, raised.value.code) == (409, "IDEMPOTENCY_CONFLICT")


def test_leaving_costs_no_attempt_and_a_nack_costs_one(client, name, subscribe):
    with subscribe() as messages:
        client.write([point(name)])
        assert next(messages).attempt == 1
    with subscribe() as messages:
        again = next(messages)
        assert (again.attempt, again.nack()) == (1, True)
        assert next(messages).attempt == 2


def test_a_lease_outlasts_slow_work(client, name, subscribe):
    with subscribe(lease_ms=1500) as messages:
        client.write([point(name)])
        message = next(messages)
        time.sleep(2.5)
        poll = f"/v1/groups/{name}/subscriptions/{name}/poll"
        assert client.request("POST", poll, {"consumer": "other"})["messages"] == []
        assert message.ack()
