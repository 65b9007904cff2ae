"""Against the service at $HEADRACE_URL, with the root password $HEADRACE_PASSWORD or `root`."""

import json
import os
import time
from contextlib import closing, nullcontext
from datetime import date, datetime
from pathlib import Path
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


def fleet():
    """Three pumps that report at the same 17 times."""
    rows = [(time, f"p{pump}", pump + 0.5) for time in range(17) for pump in range(3)]
    return pd.DataFrame(rows, columns=["time", "id", "flow"])


@pytest.mark.parametrize("index", [None, ["id", "time"]])
def test_forgotten_tags_lose_no_row(client, name, index):
    frame = fleet().set_index(index) if index else fleet()
    with pytest.raises(HeadraceError, match=r"rows 0 and 1 .* tags= \(perhaps \['id'\]\)"):
        client.write_dataframe(frame, database=name, table="t")
    with pytest.raises(HeadraceError, match="same time"):
        client.write_dataframe(frame, device=f"root.{name}.d")
    assert client.write_dataframe(frame, database=name, table="t", tags="id").points == 51
    assert client.sql("SELECT count(flow) FROM t", database=name).rows == [[51]]


def test_the_later_row_may_win_and_only_what_is_stored_is_counted(client, name):
    frame = pd.DataFrame({"time": [1, 1, 1], "a": [1, 2, None], "b": [None, None, 3]})
    assert client.write_dataframe(frame, device=f"root.{name}.d", duplicates="last").points == 2
    assert client.sql(f"SELECT a, b FROM root.{name}.d").rows == [[1, 2, 3]]


@pytest.mark.parametrize("clause", ["", "ALIGN BY DEVICE"])
def test_a_tree_result_is_written_back(client, name, clause):
    for series in ("a.n INT64", "a.`x.y` FLOAT", "a.note TEXT", "b.k INT32"):
        client.sql(f"CREATE TIMESERIES root.{name}.{series}")
    client.sql(f"INSERT INTO root.{name}.a(time, n, `x.y`, note) VALUES (1, {2**53 + 1}, 0.1, 'é')")
    client.sql(f"INSERT INTO root.{name}.b(time, k) VALUES (1, 5), (2, 6)")

    def select(device):
        return client.sql(f"SELECT * FROM root.{name}.{device} {clause}")

    before = select("*")
    client.sql(f"DELETE FROM root.{name}.**")
    with pytest.raises(HeadraceError, match="2 devices"):
        client.write_dataframe(before.to_pandas(), device=f"root.{name}.copy")
    assert client.write_dataframe(before.to_pandas()).points == 5
    assert select("*") == before

    client.write_dataframe(select("a").to_pandas(), device=f"root.{name}.copy")
    copy = client.sql(f"SELECT n, `x.y`, note FROM root.{name}.copy")
    assert copy.rows == [[1, 2**53 + 1, 0.1, "é"]]


@pytest.mark.parametrize("types", [None, {"f": "FLOAT", "i": "INT32", "gaps": "INT64"}])
def test_default_dtypes_and_integers_with_gaps_fit_their_columns(client, name, types):
    client.sql(f"CREATE DATABASE {name}", dialect="table")
    client.sql("CREATE TABLE t (f FLOAT, i INT32, gaps INT64)", database=name)
    frame = pd.DataFrame({"time": [1, 2], "f": [20.1, 2], "i": [5, 6], "gaps": [7, None]})
    client.write_dataframe(frame, database=name, table="t", types=types)
    assert client.sql("SELECT * FROM t", database=name).rows == [[1, 20.1, 5, 7], [2, 2, 6, None]]


def test_expired_rows_are_counted(client, name):
    client.sql(f"CREATE DATABASE root.{name} WITH TTL=3600000")
    frame = pd.DataFrame({"time": [1, int(time.time() * 1000)], "v": [1, 2]})
    result = client.write_dataframe(frame, device=f"root.{name}.d")
    assert (result.points, result.expired_rows) == (1, 1)


VALUE_CASES = json.loads(
    (Path(__file__).parents[3] / "test" / "vectors" / "value-rule.json").read_text()
)["cases"]


@pytest.mark.parametrize("way", ["tablet", "json", "frame"])
def test_the_value_rule(client, name, way):
    device = f"root.{name}.d"
    series = ", ".join(f"c{at} {case[2]}" for at, case in enumerate(VALUE_CASES))
    client.sql(f"CREATE ALIGNED TIMESERIES {device}({series})")

    def write(column, declared, value):
        if way == "frame":
            frame = pd.DataFrame({"time": [1], column: [value]})
            return client.write_dataframe(frame, device=device, types={column: declared})
        columns = [{"name": column, "type": declared, "values": [value]}]
        if way == "json":
            return client.write([{"device": device, "timestamps": [1], "columns": columns}])
        return client.write([Tablet(device=device, timestamps=[1], columns=[Column(**columns[0])])])

    for at, (value, declared, _, outcome) in enumerate(VALUE_CASES):
        with nullcontext() if outcome else pytest.raises(HeadraceError, match=rf"\bc{at}\b"):
            write(f"c{at}", declared, json.loads(value))
    names = ", ".join(f"c{at}" for at in range(len(VALUE_CASES)))
    [[_, *cells]] = client.sql(f"SELECT {names} FROM {device}").rows
    assert cells == [json.loads(case[3] or "null") for case in VALUE_CASES]


def test_large_floats_that_json_prints_as_integers_stay_floats(client, name):
    columns = [
        {"name": "f", "type": "FLOAT", "values": [10**11]},
        {"name": "d", "type": "DOUBLE", "values": [1152921504606847000]},
    ]
    client.write([{"device": f"root.{name}.d", "timestamps": [1], "columns": columns}])
    [[_, *cells]] = client.sql(f"SELECT f, d FROM root.{name}.d").rows
    assert [(type(cell), cell) for cell in cells] == [(float, 1e11), (float, 2.0**60)]


def test_parameters_and_time_zones(client):
    sly = "x'); --?"
    given = [sly, 2, 2.0, None, b"\xff", 2**63 - 1, datetime(1970, 1, 2)]
    sql = "SELECT ?, 7 / ?, 7 / ?, ? IS NULL, ?, ?, ?"
    client.sql("SET TIME ZONE '+01:00'")
    result = client.sql(sql, dialect="table", parameters=given)
    assert result.rows == [[sly, 3, 3.5, True, b"\xff", 2**63 - 1, 82_800_000]]
    assert client.sql("SELECT 1970-01-02", dialect="table", timezone="UTC").rows == [[86_400_000]]


def test_a_result_that_fails_midway_raises(client, name):
    times = list(range(150_000))
    columns = [Column("v", "INT32", times)]
    client.write([Tablet(database=name, table="t", timestamps=times, columns=columns)])
    with pytest.raises(HeadraceError) as raised:
        client.sql(
            "SELECT time, 1 / (v - 149999) FROM (SELECT * FROM t ORDER BY v + 0)", database=name
        )
    assert (raised.value.code, raised.value.status) == ("ARITHMETIC_ERROR", 200)
