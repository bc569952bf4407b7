// The one selection that every panel follows: which rows it has, and which figures they count with.
import type { Dataset, Dimension, Measure, Quantity } from "../document";
import { profile } from "../document";
import { figure, noun } from "../format";
import type { State } from "../state";
import { NONE } from "../state";
import type { Numbers } from "./paths";
import { atOrBelow } from "./paths";
import { oncePer, remembering } from "./remember";
import { inSpan } from "./series";

/** The reasons for which a row is left out. A panel can overlook some, as a table does its own pick. */
export const IMPORT = 1;
export const SEARCH = 2;
export const FUNCTION = 4;
export const SITE = 8;
/** The row is below the selected function, line or a match, and is not its own. */
const BELOW_FUNCTION = 16;
export const BELOW_SITE = 32;
export const BELOW_MATCH = 64;
const FIRST_PICK = 128;
export const BELOW = BELOW_FUNCTION | BELOW_SITE | BELOW_MATCH;
export const PLACE = FUNCTION | SITE | BELOW_FUNCTION | BELOW_SITE;

export interface Column extends Quantity {
  values: Numbers;
  blockValues?: Numbers;
}

const { functions, sites } = profile;
const zeros = oncePer((dataset: Dataset) => new Float64Array(dataset.rows.site.length));
const functionsOfPaths = oncePer(({ paths }: Dataset) =>
  Int32Array.from(paths.site, (site) => sites.function[site]),
);
const spanOf = remembering(inSpan);
const lowerCase = oncePer((texts: string[]) => texts.map((text) => text.toLowerCase()));

/** Files match by their names and nearest folders, so that a home directory does not match everything. */
const searchTexts = oncePer((names: string[]) =>
  names.map((name, at) => `${name}\n${functions.file[at].split("/").slice(-3).join("/")}`.toLowerCase()),
);

const matchesOf = remembering((dataset: Dataset, search: string) => {
  const test = (text: string) => text.includes(search);
  const types = dataset.dimensions.find(({ id }) => id === "type");
  const byFunction = searchTexts(functions.name).map(test);
  const byType = types ? lowerCase(types.names).map(test) : [];
  const below = atOrBelow(
    dataset.paths.parent,
    functionsOfPaths(dataset),
    Uint8Array.from(byFunction, Number),
  );
  const { site, path } = dataset.rows;
  const reasons = new Uint8Array(site.length);
  for (let row = 0; row < site.length; row++) {
    if (byFunction[sites.function[site[row]]] || (types && byType[types.index[row]])) continue;
    reasons[row] = below[path[row]] ? BELOW_MATCH : SEARCH | BELOW_MATCH;
  }
  return { byFunction, byType, reasons };
});

function only(wanted: number, count: number): Uint8Array {
  const flags = new Uint8Array(count);
  flags[wanted] = 1;
  return flags;
}

const belowFunction = remembering((dataset: Dataset, wanted: number) =>
  atOrBelow(dataset.paths.parent, functionsOfPaths(dataset), only(wanted, functions.name.length)),
);
const belowSite = remembering(({ paths }: Dataset, wanted: number) =>
  atOrBelow(paths.parent, Int32Array.from(paths.site), only(wanted, sites.line.length)),
);

export class Scene {
  readonly state: State;
  readonly measure: Measure;
  readonly dataset: Dataset;
  readonly columns: Column[];
  /** What the graph and the percentages go by. */
  readonly unit: Column;
  /** The picks that this measure has dimensions for, and the reason that each gives. */
  readonly picks: { dimension: Dimension; name: string; reason: number }[];
  readonly span: { first: number; last: number; step: number } | null = null;
  readonly search: string;
  readonly matches: ReturnType<typeof matchesOf> | null;
  /** For each row, why it is left out. */
  readonly reasons: Int32Array;

