// What rows allocated and had alive, step by step.
import type { Dataset } from "../document";
import { profile } from "../document";

export interface Curves {
  allocated: Float64Array;
  /** At the end of each step. */
  live: Float64Array;
  isEstimate: boolean;
}

export function curves(dataset: Dataset, isWanted: (row: number) => boolean): Curves {
  const steps = profile.timeline?.steps ?? 0;
  const found = { allocated: new Float64Array(steps), live: new Float64Array(steps), isEstimate: false };
  if (!dataset.series) return found;
  const { start, step, allocated, live } = dataset.series;
  for (let row = 0; row < start.length - 1; row++) {
    if (start[row] === start[row + 1] || !isWanted(row)) continue;
    found.isEstimate ||= dataset.rows.estimated[row] === 1;
    for (let point = start[row]; point < start[row + 1]; point++) {
      found.allocated[step[point]] += allocated[point];
      found.live[step[point]] += live[point];
    }
  }
  for (let at = 1; at < steps; at++) found.live[at] += found.live[at - 1];
  return found;
}

/**
 * Each row's bytes within a span of steps: those allocated in it, alive at its end, or alive at the step in it
 * where the most were. `step` is that of the last two.
 */
export function inSpan(dataset: Dataset, measure: string, first: number, last: number) {
  const bytes = new Float64Array(dataset.rows.site.length);
  let until = last;
  if (measure === "peak") {
    const levels = curves(dataset, () => true).live;
    until = levels.indexOf(Math.max(...levels.subarray(first, last + 1)), first);
  }
  if (dataset.series) {
    const { start, step, allocated, live } = dataset.series;
    const [values, since] = measure === "allocated" ? [allocated, first] : [live, 0];
    for (let row = 0; row < bytes.length; row++) {
      for (let point = start[row]; point < start[row + 1]; point++) {
        if (step[point] >= since && step[point] <= until) bytes[row] += values[point];
      }
    }
  }
  return { bytes, step: until };
}
