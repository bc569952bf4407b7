// The lines of a table: functions, lines of code, or the names of a dimension, with their figures.
import { quickselect } from "d3-array";
import type { Dimension } from "../document";
import { profile } from "../document";
import type { State } from "../state";
import { NONE, withPick } from "../state";
import type { Numbers } from "./paths";
import type { Scene } from "./scene";
import { BELOW, BELOW_MATCH, BELOW_SITE, IMPORT, PLACE, SEARCH, SITE } from "./scene";
import type { SiteKeys, Sum } from "./sums";
import { FUNCTIONS, rowKeys, SITES, sumInclusive, sumRows, total } from "./sums";

const { functions, sites } = profile;

export interface Label {
  name: string;
  where?: string;
  code?: string;
  style: string;
}

/** One way to group rows. */
export interface Grouping {
  id: string;
  title: string;
  count: number;
  /** For each row. */
  keys: Numbers;
  /** For places in the code, which also have figures for all that they call. */
  siteKeys?: SiteKeys;
  /** Only own figures are wanted. */
  isOwnOnly?: boolean;
  /** A table is not narrowed by its own pick, so that the others stay within reach. */
  overlooked: number;
  selected: number;
  label: (key: number) => Label;
  /** The change that selects a key, or with NONE, none. */
  select: (key: number) => Partial<State>;
}

export function functionLabel(key: number): Label {
  return { name: functions.name[key], where: functions.where[key], style: functions.role[key] };
}

export function siteLabel(key: number): Label {
  const name = functions.short[sites.function[key]];
  return {
    name: sites.expression[key] ? "" : name,
    where: sites.where[key],
    code: sites.expression[key],
    style: "own",
  };
}

export function byFunction({ dataset, state }: Scene): Grouping {
  return {
    id: "function",
    title: "Function",
    count: functions.name.length,
    keys: rowKeys(dataset, FUNCTIONS),
    siteKeys: FUNCTIONS,
    overlooked: PLACE,
    selected: state.site === NONE ? state.function : sites.function[state.site],
    label: functionLabel,
    select: (key) => ({ function: key, site: NONE, zoom: "" }),
  };
}

/** If a function is selected, only its lines. */
export function bySite({ dataset, state }: Scene): Grouping {
  return {
    id: "site",
    title: "Line",
    count: sites.line.length,
    keys: dataset.rows.site,
    siteKeys: SITES,
    overlooked: SITE | BELOW_SITE,
    selected: state.site,
    label: siteLabel,
    select: (site) => ({ site, zoom: "" }),
  };
}

export function byDimension({ picks, state }: Scene, { id, title, names, index }: Dimension): Grouping {
  const pick = picks.find(({ dimension }) => dimension.id === id);
  return {
    id,
    title,
    count: names.length,
    keys: index,
    overlooked: pick?.reason ?? 0,
    selected: pick ? names.indexOf(pick.name) : NONE,
    label: (key) => ({ name: names[key] || "(none)", style: id === "type" ? "type" : "own" }),
    select: (key) => withPick(state, id, names[key]),
  };
}

/** All that the measure can be grouped by. The first is its default. */
export function groupings(scene: Scene): Grouping[] {
  const named = scene.dataset.dimensions.map((dimension) => byDimension(scene, dimension));
  const isHolder = ({ id }: Grouping) => id === "holder";
  return [
    ...named.filter(isHolder),
    byFunction(scene),
    bySite(scene),
    ...named.filter((one) => !isHolder(one)),
  ];
}

export class Listing {
  /** For each of the scene's columns. */
  readonly own: Sum[];
  /** Of the scene's unit. Null where it would say the same as `own`. */
  readonly inclusive: Sum | null = null;
  readonly keys: number[] = [];
  readonly scene: Scene;
  readonly grouping: Grouping;

  constructor(scene: Scene, grouping: Grouping) {
    this.scene = scene;
    this.grouping = grouping;
    const { overlooked, keys, siteKeys, count } = grouping;
    this.own = scene.columns.map(({ values }) => sumRows(scene, overlooked, keys, count, values));
    // In a difference, callers are whole functions.
    const isByCaller = siteKeys && !(scene.measure.isDifference && grouping.id === "site");
    if (scene.hasCallers && isByCaller && !grouping.isOwnOnly) {
      this.inclusive = sumInclusive(scene, overlooked | BELOW, siteKeys);
    } else if (scene.hasCallers && !siteKeys && (scene.function !== NONE || scene.search)) {
      this.inclusive = sumRows(scene, overlooked | BELOW, keys, count);
    }
    const isListed = new Uint8Array(count);
    for (const { values } of this.own.filter((_, at) => !scene.columns[at].isUnsigned)) {
      for (let key = 0; key < count; key++) if (values[key]) isListed[key] = 1;
    }
    const inclusive = this.inclusive?.values;
    for (let key = 0; key < count; key++) {
      if (isListed[key] || (inclusive?.[key] && this.isListedAsCaller(key))) this.keys.push(key);
    }
  }

  private isListedAsCaller(key: number): boolean {
    const { id, siteKeys } = this.grouping;
    const { state, matches } = this.scene;
    if (!siteKeys) return true;
    const owner = id === "site" ? sites.function[key] : key;
    if (id === "site" && state.function !== NONE && owner !== state.function) return false;
    return functions.role[owner] !== "marker" && (matches?.byFunction[owner] ?? true);
  }

  /** What own and inclusive percentages are of. As in the text report, they include imports. */
  totals(): [number, number] {
    const unsearched = this.grouping.overlooked | IMPORT | SEARCH | BELOW_MATCH;
    return [total(this.scene, unsearched)[0], total(this.scene, unsearched | BELOW)[0]];
  }

  get ownUnit(): Sum {
    return this.own[this.scene.columns.indexOf(this.scene.unit)];
  }

  /** A selected function may have nothing of its own, so its parts are ordered by all that they have. */
  get defaultSort(): string {
    const isOfFunction = this.scene.function !== NONE && this.grouping.id !== "function";
    return this.inclusive && isOfFunction ? "inclusive" : this.scene.unit.id;
  }

  hasSort(sort: string): boolean {
    return (
      sort === "name" ||
      (sort === "inclusive" ? Boolean(this.inclusive) : this.scene.columns.some(({ id }) => id === sort))
    );
  }

  /** The first keys in order: names from A, and figures from the largest, whichever their sign. */
  first(limit: number, sort = this.defaultSort, isReversed = false): number[] {
    const sign = isReversed ? -1 : 1;
    const second = (this.inclusive ?? this.ownUnit).values;
    let compare: (a: number, b: number) => number;
    if (sort === "name") {
      const names = new Map(this.keys.map((key) => [key, Object.values(this.grouping.label(key)).join(" ")]));
      compare = (a, b) => sign * ((names.get(a) as string) < (names.get(b) as string) ? -1 : 1);
    } else {
      const values = this.own[this.scene.columns.findIndex(({ id }) => id === sort)]?.values ?? second;
      const own = this.ownUnit.values;
      compare = (a, b) =>
        sign *
        (Math.abs(values[b]) - Math.abs(values[a]) ||
          Math.abs(second[b]) - Math.abs(second[a]) ||
          own[b] - own[a] ||
          a - b);
    }
    const keys = this.keys.slice();
    if (limit < keys.length)
      quickselect(keys, limit, 0, keys.length - 1, (a, b) => (a === b ? 0 : compare(Number(a), Number(b))));
    return keys.slice(0, limit).sort(compare);
  }
}
