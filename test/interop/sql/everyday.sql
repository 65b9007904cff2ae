-- What dashboards and operators ask every day, of a small wind farm. script.ts describes the format.
-- zone +01:00
-- drop
-- tree
DROP DATABASE root.farm
-- table
DROP DATABASE farm

-- set-up
CREATE DATABASE farm
-- table farm
CREATE TABLE turbine (site STRING TAG, id STRING TAG, model STRING ATTRIBUTE, power DOUBLE FIELD, rpm INT32 FIELD, running BOOLEAN FIELD, state STRING FIELD)
INSERT INTO turbine VALUES (2025-03-01T00:00:00, 'hill', 't1', 'V90', 410.5, 12, true, 'ok'), (2025-03-01T00:10:00, 'hill', 't1', 'V90', 455.25, 13, true, 'ok'), (2025-03-01T00:20:00, 'hill', 't1', 'V90', null, 14, true, 'ok'), (2025-03-01T01:30:00, 'hill', 't1', 'V90', 0, 0, false, 'fault: brake'), (2025-03-01T03:00:00, 'hill', 't1', 'V90', 620, 16, true, 'ok'), (2025-04-02T12:00:00, 'hill', 't1', 'V90', 300.75, null, true, null)
INSERT INTO turbine VALUES (2025-03-01T00:00:00, 'hill', 't2', 'V112', 820, 9, true, 'ok'), (2025-03-01T00:40:00, 'hill', 't2', 'V112', 905.5, 11, true, 'derated'), (2025-03-01T02:10:00, 'hill', 't2', 'V112', 760, null, true, 'ok'), (2025-03-02T08:00:00, 'hill', 't2', 'V112', 15.5, 2, false, 'fault: grid')
INSERT INTO turbine VALUES (2025-03-01T00:10:00, 'coast', 't3', 'V112', 1210, 15, true, 'ok'), (2025-03-01T01:10:00, 'coast', 't3', 'V112', 1185.5, 17, true, 'ok'), (2025-03-03T23:30:00, 'coast', 't3', 'V112', null, 1, false, 'service')
CREATE TABLE weather (site STRING TAG, wind FLOAT FIELD)
INSERT INTO weather VALUES (2025-03-01T00:00:00, 'hill', 7.5), (2025-03-01T01:00:00, 'hill', 3.2), (2025-03-01T02:00:00, 'hill', 9.1), (2025-03-01T00:10:00, 'coast', 12.4)
CREATE TABLE hourly (id STRING TAG, power DOUBLE FIELD)
-- tree
CREATE DATABASE root.farm
CREATE ALIGNED TIMESERIES root.farm.hill.t1(power DOUBLE, rpm INT32, running BOOLEAN, state TEXT)
CREATE ALIGNED TIMESERIES root.farm.hill.t2(power DOUBLE, rpm INT32, running BOOLEAN, state TEXT)
CREATE TIMESERIES root.farm.coast.t3.power WITH DATATYPE=DOUBLE TAGS(unit=kW)
CREATE TIMESERIES root.farm.coast.t3.rpm WITH DATATYPE=INT32
INSERT INTO root.farm.hill.t1(time, power, rpm, running, state) ALIGNED VALUES (2025-03-01T00:00:00, 410.5, 12, true, 'ok'), (2025-03-01T00:10:00, 455.25, 13, true, 'ok'), (2025-03-01T00:20:00, null, 14, true, 'ok'), (2025-03-01T01:30:00, 0, 0, false, 'fault: brake'), (2025-03-01T03:00:00, 620, 16, true, 'ok'), (2025-04-02T12:00:00, 300.75, null, true, null)
INSERT INTO root.farm.hill.t2(time, power, rpm, running, state) ALIGNED VALUES (2025-03-01T00:00:00, 820, 9, true, 'ok'), (2025-03-01T00:40:00, 905.5, 11, true, 'derated'), (2025-03-01T02:10:00, 760, null, true, 'ok'), (2025-03-02T08:00:00, 15.5, 2, false, 'fault: grid')
INSERT INTO root.farm.coast.t3(time, power, rpm) VALUES (2025-03-01T00:10:00, 1210, 15), (2025-03-01T01:10:00, 1185.5, 17), (2025-03-03T23:30:00, null, 1)

