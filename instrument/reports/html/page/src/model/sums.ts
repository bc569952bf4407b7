// Sums of the selected rows, by any key: those that a key made itself, and with all that it calls.
// These loops run over every row or path at each keystroke, so they read arrays and call nothing.
import type { Dataset } from "../document";
import { profile } from "../document";
import type { Numbers } from "./paths";
import { outermostKeys, sumUpward } from "./paths";
import { oncePer } from "./remember";
import type { Column, Scene } from "./scene";

export interface Sum {
  values: Float64Array;
  /** Nonzero where a value includes an estimate. */
  estimates: Numbers;
}

/** A key for each site, such as its function, and how many keys there are. */
export interface SiteKeys {
  of: Numbers;
  count: number;
}

const { sites, functions } = profile;
export const FUNCTIONS: SiteKeys = { of: sites.function, count: functions.name.length };
export const SITES: SiteKeys = {
  of: Int32Array.from(sites.line, (_, site) => site),
  count: sites.line.length,
};

const keysIn = oncePer(({ rows, paths }: Dataset) => ({
  ofRows: oncePer(({ of }: SiteKeys) => Int32Array.from(rows.site, (site) => of[site])),
  ofPaths: oncePer(({ of, count }: SiteKeys) =>
    outermostKeys(paths.parent, (path) => of[paths.site[path]], count),
  ),
}));
const hasEstimates = oncePer(
  (dataset: Dataset) => dataset.rows.estimated.includes(1) || dataset.rows.sampled.includes(1),
);

export const rowKeys = (dataset: Dataset, keys: SiteKeys): Numbers => keysIn(dataset).ofRows(keys);

export function sumRows(
  scene: Scene,
  overlooked: number,
  keys: Numbers,
  count: number,
  rowValues = scene.unit.values,
  isByCallers = false,
): Sum {
  const { reasons } = scene;
  const { estimated, sampled } = scene.dataset.rows;
  const values = new Float64Array(count);
  const estimates = new Uint8Array(count);
  for (let row = 0; row < reasons.length; row++) {
    if (reasons[row] & ~overlooked || !rowValues[row]) continue;
    values[keys[row]] += rowValues[row];
    if (estimated[row] || (isByCallers && sampled[row])) estimates[keys[row]] = 1;
  }
  return { values, estimates };
}

export const sumOwn = (scene: Scene, overlooked: number, keys: SiteKeys): Sum =>
  sumRows(scene, overlooked, rowKeys(scene.dataset, keys), keys.count);

/** With `required`, only of the rows that have those reasons. */
export function total(
  scene: Scene,
  overlooked: number,
  { values }: Column = scene.unit,
  required = 0,
): [number, boolean] {
  const { reasons } = scene;
  const { estimated } = scene.dataset.rows;
  let sum = 0;
  let isEstimate = false;
  for (let row = 0; row < reasons.length; row++) {
    if ((reasons[row] & ~overlooked) !== required || !values[row]) continue;
    sum += values[row];
    if (estimated[row]) isEstimate = true;
  }
  return [sum, isEstimate];
}

/** For each node of a tree, the sum of its rows and of all below it. */
export function sumTree(
  scene: Scene,
  overlooked: number,
  parent: Numbers,
  nodeOf: Numbers,
  rowValues = scene.unit.values,
): Sum {
  const { values, estimates } = sumRows(scene, overlooked, nodeOf, parent.length, rowValues, true);
  return {
    values: sumUpward(parent, values),
    estimates: hasEstimates(scene.dataset) ? sumUpward(parent, new Float64Array(estimates)) : estimates,
  };
}

/** Each key with all that was made below any site that has it. */
export function sumInclusive(scene: Scene, overlooked: number, keys: SiteKeys): Sum {
  const { paths, rows } = scene.dataset;
  const below = sumTree(scene, overlooked, paths.parent, rows.path);
  const keyOf = keysIn(scene.dataset).ofPaths(keys);
  const values = new Float64Array(keys.count);
  const estimates = new Uint8Array(keys.count);
  for (let path = 0; path < keyOf.length; path++) {
    if (!below.values[path] || keyOf[path] < 0) continue;
    values[keyOf[path]] += below.values[path];
    if (below.estimates[path]) estimates[keyOf[path]] = 1;
  }
  return { values, estimates };
}
