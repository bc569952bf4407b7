// What `explain` concluded: the changes to make, each with its source and a way to its holder, and the rest.
import { useLayoutEffect, useRef } from "preact/hooks";
import type { Explanation, Finding, Sentence } from "../document";
import { profile } from "../document";
import { figure, noun, percent } from "../format";
import { FINDINGS, followed, toHolder, toLine, toSource } from "../model/findings";
import type { State } from "../state";
import { NONE, NOTHING } from "../state";
import type { PanelProps } from "./common";
import { marked } from "./Source";

const { sites, sources, functions } = profile;
/** An excerpt has this many lines on each side of the place, and of a long place only its first few. */
const [LINES_AROUND, LINES_OF_PLACE] = [2, 4];

const sizeText = (bytes: number, isEstimate: boolean, { exact }: State) =>
  (isEstimate ? "~" : "") + figure(bytes, "bytes", exact) + noun(bytes, "bytes", exact);

const savingText = ({ saving, estimated }: Finding, state: State) =>
  saving === null ? "Time" : sizeText(saving, estimated, state);

function Text({ sentence }: { sentence: Sentence }) {
  return sentence.map((piece, at) => (at % 2 ? <code key={at}>{piece}</code> : piece));
}

function Excerpt({ site }: { site: number }) {
  const texts = sources[sites.source[site]]?.[1] ?? {};
  const first = sites.line[site];
  const last = Math.min(Math.max(sites.endLine[site], first), first + LINES_OF_PLACE - 1);
  // Lines beyond a gap belong to other places.
  let [from, to] = [first, first];
  while (from > first - LINES_AROUND && from - 1 in texts) from--;
  while (to < last + LINES_AROUND && to + 1 in texts) to++;
  while (from < first && !texts[from].trim()) from++;
  while (to > first && !texts[to].trim()) to--;
  if (!(first in texts)) return null;
  return (
    <table class="excerpt">
      <tbody>
        {Array.from({ length: to - from + 1 }, (_, at) => from + at).map((line) => (
          <tr key={line} class={line >= first && line <= last ? "" : "dim"}>
            <td class="number dim">{line}</td>
            <td class="text" style={{ "--indent": `${texts[line].search(/\S|$/) + 4}ch` }}>
              {marked(texts[line], line, site)}
            </td>
          </tr>
        ))}
      </tbody>
    </table>
  );
}

function Card({ scene: { state }, update, finding, at }: PanelProps & { finding: Finding; at: number }) {
  const { site, step, saving } = finding;
  const footprint = profile.explanation?.footprint ?? 0;
  function follow(change: Partial<State>) {
    // Back then returns to this card.
    update({ finding: at }, true);
    update({ ...change, finding: at });
  }
  return (
    <li id={`finding-${at}`} class="card" tabIndex={-1}>
      <p class="saving">
        <strong>{savingText(finding, state)}</strong>
        {saving !== null && footprint > 0 && <span class="dim">{percent(saving, footprint)}%</span>}
      </p>
      <div class="advice">
        <p>
          <Text sentence={finding.evidence} />
        </p>
        <p class="change">
          <Text sentence={finding.change} />
        </p>
        <p class="about">
          <span class="chip fixed">{finding.kind}</span>
          {step !== NONE ? (
            <button type="button" class="link to-holder" onClick={() => follow(toHolder(finding))}>
              Held by <code>{finding.holder}</code>
            </button>
          ) : (
            finding.holder && (
              <span class="dim">
                Held by <code>{finding.holder}</code>
              </span>
            )
          )}
        </p>
      </div>
      {site !== NONE && sites.where[site] && (
        <div class="place">
          <p>
            <button
              type="button"
              class="link to-source"
              title={functions.file[sites.function[site]]}
              onClick={() => follow(toSource(finding))}
            >
              {sites.where[site]}
            </button>{" "}
            <span class="dim">in {functions.short[sites.function[site]]}</span>
          </p>
          <Excerpt site={site} />
        </div>
      )}
    </li>
  );
}

