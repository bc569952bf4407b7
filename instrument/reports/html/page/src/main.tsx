// Text from the profile reaches the page only as text nodes and attribute values, never as markup.
import { render } from "preact";
import { useEffect, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { profile } from "./document";
import { isOnFindings } from "./model/findings";
import { Scene } from "./model/scene";
import { Details } from "./panels/Details";
import { Findings, Followed } from "./panels/Findings";
import { Graph } from "./panels/Graph";
import { Header, headingOf } from "./panels/Header";
import { Source } from "./panels/Source";
import { Table } from "./panels/Table";
import { Timeline } from "./panels/Timeline";
import { Toolbar } from "./panels/Toolbar";
import { NOTHING, useUrlState } from "./state";
import "./styles/base.css";
import "./styles/header.css";
import "./styles/graph.css";
import "./styles/details.css";
import "./styles/tables.css";
import "./styles/timeline.css";
import "./styles/layout.css";
import "./styles/findings.css";

/** While a search is typed, the total and the table answer first. The other panels follow once those are painted. */
function useSettled(scene: Scene): Scene {
  const settled = useRef(scene);
  const [, redraw] = useState(scene);
  if (scene.search === settled.current.search) settled.current = scene;
  useEffect(() => {
    if (settled.current === scene) return;
    const timer = setTimeout(() => {
      settled.current = scene;
      redraw(scene);
    });
    return () => clearTimeout(timer);
  }, [scene]);
  return settled.current;
}

function App() {
  const [state, update] = useUrlState();
  const scene = useMemo(() => new Scene(state), [state]);
  const panel = { scene, update };

  useLayoutEffect(() => {
    document.title = `aprof: ${[headingOf(scene), profile.run].filter(Boolean).join(": ")}`;
    const search = document.getElementById("search");
    const shortcut = (event: KeyboardEvent) => {
      if (event.key === "/" && event.target !== search) {
        event.preventDefault();
        search?.focus();
      } else if (event.key === "Escape" && event.target !== search) {
        update(state.notes ? { notes: false } : NOTHING);
      }
    };
    addEventListener("keydown", shortcut);
    return () => removeEventListener("keydown", shortcut);
  }, [scene]);

  // The first search builds indexes. Doing that while nothing is typed yet keeps the first keystroke quick.
  useEffect(() => void setTimeout(() => new Scene({ ...state, search: "\0" }), 100), []);

  const settled = useSettled(scene);
  const [graph, details, timeline, source] = useMemo(
    () =>
      [Graph, Details, Timeline, Source].map((Panel, at) => (
        <Panel key={at} scene={settled} update={update} />
      )),
    [settled],
  );
  const table = useMemo(() => <Table {...panel} />, [scene]);
  const toolbar = useMemo(() => <Toolbar {...panel} />, [scene]);
  const hasReport =
    scene.measure.summary || (scene.measure.id === "allocated" && profile.furtherTables[state.by]);
  if (profile.explanation && isOnFindings(state)) {
    return (
      <>
        <Header {...panel} />
        <Findings {...panel} explanation={profile.explanation} />
      </>
    );
  }
  return (
    <>
      <Header {...panel} />
      <Followed {...panel} />
      {toolbar}
      <main aria-busy={settled !== scene}>
        <div class={hasReport ? "upper has-report" : "upper"}>
          {graph}
          {details}
        </div>
        {settled.followsTime && timeline}
        <div class="lower">
          {table}
          {source}
        </div>
      </main>
    </>
  );
}

render(<App />, document.getElementById("app") as Element);
