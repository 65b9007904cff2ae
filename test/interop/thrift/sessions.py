"""Drives IoTDB's Python client. Usage: sessions.py PORT [iotdb]. Prints a line for each check."""

import sys
import traceback
import warnings
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import numpy as np
import pandas as pd
from iotdb.dbapi import connect
from iotdb.Session import Session
from iotdb.SessionPool import PoolConfig, SessionPool
from iotdb.table_session import TableSession, TableSessionConfig
from iotdb.table_session_pool import TableSessionPool, TableSessionPoolConfig
from iotdb.template.MeasurementNode import MeasurementNode
from iotdb.template.Template import Template
from iotdb.utils.BitMap import BitMap
from iotdb.utils.IoTDBConstants import Compressor, TSDataType, TSEncoding
from iotdb.utils.NumpyTablet import NumpyTablet
from iotdb.utils.Tablet import ColumnType, Tablet

warnings.simplefilter("ignore")
HOST, PORT = "127.0.0.1", int(sys.argv[1])
URLS = [f"{HOST}:{PORT}"]
IS_IOTDB = sys.argv[2:] == ["iotdb"]
T = TSDataType
PLAIN, LZ4 = TSEncoding.PLAIN, Compressor.LZ4
NAMES = ["b", "i", "l", "f", "d", "t", "ts", "dt", "bl", "s"]
TYPES = [T.BOOLEAN, T.INT32, T.INT64, T.FLOAT, T.DOUBLE]
TYPES += [T.TEXT, T.TIMESTAMP, T.DATE, T.BLOB, T.STRING]
ROW = [True, -(2**31), 2**63 - 1, 1.5, 0.1, "风 é", 1700000000123, date(2024, 2, 29), b"\0\xff", ""]
CHECKS = []


def check(function):
    CHECKS.append(function)


def ours(function):
    """IoTDB refuses these calls, or answers them otherwise."""
    if not IS_IOTDB:
        CHECKS.append(function)


def same(actual, expected):
    assert actual == expected, f"{str(actual)[:600]} is not {str(expected)[:600]}"


def refused(code, call):
    try:
        call()
    except Exception as error:  # noqa: BLE001
        return same(str(error).split(":")[0], str(code))
    raise AssertionError(f"no error {code}")


def plain(cell):
    if isinstance(cell, pd.Timestamp):
        return cell.value // 10**6
    return None if pd.isna(cell) else cell


def rows(result):
    with result:
        return [[plain(cell) for cell in row] for row in result.todf().astype(object).values]


def opened(compact=False, **options):
    session = Session(HOST, PORT, **{"zone_id": "UTC", **options})
    session.open(compact)
    return session


tree = opened()
table = TableSession(TableSessionConfig(node_urls=URLS, time_zone="UTC"))


def query(sql, session=tree):
    return rows(session.execute_query_statement(sql))


def stored(device):
    return query(f"SELECT {', '.join(NAMES)} FROM {device}")


def is_aligned(device):
    return query(f"SHOW DEVICES {device}")[0][1] == "true"


@check
def records_of_every_type():
    for prefix in ["", "aligned_"]:
        one, many, own = (f"root.py.{prefix}{name}" for name in ["one", "many", "own"])
        getattr(tree, f"insert_{prefix}record")(one, 1, NAMES, TYPES, ROW)
        lists = [2, 1], [NAMES, ["i"]], [TYPES, [T.INT32]], [ROW, [7]]
        getattr(tree, f"insert_{prefix}records")([many, many], *lists)
        getattr(tree, f"insert_{prefix}records_of_one_device")(own, *lists)
        same(stored(one), [[1, *ROW]])
        for device in [many, own]:
            same(stored(device), [[1, None, 7, *[None] * 8], [2, *ROW]])
            same(is_aligned(device), prefix != "")


