// Which measure is shown, what is missing from the profile, and what the process's size was made of.
import { profile } from "../document";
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

export function Header({ scene, update }: PanelProps) {
  const { measure, state } = scene;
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
          choices={profile.measures}
          chosen={measure.id}
          choose={(id) => update({ measure: id })}
        />
        <span id="heading" title={`${measure.heading}: ${profile.run}`}>
          {measure.heading}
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
      {measure.balance && measure.balance.parts.length > 0 && <Balance {...measure.balance} />}
    </>
  );
}