  constructor(state: State) {
    this.state = state;
    const measure = profile.measures.find(({ id }) => id === state.measure) ?? profile.measures[0];
    const needsProcesses = state.by === "process" || "process" in state.picks;
    const dataset = profile.datasets[(needsProcesses && measure.processDataset) || measure.dataset];
    this.measure = measure;
    this.dataset = dataset;
    this.columns = measure.quantities.map((quantity) => ({
      ...quantity,
      values: dataset.values[quantity.column] ?? zeros(dataset),
      blockValues: dataset.values[quantity.blocks ?? ""],
    }));
    if (state.span && this.followsTime) {
      // Only bytes are recorded over time.
      const { bytes, step } = spanOf(dataset, measure.id, ...state.span);
      this.columns = [{ ...this.columns[0], values: bytes }];
      this.span = { first: state.span[0], last: state.span[1], step };
    }
    this.unit = this.columns.find(({ id, isOwnOnly }) => id === state.unit && !isOwnOnly) ?? this.columns[0];
    this.picks = dataset.dimensions
      .filter(({ id }) => Object.hasOwn(state.picks, id))
      .map((dimension, at) => ({ dimension, name: state.picks[dimension.id], reason: FIRST_PICK << at }));
    this.search = state.search.trim().toLowerCase();
    this.matches = this.search ? matchesOf(dataset, this.search) : null;
    this.reasons = this.findReasons();
  }

  /** Is the same for two scenes whose rows and figures differ only by the function or line. */
  get filterKey(): string {
    const { measure, unit, span, state, dataset } = this;
    return JSON.stringify([
      measure.id,
      unit.id,
      span,
      state.imports,
      this.search,
      state.picks,
      dataset === profile.datasets[measure.dataset],
    ]);
  }

  private findReasons(): Int32Array {
    const { state, dataset, matches } = this;
    const { site, path, importing } = dataset.rows;
    const reasons = new Int32Array(site.length);
    const mark = (reason: number, applies: (row: number) => unknown) => {
      for (let row = 0; row < reasons.length; row++) if (applies(row)) reasons[row] |= reason;
    };
    if (this.measure.foldsImports && !state.imports) mark(IMPORT, (row) => importing[row]);
    for (const { dimension, name, reason } of this.picks) {
      const wanted = dimension.names.indexOf(name);
      mark(reason, (row) => dimension.index[row] !== wanted);
    }
    if (state.function !== NONE) {
      const below = belowFunction(dataset, state.function);
      const isOwn = (row: number) => sites.function[site[row]] === state.function;
      mark(FUNCTION, (row) => !below[path[row]] && !isOwn(row));
      if (functions.role[state.function] !== "holder") mark(BELOW_FUNCTION, (row) => !isOwn(row));
    }
    if (state.site !== NONE) {
      const below = belowSite(dataset, state.site);
      mark(SITE, (row) => !below[path[row]] && site[row] !== state.site);
      mark(BELOW_SITE, (row) => site[row] !== state.site);
    }
    if (matches) {
      // What a matching holder holds is all that it has of its own.
      const kept = this.isOfHolders ? SEARCH : SEARCH | BELOW_MATCH;
      for (let row = 0; row < reasons.length; row++) reasons[row] |= matches.reasons[row] & kept;
    }
    return reasons;
  }

  /** Whether paths are of references, and not of calls. */
  get isOfHolders(): boolean {
    const first = this.dataset.paths.site[0];
    return first !== undefined && functions.role[sites.function[first]] === "holder";
  }

  get hasCallers(): boolean {
    return profile.hasStacks && !this.isOfHolders;
  }

  get followsTime(): boolean {
    return Boolean(this.dataset.series && this.measure.balance);
  }

  /** The selected function, or that of the selected line. */
  get function(): number {
    return this.state.site === NONE ? this.state.function : sites.function[this.state.site];
  }

  get hasSelection(): boolean {
    return this.function !== NONE || this.picks.length > 0 || this.search !== "";
  }

  /** Whether a row is in the selection, if some reasons are overlooked. */
  test(overlooked: number): (row: number) => boolean {
    const { reasons } = this;
    return (row) => (reasons[row] & ~overlooked) === 0;
  }

  figure(value: number, isEstimate: boolean, column: Quantity = this.unit): string {
    const hasSign = this.measure.isGrowth && !column.isUnsigned;
    const mark = isEstimate && column.unit === "bytes" ? "~" : "";
    return mark + figure(value, column.unit, this.state.exact, hasSign);
  }

  /** A figure with its noun. */
  phrase(value: number, isEstimate: boolean, column: Quantity = this.unit): string {
    return this.figure(value, isEstimate, column) + noun(value, column.unit, this.state.exact);
  }
}
