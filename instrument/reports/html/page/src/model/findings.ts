// Where a finding leads, in the other tabs.
import type { Finding } from "../document";
import { profile } from "../document";
import type { State } from "../state";
import { NOTHING } from "../state";

export const FINDINGS = { id: "findings", title: "Findings" };

export const isOnFindings = (state: State) => Boolean(profile.explanation) && state.measure === FINDINGS.id;

/** The finding that was followed to this view. */
export const followed = (state: State): Finding | undefined => profile.explanation?.findings[state.finding];

/** The first of these measures that the page has. */
const offered = (...ids: string[]) =>
  ids.find((id) => profile.measures.some((measure) => measure.id === id)) ?? profile.measures[0].id;

export const toHolder = ({ step }: Finding): Partial<State> => ({
  ...NOTHING,
  measure: "holders",
  function: profile.sites.function[step],
});

/** Nothing is selected, since the place to change may have allocated nothing. The source marks it all the same. */
export const toSource = ({ kind }: Finding): Partial<State> => ({
  ...NOTHING,
  measure: kind === "collector" ? offered("gc", "peak", "holders") : offered("peak", "holders"),
  ...(kind === "import" && { imports: true }),
});

/** What a line made, of all that was held at the peak. */
export const toLine = (site: number): Partial<State> => ({ ...NOTHING, measure: offered("holders"), site });