-- family dashboard
SELECT power FROM root.farm.hill.t1
SELECT * FROM root.farm.hill.t1 WHERE time >= 2025-03-01T00:10:00 AND time < 2025-03-02T00:00:00
SELECT power FROM root.farm.** WHERE time > now() - 36500d
SELECT power, rpm FROM root.farm.hill.t1 ORDER BY TIME DESC LIMIT 3
SELECT power / 1000 AS megawatts FROM root.farm.hill.t1
SELECT t1.power + t2.power FROM root.farm.hill
SELECT round(power * 1.341, 1) AS hp FROM root.farm.hill.t1 WHERE running = true
SELECT abs(rpm - 12) FROM root.farm.hill.t1
SELECT diff(power) FROM root.farm.hill.t1
SELECT CAST(power AS INT32) FROM root.farm.hill.t1
SELECT CASE WHEN power > 500 THEN 'high' WHEN power > 0 THEN 'low' ELSE 'off' END AS load FROM root.farm.hill.t1
SELECT state FROM root.farm.hill.t1 WHERE state LIKE 'fault%'
SELECT state FROM root.farm.hill.* WHERE state REGEXP 'fault.*' ALIGN BY DEVICE
SELECT power FROM root.farm.hill.t1 WHERE rpm BETWEEN 10 AND 14
SELECT rpm FROM root.farm.hill.t1 WHERE power IS NULL
SELECT power FROM root.farm.hill.t1 ORDER BY power DESC LIMIT 2
SELECT power, rpm, state FROM root.farm.hill.t1 SLIMIT 2 SOFFSET 1
SELECT power, rpm FROM root.farm.hill.t1 FILL(PREVIOUS)
SELECT power, rpm FROM root.farm.hill.t1 FILL(LINEAR)
SELECT LAST power FROM root.farm.**
SELECT LAST * FROM root.farm.hill.t1 ORDER BY TIMESERIES
SELECT LAST power FROM root.farm.** WHERE time >= 2025-03-02T00:00:00
SELECT last_value(power), max_time(power) FROM root.farm.** ALIGN BY DEVICE
SELECT min_value(power), avg(power), max_value(power) FROM root.farm.hill.t1
SELECT max_value(power) - min_value(power) AS spread FROM root.farm.hill.t1
SELECT stddev(power), variance(rpm) FROM root.farm.hill.t1
SELECT max_by(time, power), max_value(power) FROM root.farm.hill.t1
SELECT mode(state) FROM root.farm.hill.t1
SELECT avg(power) FROM root.farm.hill.t1 GROUP BY ([2025-03-01T00:00:00, 2025-03-01T04:00:00), 1h)
SELECT avg(power) FROM root.farm.hill.t1 GROUP BY ([2025-03-01T00:00:00, 2025-03-01T04:00:00), 30m) FILL(PREVIOUS)
SELECT avg(power) FROM root.farm.hill.t1 GROUP BY ([2025-03-01T00:00:00, 2025-03-01T04:00:00), 30m) FILL(LINEAR)
SELECT sum(power) FROM root.farm.hill.t1 GROUP BY ([2025-03-01T00:00:00, 2025-03-01T04:00:00), 30m) FILL(0)
SELECT last_value(rpm) FROM root.farm.hill.t1 GROUP BY ([2025-03-01T00:00:00, 2025-03-01T04:00:00), 30m) FILL(PREVIOUS, 30m)
SELECT avg(power) FROM root.farm.hill.t1 GROUP BY ([2025-03-01T00:00:00, 2025-03-01T04:00:00), 2h, 30m)
SELECT count(power) FROM root.farm.hill.t1 GROUP BY ((2025-03-01T00:00:00, 2025-03-01T04:00:00], 1h)
SELECT sum(power) FROM root.farm.hill.t1 GROUP BY ([2025-01-01T00:00:00, 2025-06-01T00:00:00), 1mo)
SELECT max_value(power) FROM root.farm.hill.t1 GROUP BY ([2025-03-01T00:00:00, 2025-03-01T04:00:00), 1h) HAVING max_value(power) > 400
SELECT avg(power) FROM root.farm.** GROUP BY ([2025-03-01T00:00:00, 2025-03-01T04:00:00), 1h) ALIGN BY DEVICE
SELECT sum(power) FROM root.farm.** GROUP BY LEVEL = 2
SELECT avg(power) FROM root.farm.** GROUP BY ([2025-03-01T00:00:00, 2025-03-01T04:00:00), 1h), LEVEL = 1
SELECT max_value(power) FROM root.farm.** GROUP BY TAGS(unit)
SELECT power, rpm FROM root.farm.** ORDER BY TIME DESC, DEVICE LIMIT 5 ALIGN BY DEVICE
SELECT max_value(power) FROM root.farm.** ORDER BY max_value(power) DESC LIMIT 2 ALIGN BY DEVICE
SELECT __endTime, count(rpm) FROM root.farm.hill.t1 GROUP BY SESSION(1h)
SELECT __endTime, first_value(running) FROM root.farm.hill.t1 GROUP BY VARIATION(running)
SELECT __endTime, avg(power) FROM root.farm.hill.t1 GROUP BY CONDITION(rpm > 10, KEEP >= 2)
SELECT avg(power) FROM root.farm.hill.t1 GROUP BY COUNT(power, 2)

