// The source around the selection's heaviest expression, with each line's figures in the margin.
import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import { profile } from "../document";
import { followed } from "../model/findings";
import type { Numbers } from "../model/paths";
import type { Scene } from "../model/scene";
import { BELOW, PLACE } from "../model/scene";
import { SITES, sumInclusive, sumOwn } from "../model/sums";
import { NONE } from "../state";
import type { PanelProps } from "./common";
import { reveal, stepThrough } from "./common";

const { sites, sources, functions } = profile;
const LINES_AROUND = 40;

function largest(values: Numbers, isWanted: (key: number) => boolean = () => true): number {
  let [best, most] = [NONE, 0];
  for (let key = 0; key < values.length; key++) {
    if (Math.abs(values[key]) > most && isWanted(key)) [best, most] = [key, Math.abs(values[key])];
  }
  return best;
}

const ownBySite = (scene: Scene, overlooked: number) => sumOwn(scene, overlooked, SITES).values;
const inclusiveBySite = (scene: Scene, overlooked: number) => sumInclusive(scene, overlooked, SITES).values;

/** Sites share a key if they are on one line of one file. */
const lineKeys = new Map<string, number>();
const lineOfSite = Int32Array.from(sites.line, (line, site) => {
  const name = `${sites.source[site]} ${line}`;
  return lineKeys.get(name) ?? lineKeys.set(name, lineKeys.size).size - 1;
});
const LINES = { of: lineOfSite, count: lineKeys.size };
/** The other functions of the file keep their figures, since the margin is a way to them. */
const [OWN, INCLUSIVE] = [PLACE, PLACE | BELOW];

/** The heaviest sum over one expression's rows. For a function that mostly calls others, its heaviest call. */
function markedSite(scene: Scene): number {
  if (scene.state.site !== NONE) return scene.state.site;
  const toChange = followed(scene.state)?.site ?? NONE;
  if (toChange !== NONE && !scene.hasSelection) return toChange;
  const own = ownBySite(scene, 0);
  const hasLine = (site: number) => sites.line[site] > 0;
  const heaviest = largest(own, hasLine);
  if (heaviest !== NONE) return heaviest;
  const isSelected = (site: number) =>
    scene.function === NONE
      ? (scene.matches?.byFunction[sites.function[site]] ?? false)
      : sites.function[site] === scene.function;
  return largest(inclusiveBySite(scene, BELOW), isSelected);
}

export function marked(text: string, line: number, site: number) {
  if (line < sites.line[site] || line > sites.endLine[site]) return text;
  const bytes = new TextEncoder().encode(text);
  const start = line === sites.line[site] ? (sites.column[site] ?? 0) : text.search(/\S|$/);
  const end = line === sites.endLine[site] ? (sites.endColumn[site] ?? bytes.length) : bytes.length;
  const part = (from: number, to?: number) => new TextDecoder().decode(bytes.subarray(from, to));
  return [part(0, start), <mark key="mark">{part(start, end)}</mark>, part(end)];
}

function Lines({ scene, update, site }: PanelProps & { site: number }) {
  const source = sites.source[site];
  const texts = sources[source][1];
  const recorded = Object.keys(texts).map(Number);
  const middle = Math.max(recorded.indexOf(sites.line[site]), 0);
  const numbers = recorded.slice(Math.max(middle - LINES_AROUND, 0), middle + LINES_AROUND);
  const keys = numbers.map((line) => lineKeys.get(`${source} ${line}`) ?? NONE);
  const hasInclusive = scene.hasCallers && !scene.measure.isDifference;
  const margins = useMemo(
    () => [sumOwn(scene, OWN, LINES), ...(hasInclusive ? [sumInclusive(scene, INCLUSIVE, LINES)] : [])],
    [scene.filterKey],
  );
  const own = margins[0].values;
  const most = Math.max(...keys.map((key) => Math.abs(own[key] ?? 0)), 1);

  function choose(key: number) {
    const heaviest = largest(
      own[key] ? ownBySite(scene, OWN) : inclusiveBySite(scene, INCLUSIVE),
      (one) => lineOfSite[one] === key,
    );
    update({ site: heaviest, function: NONE, zoom: "" });
  }

  return (
    <table onKeyDown={stepThrough}>
      <thead>
        <tr>
          <th class="number">{scene.isOfHolders ? "Made here" : "Own"}</th>
          {hasInclusive && <th class="number">Inclusive</th>}
          <th />
          <th />
        </tr>
      </thead>
      <tbody>
        {numbers.map((line, at) => {
          const key = keys[at];
          const hasFigure = margins.some(({ values }) => values[key]);
          const isMarked = line === sites.line[site];
          return (
            <tr
              key={`${source} ${line}`}
              class={`${at && numbers[at - 1] !== line - 1 ? "after-gap" : ""} ${hasFigure ? "counted" : ""} ${isMarked ? "marked" : ""}`}
              onClick={() => hasFigure && getSelection()?.isCollapsed && choose(key)}
            >
              {margins.map(({ values, estimates }, column) => (
                <td
                  key={column}
                  class={`number ${column ? "inclusive" : "margin share"}`}
                  style={{ "--share": `${column ? 0 : (100 * Math.abs(values[key] ?? 0)) / most}%` }}
                >
                  {values[key] ? scene.figure(values[key], estimates[key] > 0) : ""}
                </td>
              ))}
              <td class="number line">
                {hasFigure ? (
                  <button
                    type="button"
                    data-item
                    tabIndex={isMarked ? 0 : -1}
                    aria-label={`Select line ${line}`}
                  >
                    {line}
                  </button>
                ) : (
                  line
                )}
              </td>
              <td class="text" style={{ "--indent": `${texts[line].search(/\S|$/) + 4}ch` }}>
                {marked(texts[line], line, site)}
              </td>
            </tr>
          );
        })}
      </tbody>
    </table>
  );
}

export function Source({ scene, update }: PanelProps) {
  const pane = useRef<HTMLDivElement>(null);
  const site = markedSite(scene);
  const hasSource = site !== NONE && sites.source[site] !== NONE;
  useLayoutEffect(() => reveal(pane.current, ".marked"), [site]);
  const file = functions.file[sites.function[site]] ?? "";
  const name = `${file.split("/").slice(-3).join("/")}:${sites.line[site]}`;
  return (
    <section id="code" class="panel" aria-label="Source" tabIndex={-1}>
      <div class="heading" id="file" title={file}>
        {file ? (
          <>
            <span class="named">
              <span class="name">
                <bdi dir="ltr">{name}</bdi>
              </span>
            </span>
            <span class="dim">
              in {functions.short[sites.function[site]]}
              {profile.oldSources.includes(sites.source[site]) && ", as it was in the old profile"}
            </span>
          </>
        ) : (
          <h2>Source</h2>
        )}
      </div>
      <div id="source" class="scroll" ref={pane}>
        {hasSource ? (
          <Lines scene={scene} update={update} site={site} />
        ) : (
          <p class="empty">
            {file
              ? "The profile has no source for this: it was left out, or the code has no file."
              : "No line of the program is known for this selection."}
          </p>
        )}
      </div>
    </section>
  );
}
