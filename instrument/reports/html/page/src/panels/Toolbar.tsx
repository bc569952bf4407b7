// The selection, as parts that can be removed, and its total.
import { profile } from "../document";
import { percent, seconds } from "../format";
import type { Column, Scene } from "../model/scene";
import { BELOW, IMPORT } from "../model/scene";
import { sumRows, total } from "../model/sums";
import type { State } from "../state";
import { NONE, NOTHING, withPick } from "../state";
import type { PanelProps } from "./common";
import { Check, Switch } from "./common";

const { functions, sites, timeline } = profile;

function spanText({ span, measure }: Scene): string {
  if (!span || !timeline) return "";
  const step = timeline.seconds / timeline.steps;
  const [from, to, moment] = [span.first, span.last + 1, span.step + 1].map((at) => seconds(at * step, step));
  return `${from} to ${to}${measure.id === "allocated" ? "" : `, alive at ${moment}`}`;
}

/** Each part's kind and name, and the change that removes it. */
function parts(scene: Scene): [string, string, Partial<State>][] {
  const { state } = scene;
  const found = scene.picks.map(({ dimension, name }): [string, string, Partial<State>] => [
    dimension.title,
    name,
    withPick(state, dimension.id),
  ]);
  if (state.function !== NONE) {
    const kind = functions.role[state.function] === "holder" ? "Held by" : "Function";
    found.push([kind, functions.name[state.function], { function: NONE, zoom: "" }]);
  }
  if (state.site !== NONE) found.push(["Line", sites.where[state.site], { site: NONE }]);
  if (scene.search) found.push(["Search", state.search, { search: "" }]);
  if (scene.span) found.push(["Time", spanText(scene), { span: null }]);
  return found;
}

/** The exact rows' sum, and the estimates'. As in `diff`, a difference's total keeps them apart. */
const byCertainty = (scene: Scene, { values }: Column) =>
  sumRows(scene, 0, scene.dataset.rows.estimated, 2, values).values;

function Total({ scene }: { scene: Scene }) {
  const { columns, unit, measure } = scene;
  const isSplit = scene.hasCallers && (scene.function !== NONE || scene.search !== "");
  const own = columns
    .filter(({ isUnsigned }) => !isUnsigned)
    .map((column) => {
      const [value, isEstimate] = measure.isDifference
        ? [byCertainty(scene, column)[0], false]
        : total(scene, 0, column);
      return measure.id === "gc"
        ? `${scene.figure(value, isEstimate, column)} ${column.title.toLowerCase()}`.replace("B bytes", "B")
        : scene.phrase(value, isEstimate, column);
    });
  const [selected] = total(scene, 0);
  const [inclusive, isEstimate] = total(scene, BELOW);
  const [everything] = total(scene, -1);
  const imports = total(scene, BELOW, unit, IMPORT);
  const estimated = measure.isDifference ? byCertainty(scene, unit)[1] : 0;
  const share = (value: number) =>
    scene.hasSelection && !measure.isDifference ? ` (${percent(value, everything)}% of all)` : "";
  return (
    <output id="total">
      <strong>{own.join(" · ")}</strong>
      {(isSplit || (scene.function !== NONE && !scene.isOfHolders)) && " own"}
      {share(selected)}
      {isSplit && ` · ${scene.phrase(inclusive, isEstimate, unit)} inclusive${share(inclusive)}`}
      {estimated !== 0 && <span class="dim"> · {scene.phrase(estimated, true)} more in estimates</span>}
      {imports[0] !== 0 && <span class="dim"> · {scene.phrase(...imports)} in imports, left out</span>}
    </output>
  );
}

export function Toolbar({ scene, update }: PanelProps) {
  const { state, measure, dataset } = scene;
  const selection = parts(scene);
  const units = scene.columns.filter(({ isOwnOnly }) => !isOwnOnly);
  return (
    <nav aria-label="Selection">
      <Total scene={scene} />
      <span id="selection">
        {profile.filters.map((text) => (
          <span key={text} class="chip fixed" title="The page was made with this filter">
            <span>Only {text}</span>
          </span>
        ))}
        {selection.map(([kind, name, removal]) => (
          <button
            type="button"
            key={kind}
            class="chip"
            title={`Remove ${kind}: ${name}`}
            onClick={() => update(removal)}
          >
            {!name.startsWith(`${kind}=`) && <span class="dim">{kind}</span>} <span>{name}</span> ×
          </button>
        ))}
        {(selection.length > 0 || state.zoom) && (
          <button type="button" id="reset" onClick={() => update(NOTHING)}>
            Clear (Esc)
          </button>
        )}
      </span>
      <span class="settings">
        {units.length > 1 && (
          <Switch
            id="unit"
            label="Unit"
            choices={units}
            chosen={scene.unit.id}
            choose={(unit) => update({ unit })}
          />
        )}
        {measure.foldsImports && dataset.rows.importing.includes(1) && (
          <Check id="imports" title="Imports" is={state.imports} set={(imports) => update({ imports })} />
        )}
        <Check id="exact" title="Exact bytes" is={state.exact} set={(exact) => update({ exact })} />
      </span>
    </nav>
  );
}
