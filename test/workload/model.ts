/** The plain model: a map from cell to value. */
import type { Cells, Claim, Point, Removal, Write } from "./history.ts";

export const cellOf = ({ model, series, time }: Point): string => `${model} ${series} @${time}`;
export const idOf = (point: Point): string => `${cellOf(point)} = ${point.value}`;

export const isClaimed = (claims: Claim[], { series, value }: Point): boolean =>
  claims.some((it) => series.startsWith(it.prefix) && value >= it.first && value <= it.last);

/** The latest point of each cell. */
export class Grid extends Map<string, Point> {
  write(points: Point[]): this {
    for (const point of points) this.set(cellOf(point), point);
    return this;
  }

  /** Gives what it took. */
  remove({ prefix, from, to }: Cells): Point[] {
    const taken = [...this.values()].filter(
      ({ series, time }) => series.startsWith(prefix) && time >= from && time <= to,
    );
    for (const point of taken) this.delete(cellOf(point));
    return taken;
  }
}

export class Expected {
  /** The last acknowledged point of each cell that has not been removed since. */
  readonly survivors = new Grid();
  /** The points that a DELETE took from cells that have not been written since. */
  readonly deleted = new Grid();
  readonly acknowledged: Point[] = [];
  /** By `idOf`, for every point that was ever sent. */
  readonly outcomes = new Map<string, Write["outcome"]>();

  apply(change: Write | Removal): void {
    if (change.kind !== "write") {
      const taken = this.survivors.remove(change);
      if (change.kind === "deletion") this.deleted.write(taken);
      // A redrive from a dropped database can no longer tell what was deleted in it.
      else this.deleted.remove(change);
      return;
    }
    for (const point of change.points) this.outcomes.set(idOf(point), change.outcome);
    if (change.outcome !== "acknowledged") return;
    this.acknowledged.push(...change.points);
    this.survivors.write(change.points);
    for (const point of change.points) this.deleted.delete(cellOf(point));
  }
}
