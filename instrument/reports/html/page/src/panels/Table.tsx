import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { profile } from "../document";
import { percent, whole } from "../format";
import { groupings, Listing } from "../model/listing";
import { sumRows } from "../model/sums";
import { NONE } from "../state";
import type { PanelProps } from "./common";
import { explanations, Named, reveal, Switch, stepThrough } from "./common";
import { Empty } from "./Empty";

const PAGE = 40;
/** The legend is for the lines that are in view at first. */
const EXPLAINED = 12;

export function Table({ scene, update }: PanelProps) {
  const { state, columns, measure, unit } = scene;
  const pane = useRef<HTMLDivElement>(null);
  const [limit, setLimit] = useState(profile.initial.top === 0 ? 50 * PAGE : (profile.initial.top ?? PAGE));
  const choices = groupings(scene);
  const grouping = choices.find(({ id }) => id === state.by) ?? choices[0];
  const listing = new Listing(scene, grouping);
  const { own, inclusive, ownUnit } = listing;
  const [ownTotal, inclusiveTotal] = listing.totals();
  const sort = listing.hasSort(state.sort) ? state.sort : listing.defaultSort;
  const keys = listing.first(limit, sort, state.reversed);
  if (!keys.includes(grouping.selected) && listing.keys.includes(grouping.selected))
    keys.push(grouping.selected);
  useLayoutEffect(() => reveal(pane.current, "[aria-pressed=true]"), [grouping.id, grouping.selected, sort]);

  const blocks = columns.map(
    ({ blockValues }) =>
      blockValues && sumRows(scene, grouping.overlooked, grouping.keys, grouping.count, blockValues).values,
  );
  const figureOf = (key: number, column: number) => {
    const { values, estimates } = own[column];
    if (!values[key] && blocks[column]?.[key]) return `(${whole(blocks[column][key])})`;
    return values[key] || columns[column] === unit || columns[column].isUnsigned
      ? scene.figure(values[key], estimates[key] > 0, columns[column])
      : "";
  };
  const hasShares = !measure.isDifference;
  const isOwn = Boolean(inclusive) || (!scene.isOfHolders && (grouping.siteKeys || scene.function !== NONE));
  const heading = (id: string, title: string) => (
    <th
      key={id}
      class={id === "name" ? "" : "number"}
      aria-sort={id !== sort ? undefined : state.reversed === (id === "name") ? "descending" : "ascending"}
    >
      <button type="button" onClick={() => update({ sort: id, reversed: id === sort && !state.reversed })}>
        {title}
      </button>
    </th>
  );
  const bar = (part: number, total: number) => (
    <td class="number share" style={{ "--share": `${total ? (100 * Math.abs(part)) / total : 0}%` }}>
      {percent(part, total)}
    </td>
  );
  const shareTitle = scene.hasSelection
    ? "Of all that the rest of the selection leaves, imports included"
    : "Of the total, imports included";
  const colour = (value: number, isUnsigned?: boolean) =>
    !measure.isDifference || isUnsigned || !value ? "number" : value < 0 ? "number good" : "number alert";
  const labels = keys.map(grouping.label);
  const names = labels.slice(0, EXPLAINED).map(({ name }) => name);
  const remarks = explanations(names, grouping.id === "holder" ? profile.groups : profile.legend);
  if (keys.slice(0, EXPLAINED).some((key) => columns.some((_, at) => figureOf(key, at).startsWith("(")))) {
    remarks.push("Counts in parentheses are of blocks, not objects.");
  }
  if (keys.some((key) => ownUnit.estimates[key]))
    remarks.push("~ marks an estimate, or a sum that includes one.");
  const hasProcesses = measure.processDataset && !choices.some(({ id }) => id === "process");
  const current = keys.includes(grouping.selected) ? grouping.selected : keys[0];

  return (
    <section id="listing" class="panel" aria-label="Table">
      <div class="heading">
        <Switch
          id="by"
          label="Group by"
          choices={[...choices, ...(hasProcesses ? [{ id: "process", title: "Process" }] : [])]}
          chosen={grouping.id}
          choose={(by) => update({ by })}
        />
      </div>
      <div class="scroll" ref={pane}>
        <table id="table" onKeyDown={stepThrough}>
          <thead>
            {isOwn && (
              <tr class="kinds">
                <th colSpan={columns.length + Number(hasShares)}>Own</th>
                {inclusive && <th colSpan={1 + Number(hasShares)}>Inclusive</th>}
                <td />
              </tr>
            )}
            <tr>
              {hasShares && (
                <th class="number" title={shareTitle}>
                  %
                </th>
              )}
              {columns.map(({ id, title }) => heading(id, title))}
              {inclusive && hasShares && (
                <th class="number" title={shareTitle}>
                  %
                </th>
              )}
              {inclusive && heading("inclusive", unit.title)}
              {heading("name", grouping.title)}
            </tr>
          </thead>
          <tbody>
            {keys.map((key, at) => (
              <tr
                key={`${grouping.id} ${key}`}
                class={key === grouping.selected ? "chosen" : ""}
                onClick={() => update(grouping.select(key === grouping.selected ? NONE : key))}
              >
                {hasShares && bar(ownUnit.values[key], ownTotal)}
                {columns.map(({ id, isUnsigned }, column) => (
                  <td key={id} class={colour(own[column].values[key], isUnsigned)}>
                    {figureOf(key, column)}
                  </td>
                ))}
                {inclusive && hasShares && bar(inclusive.values[key], inclusiveTotal)}
                {inclusive && (
                  <td class={colour(inclusive.values[key])}>
                    {scene.figure(inclusive.values[key], inclusive.estimates[key] > 0)}
                  </td>
                )}
                <td class="subject">
                  <button
                    type="button"
                    data-item
                    tabIndex={key === current ? 0 : -1}
                    aria-pressed={key === grouping.selected}
                  >
                    <Named {...labels[at]} />
                  </button>
                </td>
              </tr>
            ))}
          </tbody>
        </table>
        {keys.length === 0 && <Empty scene={scene} update={update} />}
        {keys.length < listing.keys.length && (
          <button type="button" id="more" onClick={() => setLimit(limit + 4 * PAGE)}>
            Show more of the other {whole(listing.keys.length - keys.length)}
          </button>
        )}
      </div>
      {remarks.length > 0 && (
        <p id="legend" title={remarks.join("\n")}>
          {remarks.join(" ")}
        </p>
      )}
    </section>
  );
}
