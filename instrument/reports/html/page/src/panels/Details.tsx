// What is next to the selection: its lines, its callers, its types, and the functions that make it.
import { profile } from "../document";
import { whole } from "../format";
import { inverted } from "../model/branches";
import type { Grouping, Label } from "../model/listing";
import { byDimension, byFunction, bySite, functionLabel, Listing } from "../model/listing";
import type { Scene } from "../model/scene";
import { BELOW } from "../model/scene";
import { total } from "../model/sums";
import type { State } from "../state";
import { NONE } from "../state";
import type { PanelProps } from "./common";
import { explanations, Named, stepThrough } from "./common";
import { Report } from "./Report";

const { functions } = profile;
const [LONG, SHORT] = [8, 5];

interface List {
  id: string;
  title: string;
  /** What its figures are, such as "own". */
  kind: string;
  items: { label: Label; figure: string; change: Partial<State> }[];
  others: number;
}

function listOf(scene: Scene, grouping: Grouping, title: string, limit: number, isInclusive: boolean): List {
  const listing = new Listing(scene, grouping);
  const inclusive = isInclusive ? listing.inclusive : null;
  const { values, estimates } = inclusive ?? listing.ownUnit;
  const keys = listing.first(limit, inclusive ? "inclusive" : scene.unit.id).filter((key) => values[key]);
  return {
    id: grouping.id,
    title,
    kind: inclusive ? "inclusive" : scene.isOfHolders ? "" : "own",
    items: keys.map((key) => ({
      label: grouping.label(key),
      figure: scene.figure(values[key], estimates[key] > 0),
      change: grouping.select(key),
    })),
    others: listing.keys.filter((key) => values[key]).length - keys.length,
  };
}

function callersOf(scene: Scene): List {
  const callers = inverted(scene, false).children(0)[0]?.children(0) ?? [];
  return {
    id: "callers",
    title: scene.isOfHolders ? "Held by" : "Called by",
    kind: scene.isOfHolders ? "" : "inclusive, through each",
    items: callers.slice(0, LONG).map((caller) => ({
      label: functionLabel(caller.function),
      figure: scene.figure(caller.value, caller.isEstimate),
      change: functions.role[caller.function] === "marker" ? {} : byFunction(scene).select(caller.function),
    })),
    others: Math.max(callers.length - LONG, 0),
  };
}

function listsOf(scene: Scene): List[] {
  const { state, dataset } = scene;
  if (!scene.hasSelection)
    return scene.measure.summary ? [] : [listOf(scene, ownOnly(bySite(scene)), "Heaviest lines", 12, false)];
  const types = dataset.dimensions.find(({ id }) => id === "type" && !("type" in state.picks));
  const isFunction = scene.function !== NONE && functions.role[scene.function] !== "holder";
  const makers = { ...ownOnly(byFunction(scene)), overlooked: 0 };
  return [
    ...(isFunction ? [] : [listOf(scene, makers, "Made by", LONG, false)]),
    ...(isFunction ? [callersOf(scene)] : []),
    ...(state.site === NONE
      ? [
          listOf(
            scene,
            isFunction ? bySite(scene) : ownOnly(bySite(scene)),
            "Lines",
            SHORT,
            isFunction && !hasOwn(scene),
          ),
        ]
      : []),
    ...(types
      ? [listOf(scene, byDimension(scene, types), "Types", SHORT, isFunction && !hasOwn(scene))]
      : []),
  ];
}

/** Spares the sums over callees, where they are not shown. */
const ownOnly = (grouping: Grouping): Grouping => ({ ...grouping, isOwnOnly: true });

/** Whether most of the selection was made at its own lines. If not, its callees are the answer. */
function hasOwn(scene: Scene): boolean {
  const [own, all] = [0, BELOW].map((overlooked) => total(scene, overlooked)[0]);
  return 2 * Math.abs(own) >= Math.abs(all);
}

export function Details({ scene, update }: PanelProps) {
  const { state, measure } = scene;
  const further = measure.id === "allocated" ? profile.furtherTables[state.by] : undefined;
  const lists = listsOf(scene).filter(({ items }) => items.length);
  const picked = scene.picks.map(({ name }) => name);
  return (
    <aside id="details" class="panel scroll" aria-label="Details of the selection">
      {explanations(picked, { ...profile.groups, ...profile.legend }).map((text) => (
        <p key={text} class="dim">
          {text}
        </p>
      ))}
      {further && !scene.hasSelection && !scene.span && <Report blocks={further} isExact={state.exact} />}
      {lists.length === 0 && !measure.summary && <p class="empty">Nothing to list.</p>}
      {lists.map(({ id, title, kind, items, others }) => (
        <section key={id} data-list={id}>
          <h2>
            {title} <span class="dim">{kind}</span>
          </h2>
          <ul onKeyDown={stepThrough}>
            {items.map(({ label, figure, change }, at) => (
              <li key={at}>
                <button type="button" data-item tabIndex={at ? -1 : 0} onClick={() => update(change)}>
                  <span class="number">{figure}</span>
                  <Named {...label} />
                </button>
              </li>
            ))}
            {others > 0 && (
              <li class="dim others">
                {id === "callers" ? (
                  <button type="button" onClick={() => update({ inverted: true, zoom: "" })}>
                    and {whole(others)} more, in the inverted graph
                  </button>
                ) : (
                  <button type="button" onClick={() => update({ by: id })}>
                    and {whole(others)} more, in the table
                  </button>
                )}
              </li>
            )}
          </ul>
        </section>
      ))}
      {measure.summary && scene.hasSelection && <h2>The whole profile</h2>}
      {measure.summary && <Report blocks={measure.summary} isExact={state.exact} />}
    </aside>
  );
}