@check
def records_of_strings():
    for prefix in ["", "aligned_"]:
        device = f"root.py.{prefix}strings"
        getattr(tree, f"insert_{prefix}record")(device, 0, ["l", "t"], [T.INT64, T.TEXT], [0, ""])
        names = ["l", "t", "n", "b", "w"]
        getattr(tree, f"insert_{prefix}str_record")(
            device, 1, names, ["9007199254740993", "1.50", "2", "true", "hi"]
        )
        getattr(tree, f"insert_{prefix}string_records_of_one_device")(
            device, [2, 3], [["n"], ["n", "w"]], [["2.5"], ["3", "null"]]
        )
        same(
            query(f"SELECT {', '.join(names)} FROM {device} WHERE time = 1"),
            [[1, 9007199254740993, "1.50", 2.0, True, "hi"]],
        )
        same(query(f"SELECT n, w FROM {device} WHERE time > 1"), [[2, 2.5, None], [3, 3.0, None]])
    tree.insert_aligned_str_record("root.py.new_strings", 1, ["a"], ["1"])
    same(is_aligned("root.py.new_strings"), True)


@check
def tablets_with_nulls():
    # Eight rows fill a bitmap's byte exactly, and another follows all the same.
    values = [[None if at == row else cell for at, cell in enumerate(ROW)] for row in range(8)]
    for prefix in ["", "aligned_"]:
        devices = [f"root.py.{prefix}tablet{n}" for n in range(3)]
        first, *rest = (Tablet(it, NAMES, TYPES, values, list(range(8))) for it in devices)
        getattr(tree, f"insert_{prefix}tablet")(first)
        getattr(tree, f"insert_{prefix}tablets")(rest)
        for device in devices:
            same(query(f"SELECT count(*) FROM {device}")[0].count(7), 8)
            same(
                query(f"SELECT b, i, f, t FROM {device}"),
                [[time, *(row[at] for at in [0, 1, 3, 5])] for time, row in enumerate(values)],
            )
            same(is_aligned(device), prefix != "")


@check
def numpy_tablets_and_results_of_many_pages():
    count = 23_456
    nulls = BitMap(count)
    nulls.mark(12_000)
    numbers = np.arange(count, dtype=">f8")
    columns = [numbers, np.array([f"v{n}" for n in range(count)])]
    times = np.arange(count, dtype=">i8")
    tree.insert_tablet(
        NumpyTablet("root.py.big", ["d", "t"], [T.DOUBLE, T.TEXT], columns, times, [nulls, None])
    )
    expected = [[n, None if n == 12_000 else n, f"v{n}"] for n in range(count)]
    small = opened(fetch_size=1000)
    # Two results of one connection are open at once.
    first, second = (small.execute_query_statement("SELECT d, t FROM root.py.big") for _ in "12")
    same(rows(second), expected)
    seen = []
    while first.has_next():
        record = first.next()
        seen.append([record.get_timestamp(), record.get_fields()[1].get_string_value()])
    same(seen, [[n, f"v{n}"] for n in range(count)])
    small.close()


@check
def test_calls_store_nothing():
    tablet = Tablet("root.py.test", ["i"], [T.INT32], [[1]], [1])
    tree.test_insert_tablet(tablet)
    tree.test_insert_tablets([tablet])
    tree.test_insert_record("root.py.test", 1, ["i"], [T.INT32], [1])
    tree.test_insert_records(["root.py.test"], [1], [["i"]], [[T.INT32]], [[1]])
    same(tree.check_time_series_exists("root.py.test.i"), False)


@check
def schema_calls():
    tree.set_storage_group("root.py_schema")
    refused(501, lambda: tree.set_storage_group("root.py_schema"))
    path = "root.py_schema.d.`a.'b`"
    tree.create_time_series(path, T.INT32, PLAIN, LZ4, None, {"k": "v'"}, {"u": "w"}, "other")
    refused(503, lambda: tree.create_time_series(path, T.INT32, PLAIN, LZ4))
    refused(509, lambda: tree.create_time_series("root.py_schema.a b", T.INT32, PLAIN, LZ4))
    same(
        query("SHOW TIMESERIES root.py_schema.d.*")[0][:8],
        [path, "other", "root.py_schema", "INT32", "PLAIN", "LZ4", '{"k":"v\'"}', '{"u":"w"}'],
    )
    two = [T.FLOAT, T.TEXT], [PLAIN] * 2, [LZ4] * 2
    tree.create_aligned_time_series("root.py_schema.a", ["x", "y"], *two)
    same(is_aligned("root.py_schema.a"), True)
    refused(302, lambda: tree.create_multi_time_series([path, "root.py_schema.m.y"], *two))
    same(tree.check_time_series_exists("root.py_schema.m.y"), True)
    tree.delete_time_series(["root.py_schema.a.*", path])
    same([row[0] for row in query("SHOW TIMESERIES root.py_schema.**")], ["root.py_schema.m.y"])
    tree.delete_storage_groups(["root.py_schema"])
    same(query("SHOW DATABASES root.py_schema"), [])


