import os
import subprocess
import sys
from datetime import date
from threading import Event, Thread
from uuid import uuid4

import pytest

from headrace import Column, Headrace, HeadraceError, Row, Tablet, Writer, WriterError, WriterTotals


@pytest.fixture
def client():
    with Headrace(os.environ["HEADRACE_URL"], password="root") as client:
        yield client


@pytest.fixture
def device(client):
    device = f"root.py{uuid4().hex}.d"
    client.sql(f"CREATE TIMESERIES {device}.v INT32")
    return device


def row(device, timestamp, value):
    return Row(device=device, timestamp=timestamp, values={"v": value})


def stored(client, device):
    return client.sql(f"SELECT v FROM {device}").rows


def test_a_bad_row_fails_alone_and_the_later_value_wins(client, device):
    failures = []
    bad = row(device, 2, 2.5)
    with client.writer(on_error=failures.append) as writer:
        writer.add(row(device, 1, 1))
        writer.add(Tablet(device=device, timestamps=[1, 3], columns=[Column("v", "INT32", [2, 2])]))
        writer.add(row(device, 1, 3))
        writer.add(bad)
        writer.add(row(device, 3, 4.0))
        assert writer.flush() == WriterTotals(points=5)
    assert [(it.write, it.error.code) for it in failures] == [(bad, "TYPE_MISMATCH")]
    assert stored(client, device) == [[1, 3], [3, 4]]


def test_rows_of_a_table_share_one_write_and_keep_their_types(client):
    database = f"py{uuid4().hex}"
    values = {"n": 2**62, "x": 0.5, "ok": True, "raw": b"1", "day": date(2026, 1, 2), "no": None}
    with client.writer() as writer:
        for name in "ab":
            writer.add(
                Row(database=database, table="t", timestamp=1, tags={"id": name}, values=values)
            )
    rows = client.sql("SELECT * FROM t ORDER BY id", database=database).rows
    assert rows == [[1, name, 2**62, 0.5, True, b"1", date(2026, 1, 2)] for name in "ab"]


def test_a_failure_that_nobody_handles_is_logged_and_raised(client, device, caplog):
    writer = client.writer(on_error=lambda _: 1 / 0)
    with pytest.raises(HeadraceError, match="INVALID_VALUE"):
        writer.add(row(device, 1, object()))
    writer.add(row(device, 1, 1.5))
    writer.add(row(device, 2, 2))
    with pytest.raises(WriterError, match="TYPE_MISMATCH") as raised:
        writer.close()
    assert [it.write.timestamp for it in raised.value.failures] == [1]
    assert "A write has failed" in caplog.text
    assert stored(client, device) == [[2, 2]]
    with pytest.raises(HeadraceError, match="closed"):
        writer.add(row(device, 3, 3))


def test_add_waits_while_the_buffer_is_full():
    is_up, is_sending, added = Event(), Event(), []

    def send(_):
        is_sending.set()
        is_up.wait()
        return WriterTotals()

    def add_all():
        for time in range(100):
            writer.add(row("root.a.d", time, time))
            added.append(time)

    writer = Writer(send, linger_ms=60_000, batch_bytes=300, buffer_bytes=1000, on_error=None)
    adding = Thread(target=add_all)
    adding.start()
    is_sending.wait()
    adding.join(0.2)
    held_back = len(added)
    is_up.set()
    adding.join()
    writer.close()
    assert held_back < 15
    assert len(added) == 100


def test_a_program_that_forgets_to_close_loses_nothing(client, device):
    code = f"""
import os
from headrace import Headrace, Row
writer = Headrace(os.environ["HEADRACE_URL"], password="root").writer(linger_ms=200)
writer.add(Row(device="{device}", timestamp=1, values={{"v": 1}}))"""
    subprocess.run([sys.executable, "-c", code], check=True)
    assert stored(client, device) == [[1, 1]]
