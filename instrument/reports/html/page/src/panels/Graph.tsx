import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { profile } from "../document";
import { percent } from "../format";
import type { Branch } from "../model/branches";
import { inverted, topDown } from "../model/branches";
import type { Frame } from "../model/layout";
import { layOut } from "../model/layout";
import type { Scene } from "../model/scene";
import { total } from "../model/sums";
import type { State } from "../state";
import { NONE, withPick } from "../state";
import type { PanelProps } from "./common";
import { Check, explanations, reveal, Switch, useWidth } from "./common";
import { Empty } from "./Empty";

const { functions } = profile;
const ROW_PIXELS = 20;
/** A frame has its name from this width, and its figure too from the next. */
const [NAME_PIXELS, FIGURE_PIXELS] = [28, 150];

const KEYS = { holder: "holder", own: "your code", library: "library", type: "type" };

const nameOf = (branch: Branch, names: string[], root: string) =>
  branch.type ?? names[branch.function] ?? root;

function styleOf(scene: Scene, branch: Branch): [string, Record<string, number>] {
  const role = branch.type === undefined ? (functions.role[branch.function] ?? "root") : "type";
  if (scene.measure.isDifference && role !== "marker") {
    return [branch.value < 0 ? "shrank" : "grew", { "--strength": Math.abs(branch.value) / branch.width }];
  }
  const hash = [...nameOf(branch, functions.name, "")].reduce(
    (sum, c) => (sum * 31 + c.charCodeAt(0)) % 997,
    7,
  );
  return [role, { "--shade": (hash % 24) / 24 }];
}

function describe(scene: Scene, branch: Branch, whole: number): string {
  const { measure, state } = scene;
  const share = measure.isDifference ? "" : ` (${percent(branch.value, whole)}% of all)`;
  const figure = scene.phrase(branch.value, branch.isEstimate) + share;
  const role = functions.role[branch.function];
  if (branch.function === NONE) return [figure, ...explanations([branch.type ?? ""])].join(" · ");
  if (role === "marker")
    return `${figure} · The outer callers are not known. Record with a larger --stack, or --stack all.`;
  if (scene.isOfHolders) {
    const meaning = explanations([functions.name[branch.function]], profile.groups);
    return [`${figure} ${role === "holder" ? "held" : "made here"}`, ...meaning].join(" · ");
  }
  const parts = [`${figure} ${state.inverted ? "by way of this path" : "inclusive"}`];
  const rows = branch.ownRows?.();
  for (const column of scene.columns.filter(
    (one) => rows && !one.isUnsigned && (one === scene.unit || one.isOwnOnly),
  )) {
    const sum = rows?.reduce((value, row) => value + column.values[row], 0) ?? 0;
    const isEstimate = rows?.some((row) => scene.dataset.rows.estimated[row] && column.values[row]) ?? false;
    parts.push(`${scene.phrase(sum, isEstimate, column)} own`);
  }
  if (branch.folded) parts.push(`up to ${branch.folded} more library frames are folded into it`);
  return parts.join(" · ");
}

/** What choosing a frame does to the view. */
function choice({ state }: Scene, frames: Frame[], frame: Frame): Partial<State> {
  const { branch, address, depth } = frame;
  if (depth === 0) return { function: NONE, site: NONE, zoom: "" };
  if (branch.type !== undefined) {
    const above = frames[frame.parent];
    return {
      ...withPick(state, "type", branch.type),
      function: above.branch.function,
      site: NONE,
      zoom: above.address,
    };
  }
  // Selecting a caller would make it the top of an inverted graph, and lose the path that led to it.
  if (functions.role[branch.function] === "marker" || (state.inverted && depth > 1)) return { zoom: address };
  return { function: branch.function, site: NONE, zoom: state.inverted ? "" : address };
}

function neighbour(frames: Frame[], at: number, key: string): number {
  const level = [...frames.keys()]
    .filter((one) => frames[one].depth === frames[at].depth)
    .sort((a, b) => frames[a].left - frames[b].left);
  const moves: Record<string, number> = {
    ArrowUp: frames[at].parent,
    ArrowDown: frames.findIndex(({ parent }) => parent === at),
    ArrowLeft: level[level.indexOf(at) - 1],
    ArrowRight: level[level.indexOf(at) + 1],
  };
  return moves[key] ?? -1;
}

