import { profile } from "../document";
import { BELOW, IMPORT } from "../model/scene";
import { total } from "../model/sums";
import { NOTHING } from "../state";
import type { PanelProps } from "./common";

/** Says why a panel has nothing, and offers the way out. */
export function Empty({ scene, update }: PanelProps) {
  const { dataset, measure, unit, state } = scene;
  const imports = total(scene, BELOW, unit, IMPORT);
  const isNarrowed = scene.hasSelection || scene.span;
  let text = `${measure.title} has no ${unit.title.toLowerCase()} to show.`;
  if (measure.isDifference || (!dataset.rows.site.length && !measure.summary)) text = profile.nothing;
  else if (measure.summary) text = "Nothing to draw. The verdict is beside the graph.";
  if (isNarrowed) text = `Nothing in ${measure.title} is in the selection.`;
  if (scene.matches && ![...scene.matches.byFunction, ...scene.matches.byType].includes(true)) {
    text = `No function, type or file has “${state.search.trim()}” in its name.`;
  }
  if (imports[0]) text = `All of it, ${scene.phrase(...imports)}, is in imports.`;
  return (
    <p class="empty">
      {text}{" "}
      {imports[0] ? (
        <button type="button" onClick={() => update({ imports: true })}>
          Show imports
        </button>
      ) : (
        isNarrowed && (
          <button type="button" onClick={() => update(NOTHING)}>
            Clear the selection
          </button>
        )
      )}
    </p>
  );
}
