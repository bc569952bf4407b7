// The view, which lives in the URL, so that links, reloading and Back work.
import { useCallback, useEffect, useState } from "preact/hooks";
import { profile } from "./document";

export const NONE = -1;

export interface Selection {
  /** Indexes into the profile's tables, or NONE. They select all that was made in or below them. */
  function: number;
  site: number;
  /** Names, by the id of their dimension. */
  picks: Record<string, string>;
  search: string;
  /** The first and last step of the timeline. */
  span: [number, number] | null;
  /** The keys of the graph's frames, from its root to the one that fills the width. */
  zoom: string;
  /** The finding that led to this view, or NONE. */
  finding: number;
}

export interface State extends Selection {
  measure: string;
  /** Where these three are empty, or are not ones that the measure has, it has its own defaults. */
  unit: string;
  by: string;
  sort: string;
  reversed: boolean;
  imports: boolean;
  fold: boolean;
  inverted: boolean;
  exact: boolean;
  notes: boolean;
}

export type Update = (change: Partial<State>, replacesHistory?: boolean) => void;

export const NOTHING: Selection = {
  function: NONE,
  site: NONE,
  picks: {},
  search: "",
  span: null,
  zoom: "",
  finding: NONE,
};
const { top: _, ...options } = profile.initial;
const INITIAL: State = { ...NOTHING, ...options, reversed: false, inverted: false };
const TEXTS = ["measure", "unit", "by", "sort", "search", "zoom"] as const;
const FLAGS = ["reversed", "imports", "fold", "inverted", "exact", "notes"] as const;
const INDEXES = {
  function: profile.functions.name.length,
  site: profile.sites.line.length,
  finding: profile.explanation?.findings.length ?? 0,
};
const INDEX_KEYS = ["function", "site", "finding"] as const;
const PICK = "in.";

function toHash(state: State): string {
  const query = new URLSearchParams();
  for (const key of TEXTS) if (state[key] !== INITIAL[key]) query.set(key, state[key]);
  for (const key of FLAGS) if (state[key] !== INITIAL[key]) query.set(key, state[key] ? "1" : "0");
  for (const key of INDEX_KEYS) if (state[key] !== NONE) query.set(key, `${state[key]}`);
  for (const [id, name] of Object.entries(state.picks)) query.set(PICK + id, name);
  if (state.span) query.set("span", state.span.join("-"));
  return `#${query}`;
}

/** Anything that is out of range, as from a link that was cut short, is left at its default. */
function fromHash(hash: string): State {
  const query = new URLSearchParams(hash.slice(1));
  const index = (text: string | null | undefined, count: number) =>
    /^\d+$/.test(text ?? "") && Number(text) < count ? Number(text) : NONE;
  const state: State = { ...INITIAL, picks: {} };
  for (const key of TEXTS) state[key] = query.get(key) ?? state[key];
  for (const key of FLAGS) if (query.has(key)) state[key] = query.get(key) === "1";
  for (const key of INDEX_KEYS) state[key] = index(query.get(key), INDEXES[key]);
  for (const [key, name] of query) if (key.startsWith(PICK)) state.picks[key.slice(PICK.length)] = name;
  const [first, last] = (query.get("span") ?? "")
    .split("-")
    .map((at) => index(at, profile.timeline?.steps ?? 0));
  if (first !== NONE && first <= last) state.span = [first, last];
  return state;
}

export function useUrlState(): [State, Update] {
  const [state, setState] = useState(() => fromHash(location.hash));
  useEffect(() => {
    const follow = () => setState(fromHash(location.hash));
    addEventListener("popstate", follow);
    return () => removeEventListener("popstate", follow);
  }, []);
  // It stays the same function, so that panels which are not drawn again can keep it.
  const update = useCallback<Update>((change, replacesHistory) => {
    const now = fromHash(location.hash);
    const hash = toHash({ ...now, ...change });
    if (hash === toHash(now)) return;
    history[replacesHistory ? "replaceState" : "pushState"](null, "", hash);
    setState(fromHash(hash));
  }, []);
  return [state, update];
}

/** The picks, with one set, or without a name, removed. */
export function withPick(state: State, id: string, name?: string): Pick<State, "picks"> {
  const { [id]: _, ...others } = state.picks;
  return { picks: name === undefined ? others : { ...others, [id]: name } };
}