export function Graph({ scene, update }: PanelProps) {
  const { state, dataset, matches } = scene;
  const pane = useRef<HTMLDivElement>(null);
  const pixels = useWidth(pane);
  const [pointedAt, pointAt] = useState<string | null>(null);
  const { frames, zoomed, isCutOff, whole } = useMemo(() => {
    // A library's function can be inside a fold, where an inverted graph could not start.
    const isFolded = state.fold && functions.role[scene.function] !== "library";
    const root = state.inverted ? inverted(scene, isFolded) : topDown(scene);
    return {
      ...layOut(root, state.zoom, pixels || innerWidth),
      whole: total(scene, -1)[0],
    };
  }, [scene, pixels]);
  useLayoutEffect(() => reveal(pane.current, ".zoomed", true), [state.zoom, state.inverted, state.measure]);

  const rootName =
    scene.hasSelection || scene.span
      ? "selection"
      : frames[0].branch.value === whole
        ? "all"
        : "all but imports";
  const shown = frames.find(({ address }) => address === pointedAt) ?? frames[zoomed];
  const canFold = useMemo(
    () => dataset.rows.path.some((path, row) => path !== dataset.rows.foldedPath[row]),
    [dataset],
  );

  function move(event: KeyboardEvent, at: number) {
    if (!event.key.startsWith("Arrow")) return;
    event.preventDefault();
    pane.current?.querySelectorAll<HTMLElement>(".frame")[neighbour(frames, at, event.key)]?.focus();
  }

  function drawn(frame: Frame, at: number) {
    const { branch, address } = frame;
    const [role, colour] = styleOf(scene, branch);
    const isMatch = branch.type
      ? branch.type.toLowerCase().includes(scene.search)
      : matches?.byFunction[branch.function];
    const states = {
      above: frame.isAboveZoom,
      zoomed: at === zoomed,
      selected: branch.function !== NONE && branch.function === scene.function,
      match: matches && isMatch,
    };
    const width = frame.width * pixels;
    return (
      <button
        type="button"
        key={address}
        class={[
          "frame",
          role,
          ...Object.keys(states).filter((name) => states[name as keyof typeof states]),
        ].join(" ")}
        style={{
          ...colour,
          top: `${frame.depth * ROW_PIXELS}px`,
          left: `${100 * frame.left}%`,
          width: `${100 * frame.width}%`,
        }}
        tabIndex={at === zoomed ? 0 : -1}
        aria-label={nameOf(branch, functions.name, rootName)}
        aria-describedby="frame-details"
        onClick={() => update(choice(scene, frames, frame))}
        onKeyDown={(event) => move(event, at)}
        onPointerEnter={() => pointAt(address)}
        onFocus={() => pointAt(address)}
      >
        {width >= NAME_PIXELS && (
          <span class="label">
            {nameOf(branch, functions.short, rootName)}
            {branch.folded > 0 && <i> +{branch.folded}</i>}
          </span>
        )}
        {width >= FIGURE_PIXELS && (
          <span class="figure">{scene.figure(branch.value, branch.isEstimate)}</span>
        )}
      </button>
    );
  }

  const buttons = useMemo(() => frames.map(drawn), [frames]);
  const directions = scene.isOfHolders ? ["Holders first", "Inverted"] : ["Callers first", "Inverted"];
  return (
    <section id="graph" class="panel" aria-label="Flame graph">
      <div class="heading">
        <Switch
          id="direction"
          label="Direction"
          choices={directions.map((title, at) => ({ id: `${at}`, title }))}
          chosen={state.inverted ? "1" : "0"}
          choose={(id) => update({ inverted: id === "1", zoom: "" })}
        />
        {canFold && (
          <Check
            id="fold"
            title="Fold libraries"
            is={state.fold}
            set={(fold) => update({ fold, zoom: "" })}
          />
        )}
        <span class="dim hint">
          {scene.measure.isDifference ? (
            <>
              <span class="key grew" /> grew <span class="key shrank" /> shrank. Figures are inclusive
            </>
          ) : state.inverted ? (
            `Each frame is above ${scene.isOfHolders ? "what holds it" : "its callers"}`
          ) : (
            <>
              {Object.entries(KEYS)
                .filter(([role]) => frames.some(({ branch }) => styleOf(scene, branch)[0] === role))
                .map(([role, text]) => (
                  <span key={role}>
                    <span class={`key ${role}`} />
                    {text}
                  </span>
                ))}
              . Figures are inclusive
            </>
          )}
          {isCutOff && ". Zoom in for more frames"}
        </span>
      </div>
      <div id="flame" class="scroll" ref={pane} onPointerLeave={() => pointAt(null)}>
        {frames[0].branch.width ? (
          <div style={{ height: `${(Math.max(...frames.map(({ depth }) => depth)) + 1) * ROW_PIXELS}px` }}>
            {buttons}
          </div>
        ) : (
          <Empty scene={scene} update={update} />
        )}
      </div>
      <p id="frame-details">
        <strong>{nameOf(shown.branch, functions.name, rootName)}</strong>{" "}
        <span class="where">{functions.where[shown.branch.function]}</span>{" "}
        <span class="figures">{describe(scene, shown.branch, whole)}</span>
      </p>
    </section>
  );
}