-- family housekeeping
SELECT count(*) FROM root.farm.**
SELECT count(*) FROM root.farm.** GROUP BY LEVEL = 1
SELECT count_time(*) FROM root.farm.hill.* ALIGN BY DEVICE
SELECT min_time(power), max_time(power), time_duration(power) FROM root.farm.hill.t1
SELECT max_value(power) INTO root.farm.hourly.t1(peak) FROM root.farm.hill.t1 GROUP BY ([2025-03-01T00:00:00, 2025-03-01T04:00:00), 1h)
SELECT peak FROM root.farm.hourly.t1
DELETE FROM root.farm.hourly.t1.peak WHERE time < 2025-03-01T01:00:00
SELECT count(peak) FROM root.farm.hourly.t1
DELETE TIMESERIES root.farm.hourly.**
COUNT TIMESERIES root.farm.**
COUNT TIMESERIES root.farm.** GROUP BY LEVEL = 2
COUNT TIMESERIES root.farm.** WHERE TAGS(unit) = 'kW'
COUNT DEVICES root.farm.**
COUNT DATABASES root.farm
COUNT NODES root.farm.** LEVEL = 2
SHOW DEVICES root.farm.**
SHOW CHILD PATHS root.farm
SHOW CHILD NODES root.farm.hill

-- table farm
-- family dashboard
SELECT 1
SELECT * FROM turbine WHERE id = 't1' ORDER BY time
SELECT time, id, power FROM turbine WHERE time > now() - 36500d AND site = 'hill'
SELECT time, power / 1000 AS megawatts FROM turbine WHERE id = 't2' ORDER BY time DESC LIMIT 2
SELECT t.time, t.power FROM turbine t WHERE t.model = 'V112' AND t.running
SELECT id, round(power * 1.341, 1), abs(rpm - 12) FROM turbine
SELECT id, coalesce(state, 'unknown'), upper(site) || '/' || id FROM turbine
SELECT time, id, CASE WHEN power > 800 THEN 'high' WHEN power > 0 THEN 'low' ELSE 'off' END AS load FROM turbine
SELECT time, CAST(power AS INT32) FROM turbine WHERE id IN ('t1', 't3')
SELECT time, id, substring(state, 8) AS cause FROM turbine WHERE state LIKE 'fault%'
SELECT time, diff(power) FROM turbine WHERE site = 'hill' AND id = 't1'
SELECT time, id, power FROM turbine ORDER BY power DESC LIMIT 3
SELECT time, id FROM turbine ORDER BY time, id OFFSET 4 LIMIT 4
SELECT id, last(time), last_by(power, time) FROM turbine GROUP BY id
SELECT id, first(power), last(power) FROM turbine GROUP BY id ORDER BY id
SELECT site, min(power), avg(power), max(power), stddev(power) FROM turbine GROUP BY site
SELECT id, max(power) - min(power) AS spread FROM turbine GROUP BY id ORDER BY spread DESC
SELECT id, max_by(time, power) FROM turbine GROUP BY id
SELECT id, 100.0 * count_if(running) / count(*) AS availability FROM turbine GROUP BY id
SELECT id, avg(power) FROM turbine GROUP BY id HAVING avg(power) > 500
SELECT state, count(*) AS n FROM turbine GROUP BY state ORDER BY n DESC, state
SELECT floor(power / 250) * 250 AS bucket, count(*) FROM turbine GROUP BY 1 ORDER BY 1
SELECT date_bin(1h, time) AS hour_start, id, avg(power) FROM turbine GROUP BY 1, id ORDER BY 1, id
SELECT date_bin(1d, time, 2025-01-01T00:00:00) AS local_day, sum(power) FROM turbine GROUP BY 1
SELECT date_bin(1mo, time, 2025-01-01T00:00:00), count(*) FROM turbine GROUP BY 1
SELECT EXTRACT(HOUR FROM time), avg(power) FROM turbine GROUP BY 1
SELECT date_bin_gapfill(1h, time), id, avg(power) FROM turbine WHERE time >= 2025-03-01T00:00:00 AND time < 2025-03-01T04:00:00 GROUP BY 1, id
SELECT date_bin_gapfill(30m, time), id, last(rpm) FROM turbine WHERE time >= 2025-03-01T00:00:00 AND time < 2025-03-01T04:00:00 GROUP BY 1, id FILL METHOD PREVIOUS FILL_GROUP 2
SELECT date_bin_gapfill(30m, time), avg(power) FROM turbine WHERE time >= 2025-03-01T00:00:00 AND time < 2025-03-01T04:00:00 AND id = 't1' GROUP BY 1 FILL METHOD LINEAR ORDER BY 1
SELECT time, power FROM turbine WHERE id = 't1' FILL METHOD CONSTANT 0
SELECT window_start, avg(power) FROM HOP(DATA => turbine, SLIDE => 30m, SIZE => 1h) GROUP BY window_start
SELECT id, window_start, window_end, count(*) FROM SESSION(DATA => turbine PARTITION BY id ORDER BY time, GAP => 1h) GROUP BY id, window_start, window_end
SELECT t.time, t.id, t.power, w.wind FROM turbine t JOIN weather w ON t.time = w.time AND t.site = w.site
SELECT t.time, t.id, w.wind FROM turbine t LEFT JOIN weather w ON t.time = w.time AND t.site = w.site
SELECT t.time, t.id, t.power, w.wind FROM turbine t ASOF JOIN weather w ON t.site = w.site AND t.time >= w.time
SELECT time, a.power - b.power FROM (SELECT time, power FROM turbine WHERE id = 't1') a FULL JOIN (SELECT time, power FROM turbine WHERE id = 't2') b USING (time)
SELECT time, id FROM turbine WHERE power > (SELECT avg(power) FROM turbine)
SELECT DISTINCT id FROM turbine WHERE site IN (SELECT site FROM weather WHERE wind > 10)
WITH peaks AS (SELECT site, id, max(power) AS peak FROM turbine GROUP BY site, id) SELECT site, sum(peak) FROM peaks GROUP BY site
SELECT time, id, power - lag(power) OVER (PARTITION BY id ORDER BY time) AS change FROM turbine
SELECT time, id, avg(power) OVER (PARTITION BY id ORDER BY time ROWS 2 PRECEDING) FROM turbine
SELECT time, id, sum(power) OVER (PARTITION BY id ORDER BY time) AS total FROM turbine
SELECT id, max(power), rank() OVER (ORDER BY max(power) DESC) FROM turbine GROUP BY id

-- family housekeeping
SELECT count(*), count(power), count(DISTINCT id), min(time), max(time) FROM turbine
SELECT DISTINCT site, id, model FROM turbine ORDER BY site, id
SELECT id, count(*) - count(power) AS missing FROM turbine GROUP BY id
SELECT id FROM turbine GROUP BY id HAVING max(time) < 2025-04-01T00:00:00
SELECT 'turbine' AS name, count(*) FROM turbine UNION ALL SELECT 'weather', count(*) FROM weather
SELECT id FROM turbine EXCEPT SELECT id FROM turbine WHERE state LIKE 'fault%'
INSERT INTO hourly SELECT date_bin(1h, time), id, max(power) FROM turbine WHERE power IS NOT NULL GROUP BY 1, id
SELECT * FROM hourly
DELETE FROM hourly WHERE time < 2025-03-02T00:00:00
SELECT count(*) FROM hourly
SHOW TABLES
DESC turbine
SHOW DEVICES FROM turbine WHERE site = 'hill'
COUNT DEVICES FROM turbine
SELECT table_name FROM information_schema.tables WHERE database = 'farm'
SELECT column_name, datatype, category FROM information_schema.columns WHERE database = 'farm' AND table_name = 'weather'
