// The two trees that the graph draws: callers above callees, and inverted. Only branches that are wide enough
// to see are ever made.
import type { Dataset } from "../document";
import { profile } from "../document";
import { NONE } from "../state";
import { indexBy } from "./paths";
import { oncePer } from "./remember";
import type { Scene } from "./scene";
import { BELOW } from "./scene";
import { sumTree } from "./sums";

const { functions, sites } = profile;

export interface Branch {
  /** Tells it from its siblings. */
  key: string;
  /** NONE for the root and for a type. */
  function: number;
  type?: string;
  /** How many frames of libraries are folded into it, at most. */
  folded: number;
  value: number;
  /** The sum of magnitudes, which differs from `value` where some rows shrank. */
  width: number;
  isEstimate: boolean;
  /** The rows that were made at the function's own lines. Only for callers above callees. */
  ownRows?: () => number[];
  children: (leastWidth: number) => Branch[];
}

/** Paths that go through the same functions, at whichever lines, become one node. */
const functionTree = oncePer(({ paths }: Dataset) => {
  const nodeOf = new Int32Array(paths.parent.length);
  const numbers = new Map<number, number>();
  const [parent, owner, folded]: number[][] = [[], [], []];
  for (let path = 0; path < nodeOf.length; path++) {
    const above = paths.parent[path] < 0 ? -1 : nodeOf[paths.parent[path]];
    const called = sites.function[paths.site[path]];
    const identity = (above + 1) * functions.name.length + called;
    let node = numbers.get(identity);
    if (node === undefined) {
      node = parent.push(above) - 1;
      numbers.set(identity, node);
      owner.push(called);
      folded.push(0);
    }
    folded[node] = Math.max(folded[node], paths.folded[path]);
    nodeOf[path] = node;
  }
  return { nodeOf, parent, owner, folded, childrenOf: indexBy(parent, parent.length + 1, 1) };
});

/** The path to the innermost frame that passes a test, or -1. */
function innermost({ paths }: Dataset, leaf: number, test: (site: number) => boolean): number {
  let path = leaf;
  while (path >= 0 && !test(paths.site[path])) path = paths.parent[path];
  return path;
}

const rowIndexes = oncePer((dataset: Dataset) =>
  oncePer((rowPaths: number[]) => {
    const { nodeOf, parent } = functionTree(dataset);
    const leaves = Int32Array.from(rowPaths, (path) => nodeOf[path]);
    const siteNodes = Int32Array.from(rowPaths, (leaf, row) => {
      const path = innermost(dataset, leaf, (site) => site === dataset.rows.site[row]);
      return nodeOf[path < 0 ? leaf : path];
    });
    return {
      leaves,
      siteNodes,
      rowsAt: indexBy(leaves, parent.length),
      ownRowsAt: indexBy(siteNodes, parent.length),
    };
  }),
);

const widestFirst = (branches: Branch[]) => branches.sort((a, b) => b.width - a.width);

function rootOf(scene: Scene, children: Branch["children"]): Branch {
  const root = { key: "", function: NONE, folded: 0, value: 0, width: 0, isEstimate: false, children };
  const isSelected = scene.test(BELOW);
  const { values } = scene.unit;
  for (let row = 0; row < values.length; row++) if (isSelected(row)) addRow(root, scene, row);
  return root;
}

function addRow(branch: Branch, scene: Scene, row: number): void {
  const value = scene.unit.values[row];
  branch.value += value;
  branch.width += Math.abs(value);
  const { estimated, sampled } = scene.dataset.rows;
  branch.isEstimate ||= value !== 0 && (estimated[row] === 1 || sampled[row] === 1);
}

