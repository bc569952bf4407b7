import { sum, ticks } from "d3-array";
import { useMemo, useRef, useState } from "preact/hooks";
import { profile } from "../document";
import { figure, noun, seconds, size } from "../format";
import type { Numbers } from "../model/paths";
import { BELOW, IMPORT } from "../model/scene";
import { curves } from "../model/series";
import type { State } from "../state";
import type { PanelProps } from "./common";
import { useWidth } from "./common";

const [HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [88, 56, 12, 6, 17];
const { steps, seconds: duration, footprint } = profile.timeline ?? { steps: 1, seconds: 1, footprint: [] };
const STEP = duration / steps;

interface Curve {
  id: string;
  title: string;
  values: Numbers;
  isEstimate: boolean;
}

interface ChartProps {
  id: string;
  title: string;
  /** The words and the figure that sum a curve up. */
  summary: [string, (values: number[]) => number];
  curves: Curve[];
  span: State["span"];
  select: (span: State["span"], replacesHistory?: boolean) => void;
  cursor: number | null;
  setCursor: (step: number | null) => void;
  isExact: boolean;
}

const ordered = (a: number, b: number): [number, number] => [Math.min(a, b), Math.max(a, b)];
const clamped = (step: number) => Math.min(Math.max(step, 0), steps - 1);

function Chart({ id, title, summary, curves, span, select, cursor, setCursor, isExact }: ChartProps) {
  const pane = useRef<HTMLDivElement>(null);
  const width = Math.max(useWidth(pane), LEFT + RIGHT + 1);
  const [anchor, setAnchor] = useState<number | null>(null);
  const [isDragging, setDragging] = useState(false);
  const highest = Math.max(...curves.flatMap(({ values }) => Array.from(values)), 1);
  const x = (step: number) => LEFT + ((width - LEFT - RIGHT) * step) / steps;
  const y = (value: number) => HEIGHT - BOTTOM - ((HEIGHT - TOP - BOTTOM) * Math.max(value, 0)) / highest;
  const stepAt = ({ clientX }: PointerEvent) =>
    clamped(
      Math.floor(
        ((clientX - (pane.current?.getBoundingClientRect().left ?? 0) - LEFT) / (width - LEFT - RIGHT)) *
          steps,
      ),
    );
  const outline = (values: Numbers) =>
    `M${LEFT} ${y(0)}${Array.from(values, (value, step) => `V${y(value).toFixed(1)}H${x(step + 1).toFixed(1)}`).join("")}V${y(0)}`;
  const shown = isDragging && anchor !== null && cursor !== null ? ordered(anchor, cursor) : span;
  const times = ticks(0, duration, Math.max(width / 110, 2));

  function press(event: PointerEvent) {
    pane.current?.setPointerCapture(event.pointerId);
    setAnchor(stepAt(event));
    setDragging(true);
  }

  function release(event: PointerEvent) {
    if (isDragging && anchor !== null)
      select(anchor === stepAt(event) && span ? null : ordered(anchor, stepAt(event)));
    setDragging(false);
    setAnchor(null);
  }

  function move(event: KeyboardEvent) {
    const at = cursor ?? 0;
    const stride = Math.ceil(steps / 10);
    const moves: Record<string, number> = {
      ArrowLeft: at - 1,
      ArrowRight: at + 1,
      PageUp: at - stride,
      PageDown: at + stride,
      Home: 0,
      End: steps,
    };
    if (!(event.key in moves)) return;
    event.preventDefault();
    const next = clamped(moves[event.key]);
    setCursor(next);
    setAnchor(event.shiftKey ? (anchor ?? at) : null);
    if (event.shiftKey) select(ordered(anchor ?? at, next), anchor !== null);
  }

  const [first, last] = span ?? [0, steps];
  const when =
    cursor === null
      ? `${summary[0]}${span ? " in the span" : ""}`
      : `at ${seconds((cursor + 1) * STEP, STEP)}`;
  return (
    <div class="chart" id={id}>
      <p class="readings">
        <strong>{title}</strong> <span class="dim">{when}</span>{" "}
        {curves.map((curve) => {
          const value =
            cursor === null
              ? summary[1](Array.from(curve.values).slice(first, last + 1))
              : curve.values[cursor];
          return (
            <span key={curve.id} class={`reading ${curve.id}`}>
              {curve.title} {curve.isEstimate && "~"}
              {figure(value, "bytes", isExact)}
              {noun(value, "bytes", isExact)}{" "}
            </span>
          );
        })}
      </p>
      <div
        ref={pane}
        role="slider"
        tabIndex={0}
        aria-label={`${title}. Drag, or use Shift and the arrow keys, to select a span of time.`}
        aria-valuemax={steps - 1}
        aria-valuenow={cursor ?? 0}
        aria-valuetext={when}
        onPointerDown={press}
        onPointerMove={(event) => setCursor(stepAt(event))}
        onPointerUp={release}
        onPointerLeave={() => setCursor(null)}
        onBlur={() => setCursor(null)}
        onKeyDown={move}
      >
        <svg width={width} height={HEIGHT} aria-hidden="true">
          {ticks(0, highest, 2).map((value) => (
            <g key={value} class="axis y" transform={`translate(0 ${y(value)})`}>
              <line x1={LEFT} x2={width - RIGHT} />
              <text x={LEFT - 6} y={4}>
                {size(value).replace(".0", "")}
              </text>
            </g>
          ))}
          {times.map((time) => (
            <text key={time} class="axis x" x={x(time / STEP)} y={HEIGHT - 3}>
              {seconds(time, times[1] ?? 1)}
            </text>
          ))}
          {curves.map((curve) => (
            <path key={curve.id} class={curve.id} d={outline(curve.values)} />
          ))}
          {shown && (
            <rect class="span" x={x(shown[0])} width={x(shown[1] + 1) - x(shown[0])} y={0} height={y(0)} />
          )}
          {cursor !== null && <line class="cursor" x1={x(cursor + 0.5)} x2={x(cursor + 0.5)} y2={y(0)} />}
        </svg>
      </div>
    </div>
  );
}

export function Timeline({ scene, update }: PanelProps) {
  const { dataset, state } = scene;
  const [cursor, setCursor] = useState<number | null>(null);
  const all = useMemo(() => curves(dataset, scene.test(~IMPORT)), [dataset, state.imports]);
  const selected = useMemo(() => (scene.hasSelection ? curves(dataset, scene.test(BELOW)) : null), [scene]);
  const isInclusive = scene.hasCallers && (scene.function >= 0 || scene.search);
  const both = (key: "live" | "allocated", title: string): Curve[] => [
    { id: "all", title, values: all[key], isEstimate: all.isEstimate },
    ...(selected
      ? [
          {
            id: "selected",
            title: isInclusive ? "selection, inclusive" : "selection",
            values: selected[key],
            isEstimate: selected.isEstimate,
          },
        ]
      : []),
  ];
  const common = {
    span: state.span,
    select: (span: State["span"], replacesHistory?: boolean) => update({ span }, replacesHistory),
    cursor,
    setCursor,
    isExact: state.exact,
  };
  const process = footprint.length
    ? [{ id: "footprint", title: "footprint", values: footprint, isEstimate: false }]
    : [];
  return (
    <section id="timeline" class="panel" aria-label="Timeline">
      <Chart
        {...common}
        id="in-memory"
        title="In memory"
        summary={["highest step", (values) => Math.max(...values)]}
        curves={[...process, ...both("live", "alive")]}
      />
      <Chart
        {...common}
        id="allocated"
        title={`Allocated each ${Math.round(STEP * 1000).toLocaleString("en")} ms`}
        summary={["summed", sum]}
        curves={both("allocated", "all")}
      />
    </section>
  );
}
