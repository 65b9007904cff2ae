import type { Violation } from "../workload/checker.ts";
import type { Edit } from "./program.ts";
export interface Bug extends Edit {
  name: string;
  shows: Violation["kind"];
}
export const BUGS: readonly Bug[] = [];