def template(name):
    made = Template(name, share_time=True)
    for series in ["x", "y"]:
        made.add_template(MeasurementNode(series, T.FLOAT, PLAIN, LZ4))
    return made


@check
def templates():
    tree.create_schema_template(template("py_t"))
    tree.set_schema_template("py_t", "root.py.fleet")
    tree.insert_aligned_record("root.py.fleet.d", 1, ["x"], [T.FLOAT], [1.0])
    same("py_t" in tree.show_all_templates(), True)
    same(sorted(tree.show_measurements_in_template("py_t")), ["x", "y"])
    same(tree.show_paths_template_set_on("py_t"), ["root.py.fleet"])
    same(tree.show_paths_template_using_on("py_t"), ["root.py.fleet.d"])
    same(is_aligned("root.py.fleet.d"), True)
    tree.execute_non_query_statement("DEACTIVATE DEVICE TEMPLATE FROM root.py.fleet.d")
    tree.unset_schema_template("py_t", "root.py.fleet")
    tree.drop_schema_template("py_t")
    same("py_t" in tree.show_all_templates(), False)


@ours
def template_calls_that_iotdb_has_dropped():
    tree.create_schema_template(template("py_u"))
    tree.add_measurements_in_template("py_u", ["z"], [T.TEXT], [PLAIN], [LZ4], True)
    same(tree.count_measurements_in_template("py_u"), 3)
    same([tree.is_measurement_in_template("py_u", name) for name in "zq"], [True, False])
    same(tree.is_path_exist_in_template("py_u", "x"), True)
    refused(300, lambda: tree.delete_node_in_template("py_u", "x"))


@check
def raw_and_last_queries_and_deletions():
    path = "root.py.raw.v"
    tree.insert_tablet(Tablet("root.py.raw", ["v"], [T.INT32], [[n] for n in range(9)], [*range(9)]))
    same(rows(tree.execute_raw_data_query([path], 2, 4)), [[2, 2], [3, 3]])
    same(rows(tree.execute_last_data_query([path], 0)), [[8, path, "8", "INT32"]])
    same(rows(tree.execute_last_data_query([path], 9)), [])
    tree.delete_data([path], 1)
    tree.delete_data_in_range(["root.py.raw.*"], 4, 7)
    same([time for time, _ in query("SELECT v FROM root.py.raw")], [2, 3, 8])
    same(rows(tree.execute_statement("SELECT count(v) FROM root.py.raw")), [[3]])
    same(tree.execute_statement("DELETE FROM root.py.raw.v"), None)
    same(query("SELECT nothing FROM root.py.raw"), [])


@check
def time_zones():
    zoned = opened(zone_id="Asia/Shanghai")
    insert = "INSERT INTO root.py.zone(time, v) VALUES (1970-01-02T00:00:00, {})"
    zoned.execute_non_query_statement(insert.format(1))
    zoned.set_time_zone("-01:00")
    zoned.execute_non_query_statement(insert.format(2))
    same(query("SELECT v FROM root.py.zone"), [[16 * 3_600_000, 1], [25 * 3_600_000, 2]])
    zoned.close()


@ours
def set_time_zone_and_dialect():
    session = opened()
    for sql in ["SET SQL_DIALECT = table", "SET TIME ZONE '+02:00'"]:
        session.execute_non_query_statement(sql)
    same(query("SHOW CURRENT_SQL_DIALECT", session), [["TABLE"]])
    same(query("SELECT CAST(1970-01-01T02:00:01 AS INT64)", session), [[1000]])
    session.close()