/** The savings as parts of the footprint. They never overlap, so they add up. */
function Savings({
  explanation: { findings, footprint },
  state,
}: {
  explanation: Explanation;
  state: State;
}) {
  const saving = findings.filter((one) => one.saving);
  const sum = saving.reduce((bytes, one) => bytes + (one.saving ?? 0), 0);
  if (!sum) return null;
  const isEstimate = saving.some(({ estimated }) => estimated);
  return (
    <div id="savings">
      <div class="bar" aria-hidden="true">
        {saving.map((one, at) => (
          <span key={at} style={{ flexGrow: one.saving }} title={`${savingText(one, state)}: ${one.kind}`} />
        ))}
        <span class="left" style={{ flexGrow: Math.max(footprint - sum, 0) }} />
      </div>
      <p>
        {saving.length > 1 ? `${saving.length} changes` : "One change"} would save{" "}
        <strong class="good">{sizeText(sum, isEstimate, state)}</strong> of{" "}
        {sizeText(footprint, false, state)}.{isEstimate && <span class="dim"> ~ marks an estimate.</span>}
      </p>
    </div>
  );
}

function Rest({ scene: { state }, update, explanation }: PanelProps & { explanation: Explanation }) {
  const most = Math.max(...explanation.rest.map(({ bytes }) => bytes), 1);
  return (
    <section id="rest">
      <h3>{explanation.restTitle}</h3>
      <table>
        <tbody>
          {explanation.rest.map(({ bytes, estimated, name, site }, at) => (
            <tr key={at}>
              <td class="number share" style={{ "--share": `${(100 * bytes) / most}%` }}>
                {sizeText(bytes, estimated, state)}
              </td>
              <td>
                <span class="type">{name}</span>{" "}
                {site !== NONE && sites.where[site] && (
                  <>
                    <button type="button" class="link" onClick={() => update(toLine(site))}>
                      {sites.where[site]}
                    </button>{" "}
                    <code class="dim">{sites.expression[site]}</code>
                  </>
                )}
              </td>
            </tr>
          ))}
        </tbody>
      </table>
    </section>
  );
}

function Remarks({ id, title, sentences }: { id: string; title: string; sentences: Sentence[] }) {
  return sentences.length === 0 ? null : (
    <section id={id}>
      <h3>{title}</h3>
      {sentences.map((sentence, at) => (
        <p key={at}>
          <Text sentence={sentence} />
        </p>
      ))}
    </section>
  );
}

export function Findings({ explanation, ...panel }: PanelProps & { explanation: Explanation }) {
  const { state } = panel.scene;
  useLayoutEffect(() => document.getElementById(`finding-${state.finding}`)?.focus(), [state.finding]);
  return (
    <main id="findings" aria-busy={false}>
      <h2>
        <Text sentence={explanation.opening} />
      </h2>
      <Savings explanation={explanation} state={state} />
      {explanation.verdict && <p id="verdict">{explanation.verdict}</p>}
      {explanation.findings.length > 0 && (
        <ol aria-label="Changes, largest saving first">
          {explanation.findings.map((finding, at) => (
            <Card key={at} {...panel} finding={finding} at={at} />
          ))}
        </ol>
      )}
      <div class="after">
        {explanation.rest.length > 0 && <Rest {...panel} explanation={explanation} />}
        <div class="remarks">
          <Remarks id="checked" title="Checked" sentences={explanation.checked} />
          <Remarks id="left-out" title="Not checked" sentences={explanation.leftOut} />
        </div>
      </div>
    </main>
  );
}

/** Keeps a finding in sight in the tab that it led to. */
export function Followed({ scene, update }: PanelProps) {
  const back = useRef<HTMLButtonElement>(null);
  const finding = followed(scene.state);
  // The link that led here is gone, so the keyboard would otherwise start again from the top.
  useLayoutEffect(() => {
    if (finding) (scene.hasSelection ? back.current : document.getElementById("code"))?.focus();
  }, [finding]);
  if (!finding) return null;
  return (
    <aside id="followed" aria-label="The finding">
      <button
        type="button"
        class="link"
        ref={back}
        onClick={() => update({ ...NOTHING, finding: scene.state.finding, measure: FINDINGS.id })}
      >
        ← Findings
      </button>
      <p>
        <strong class="good">{savingText(finding, scene.state)}</strong> <Text sentence={finding.evidence} />{" "}
        <strong>
          <Text sentence={finding.change} />
        </strong>
      </p>
      <button type="button" aria-label="Hide the finding" onClick={() => update({ finding: NONE })}>
        ×
      </button>
    </aside>
  );
}
