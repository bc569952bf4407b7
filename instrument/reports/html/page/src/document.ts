// The data that documents.py puts in the page. Tables are in columns, and refer to each other by index.

export type Unit = "bytes" | "nanoseconds" | "objects" | "blocks" | "samples" | "calls";
export type Role = "own" | "library" | "marker" | "holder";

export interface Quantity {
  id: string;
  title: string;
  unit: Unit;
  /** A key of `Dataset.values`. A column of zeros is left out. */
  column: string;
  /** The column that is shown, in parentheses, where there are no objects. */
  blocks?: string;
  /** It makes no sense as a sum over callees, so the graph cannot be drawn by it. */
  isOwnOnly?: boolean;
  /** It is a size, among changes. */
  isUnsigned?: boolean;
}

/** Text, and the name of its style. */
export type Word = [string, string];
/** Text, or bytes with whether they are an estimate and "+" for a change. */
export type Cell = string | [number, boolean, string];
export type Block =
  | { words: Word[] }
  | { titles: string[]; hasHeading: boolean; lines: { cells: Cell[]; words: Word[]; style: string }[] };

export interface Measure {
  id: string;
  title: string;
  heading: string;
  dataset: string;
  /** The same rows, apart for each process. */
  processDataset?: string;
  quantities: Quantity[];
  /** Megabytes and their words: the total, then each part. */
  balance?: { parts: [number, string][]; remarks: string[] };
  /** The verdicts and tables of the text report. */
  summary?: Block[];
  foldsImports?: boolean;
  isGrowth?: boolean;
  isDifference?: boolean;
}

export interface Dimension {
  id: string;
  title: string;
  names: string[];
  /** For each row, an index into `names`. */
  index: number[];
}

export interface Dataset {
  /** A path is a site below a parent path, which has a lower index, or is -1. */
  paths: { parent: number[]; site: number[]; folded: number[] };
  /** A row's paths go on below its site if library code was running there. */
  rows: {
    site: number[];
    path: number[];
    foldedPath: number[];
    importing: number[];
    estimated: number[];
    sampled: number[];
  };
  values: Record<string, number[] | undefined>;
  dimensions: Dimension[];
  /** Row n has the points from `start[n]` up to `start[n + 1]`. `live` is a change. */
  series?: { start: number[]; step: number[]; allocated: number[]; live: number[] };
  /** Some processes have only their totals and heaviest rows. */
  isOutline?: boolean;
}

/** Text and code, in turn. */
export type Sentence = string[];

export interface Finding {
  kind: string;
  /** Null if the change saves time instead. */
  saving: number | null;
  estimated: boolean;
  evidence: Sentence;
  change: Sentence;
  holder: string;
  /** Indexes into `sites`, or -1: the holder's last step that the peak's holders list, and the place to change. */
  step: number;
  site: number;
}

export interface Explanation {
  opening: Sentence;
  footprint: number;
  findings: Finding[];
  /** It stands in for the findings, if there are none. */
  verdict: string;
  restTitle: string;
  rest: { bytes: number; estimated: boolean; name: string; site: number }[];
  checked: Sentence[];
  leftOut: Sentence[];
}

export interface Profile {
  run: string;
  filters: string[];
  alerts: string[];
  notes: string[];
  /** Sentences on types such as <buffer>, and on holders such as <garbage>. */
  legend: Record<string, string>;
  groups: Record<string, string>;
  nothing: string;
  hasStacks: boolean;
  functions: { name: string[]; short: string[]; where: string[]; file: string[]; role: Role[] };
  sites: {
    function: number[];
    where: string[];
    expression: string[];
    /** An index into `sources`, or -1. */
    source: number[];
    line: number[];
    /** In UTF-8 bytes. */
    column: (number | null)[];
    endLine: number[];
    endColumn: (number | null)[];
  };
  sources: [string, Record<string, string>][];
  /** In a difference, the sources that are the old profile's. */
  oldSources: number[];
  explanation: Explanation | null;
  measures: Measure[];
  datasets: Record<string, Dataset>;
  /** By the id of a dimension. */
  furtherTables: Record<string, Block[] | undefined>;
  timeline: { steps: number; seconds: number; footprint: number[] } | null;
  initial: {
    measure: string;
    by: string;
    unit: string;
    sort: string;
    top: number | null;
    imports: boolean;
    fold: boolean;
    exact: boolean;
    notes: boolean;
  };
}

async function load(): Promise<Profile> {
  const text = atob(document.getElementById("data")?.textContent ?? "");
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

export const profile = await load();