@check
def status_codes():
    refused(801, lambda: opened(password="wrong"))
    refused(700, lambda: query("SELEKT 1"))
    refused(509, lambda: tree.insert_record("root.py.a b", 1, ["v"], [T.INT32], [1]))
    refused(507, lambda: tree.insert_record("root.py.one", 1, ["i"], [T.TEXT], ["x"]))
    refused(701, lambda: query("SELECT * FROM no_database", table))


@ours
def compact_protocol():
    compact = opened(compact=True)
    compact.insert_aligned_record("root.py.compact", -(2**40), NAMES, TYPES, ROW)
    same(query(f"SELECT {', '.join(NAMES)} FROM root.py.compact", compact), [[-(2**40), *ROW]])
    same(len(query("SELECT d FROM root.py.big", compact)), 23_455)
    compact.close()


@check
def table_sessions():
    table.execute_non_query_statement("CREATE DATABASE py")
    table.execute_non_query_statement("USE py")
    kinds = [ColumnType.TAG, ColumnType.ATTRIBUTE] + [ColumnType.FIELD] * 10
    names, types = ["id", "site", *NAMES], [T.STRING] * 2 + TYPES
    table.insert(Tablet("t", names, types, [["a", "x", *ROW], [None, None, *ROW]], [1, 2], kinds))
    same(query("SELECT * FROM t ORDER BY time", table), [[1, "a", "x", *ROW], [2, None, None, *ROW]])
    count = 12_000
    columns = [np.array(["n"] * count), np.arange(count, dtype=">i4")]
    times = np.arange(count, dtype=">i8")
    table.insert(
        NumpyTablet("n", ["id", "v"], [T.STRING, T.INT32], columns, times, None, kinds[::2][:2])
    )
    same(query("SELECT v FROM n ORDER BY time", table), [[n] for n in range(count)])
    same(query("SELECT v FROM n WHERE v < 0", table), [])
    refused(550, lambda: query("SELECT * FROM absent", table))


@check
def pools():
    trees = SessionPool(PoolConfig(host=HOST, port=PORT, user_name="root", password="root"), 3, 30_000)
    tables = TableSessionPool(TableSessionPoolConfig(URLS, 3, "root", "root", database="py"))

    def write(n):
        session = trees.get_session()
        session.insert_record("root.py.pool", n, ["v"], [T.INT32], [n])
        trees.put_back(session)
        session = tables.get_session()
        session.insert(Tablet("pool", ["v"], [T.INT32], [[n]], [n], [ColumnType.FIELD]))
        session.close()

    write(0)
    with ThreadPoolExecutor(6) as threads:
        list(threads.map(write, range(1, 30)))
    same(query("SELECT count(v), sum(v) FROM root.py.pool"), [[30, 435]])
    same(query("SELECT count(v), sum(v) FROM pool", table), [[30, 435]])
    trees.close()
    tables.close()


@check
def db_api():
    connection = connect(HOST, PORT)
    cursor = connection.cursor()
    cursor.executemany(
        "INSERT INTO root.py.api(time, v) VALUES (%(time)s, %(v)s)",
        [{"time": 1, "v": 1.5}, {"time": 2, "v": 2.5}],
    )
    cursor.execute("SELECT v FROM root.py.api WHERE time < %(end)s", {"end": 9})
    same([column[0] for column in cursor.description], ["Time", "root.py.api.v"])
    same([list(row) for row in cursor.fetchall()], [[1, 1.5], [2, 2.5]])
    connection.close()


for each in CHECKS:
    try:
        each()
        print(f"check {each.__name__}: ok")
    except Exception as error:  # noqa: BLE001
        line = traceback.extract_tb(error.__traceback__)[1].lineno
        print(f"check {each.__name__}: {error!r} at line {line}")
tree.delete_storage_group("root.py")
table.execute_non_query_statement("DROP DATABASE py")
