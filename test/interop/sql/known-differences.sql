-- The data of the examples in known-differences.ts; script.ts describes the format.
-- drop
-- tree
DROP DATABASE root.known
-- table
DROP DATABASE known

-- set-up
CREATE DATABASE known
-- table known
CREATE TABLE m (id STRING TAG, n INT32 FIELD, d DOUBLE FIELD, s STRING FIELD, ok BOOLEAN FIELD, big INT64 FIELD)
INSERT INTO m VALUES (1, 'a', 1, 1.5, 'x', false, 9007199254740993), (2, 'a', null, 2.5, null, true, null), (3, 'a', null, null, 'y', null, null)
INSERT INTO m VALUES (1, 'b', 4, 1, '', false, null), (4, 'b', 5, 1, 'p', true, null)
CREATE TABLE e (id STRING TAG, n INT32 FIELD)
INSERT INTO e VALUES (2, 'a', 1), (9, 'a', 7), (3, 'b', 2), (5, 'b', 2)
CREATE TABLE r (id STRING TAG, n INT32 FIELD)
INSERT INTO r VALUES (2, 'b', 1)
CREATE TABLE w (n INT32 FIELD, s STRING FIELD)
INSERT INTO w VALUES (1, 1, 'x'), (2, null, 'x'), (3, null, 'x'), (4, null, 'x'), (5, null, 'x')
CREATE TABLE months (id STRING TAG, n INT32 FIELD)
INSERT INTO months VALUES (1704067200000, 'a', 1), (1709247600000, 'a', 1), (1711839600000, 'a', 1), (1711843200000, 'a', 1)
CREATE TABLE wide (big INT64 FIELD, n INT32 FIELD, dt DATE FIELD)
INSERT INTO wide VALUES (1, 9007199254740992, 1, '2023-12-30'), (2, null, 1, null), (3, 9007199254740994, 1, '2024-01-01')
-- tree
INSERT INTO root.known.c(time, n) VALUES (1706746800000, 1)
CREATE TIMESERIES root.known.a.s WITH DATATYPE=STRING
INSERT INTO root.known.a(time, n, s) VALUES (1, 1, 'x'), (2, 2, 'x')
INSERT INTO root.known.b(time, n) VALUES (1, 3)