export function topDown(scene: Scene): Branch {
  const { dataset, state } = scene;
  const { parent, owner, folded, childrenOf } = functionTree(dataset);
  const { leaves, rowsAt, ownRowsAt } = rowIndexes(dataset)(
    state.fold ? dataset.rows.foldedPath : dataset.rows.path,
  );
  const { values, estimates } = sumTree(scene, BELOW, parent, leaves);
  const widths = scene.measure.isGrowth
    ? sumTree(scene, BELOW, parent, leaves, Array.from(scene.unit.values, Math.abs)).values
    : values;
  const types = dataset.dimensions.find(({ id }) => id === "type");
  const isSelected = scene.test(BELOW);

  function typesAt(node: number): Branch[] {
    const found = new Map<number, Branch>();
    for (const row of types && node >= 0 ? rowsAt(node).filter(isSelected) : []) {
      const key = types?.index[row] ?? 0;
      const leaf = found.get(key) ?? {
        key: `t${key}`,
        function: NONE,
        type: types?.names[key],
        folded: 0,
        value: 0,
        width: 0,
        isEstimate: false,
        children: () => [],
      };
      addRow(leaf, scene, row);
      found.set(key, leaf);
    }
    return [...found.values()];
  }

  function childrenAt(above: number, leastWidth: number): Branch[] {
    const isWide = (width: number) => width > 0 && width >= leastWidth;
    const called = Array.from(
      childrenOf(above).filter((node) => isWide(widths[node])),
      (node): Branch => ({
        key: `${owner[node]}`,
        function: owner[node],
        folded: state.fold ? folded[node] : 0,
        value: values[node],
        width: widths[node],
        isEstimate: estimates[node] > 0,
        ownRows: () => [...ownRowsAt(node).filter(isSelected)],
        children: (least) => childrenAt(node, least),
      }),
    );
    return widestFirst([...called, ...typesAt(above).filter(({ width }) => isWide(width))]);
  }

  return rootOf(scene, (least) => childrenAt(-1, least));
}

/**
 * Starts at the selected function, or else at each function that made anything itself, and goes on to callers.
 * In a recursion it starts at the innermost call, so that every row is in it once.
 */
export function inverted(scene: Scene, isFolded: boolean): Branch {
  const { dataset, state } = scene;
  const { nodeOf, parent, owner, folded } = functionTree(dataset);
  const rowPaths = isFolded ? dataset.rows.foldedPath : dataset.rows.path;
  const { siteNodes } = rowIndexes(dataset)(rowPaths);
  const isSelected = scene.test(BELOW);
  const isStart = (site: number) =>
    state.site === NONE ? sites.function[site] === state.function : site === state.site;

  function startOf(row: number): number {
    const path = scene.function === NONE ? -1 : innermost(dataset, rowPaths[row], isStart);
    return path < 0 ? siteNodes[row] : nodeOf[path];
  }

  /** Each of the rows is at the node in the same position. */
  function split(rows: number[], nodes: number[], leastWidth: number): Branch[] {
    const widths = new Map<number, number>();
    for (let at = 0; at < rows.length; at++) {
      if (nodes[at] < 0) continue;
      const key = owner[nodes[at]];
      widths.set(key, (widths.get(key) ?? 0) + Math.abs(scene.unit.values[rows[at]]));
    }
    const parts = new Map<number, { branch: Branch; rows: number[]; callers: number[] }>();
    for (const [key, width] of widths) {
      if (width < leastWidth) continue;
      const [itsRows, callers]: number[][] = [[], []];
      const children = (least: number) => split(itsRows, callers, least);
      const branch = {
        key: `${key}`,
        function: key,
        folded: 0,
        value: 0,
        width: 0,
        isEstimate: false,
        children,
      };
      parts.set(key, { branch, rows: itsRows, callers });
    }
    for (let at = 0; at < rows.length; at++) {
      const part = parts.get(owner[nodes[at]]);
      if (!part) continue;
      addRow(part.branch, scene, rows[at]);
      if (isFolded) part.branch.folded = Math.max(part.branch.folded, folded[nodes[at]]);
      part.rows.push(rows[at]);
      part.callers.push(parent[nodes[at]]);
    }
    return widestFirst([...parts.values()].map(({ branch }) => branch));
  }

  const rows: number[] = [];
  for (let row = 0; row < rowPaths.length; row++)
    if (scene.unit.values[row] && isSelected(row)) rows.push(row);
  return rootOf(scene, (least) => split(rows, rows.map(startOf), least));
}
