// Which measure is shown, what is missing from the profile, and what the process's size was made of.
import { profile } from "../document";
import { FINDINGS, isOnFindings } from "../model/findings";
import type { Scene } from "../model/scene";
import { NONE, NOTHING } from "../state";
import type { PanelProps } from "./common";
import { Switch } from "./common";

function Balance({ parts, remarks }: { parts: [number, string][]; remarks: string[] }) {
  const [[, opening], ...rest] = parts;
  const kind = (text: string) => text.split(" ")[1];
  return (
    <div id="balance">
      <p>
        <strong>{opening}</strong>{" "}
        {rest.map(([, text]) => (
          <span key={text} class="part" data-part={kind(text)}>
            {text}{" "}
          </span>
        ))}
      </p>
      <div class="bar" aria-hidden="true">
        {rest.map(([size, text]) => (
          <span key={text} data-part={kind(text)} style={{ flexGrow: size }} title={text} />
        ))}
      </div>
      {remarks.length > 0 && <p class="remarks">{remarks.join(" ")}</p>}
    </div>
  );
}

export const headingOf = ({ state, measure }: Scene) =>
  isOnFindings(state) ? "What to change" : measure.heading;

export function Header({ scene, update }: PanelProps) {
  const { measure, state } = scene;
  const hasPanels = !isOnFindings(state);
  const outline =
    "Some processes have only their totals and heaviest lines here, so a selection may miss their part.";
  const alerts = [...profile.alerts, ...(scene.dataset.isOutline ? [outline] : [])];
  return (
    <>
      <header>
        <h1>aprof</h1>
        <Switch
          id="measure"
          label="Measure"
          choices={[...(profile.explanation ? [FINDINGS] : []), ...profile.measures]}
          chosen={hasPanels ? measure.id : FINDINGS.id}
          // A finding's selection is of the tab that it led to.
          choose={(id) => update({ ...(state.finding !== NONE && NOTHING), measure: id })}
        />
        <span id="heading" title={`${headingOf(scene)}: ${profile.run}`}>
          {headingOf(scene)}
          {profile.run && ": "}
          <span class="dim">{profile.run}</span>
        </span>
        {profile.notes.length > 0 && (
          <button
            type="button"
            id="show-notes"
            aria-expanded={state.notes}
            onClick={() => update({ notes: !state.notes })}
          >
            Notes ({profile.notes.length})
          </button>
        )}
        <input
          type="search"
          id="search"
          hidden={!hasPanels}
          placeholder="Search functions, types, files  ( / )"
          aria-label="Search functions, types and files"
          spellcheck={false}
          value={state.search}
          onInput={({ currentTarget }) => update({ search: currentTarget.value }, state.search !== "")}
        />
      </header>
      {alerts.length > 0 && (
        <div id="alerts" role="alert">
          {alerts.map((text) => (
            <p key={text}>{text}</p>
          ))}
        </div>
      )}
      <section id="notes" hidden={!state.notes} aria-label="Left out or approximate">
        <h2>Left out or approximate</h2>
        <ul>
          {profile.notes.map((text) => (
            <li key={text}>{text}</li>
          ))}
        </ul>
      </section>
      {hasPanels && measure.balance && measure.balance.parts.length > 0 && <Balance {...measure.balance} />}
    </>
  );
}
