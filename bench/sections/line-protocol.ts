import type { Section } from "../section.ts";
import {
  type Contender,
  checked,
  sumOf,
  sustainedWrites,
  withWorker,
} from "../support/contender.ts";
import { Headrace } from "../support/headrace.ts";
import { withInfluxdb } from "../support/influxdb.ts";
import { LINES_DATABASE, LINES_TABLE, lines, SENSORS } from "../support/sensors.ts";

/** Lines go into the table model. */
class HeadraceTable extends Headrace {
  override async pointsStored(): Promise<number> {
    const counts = Array.from({ length: SENSORS }, (_, sensor) => `count(s${sensor})`);
    const sql = `SELECT ${counts.join()} FROM ${LINES_DATABASE}.${LINES_TABLE}`;
    return sumOf((await this.sql(sql, "table")).flat());
  }
}

export const lineProtocol: Section = {
  name: "line-protocol",
  summary: "batches of 1,000 lines of 10 fields, beside InfluxDB 1.x; both sync before they answer",
  fullOnly: true,
  async run(effort) {
    const measure = (it: Contender) => sustainedWrites(it, lines(), effort.sustained);
    const against = { name: "InfluxDB", ...(await withInfluxdb(measure)) };
    const written = await withWorker({}, (url) => checked(new HeadraceTable(url), measure));
    const ours = { name: "Headrace", ...written };
    return [{ name: "lines in", unit: "M points/s", ours, against, target: { atLeast: 1 } }];
  },
};
