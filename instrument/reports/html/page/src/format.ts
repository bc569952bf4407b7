// Figures are written exactly as the text report writes them.
import type { Unit } from "./document";

const UNITS = ["B", "kB", "MB", "GB"];

/** As in Python, a number that is exactly halfway is rounded to even. `toFixed` would round it up. */
function fixed(value: number, digits: 0 | 1): string {
  const isHalfway = (value * (digits ? 4 : 2)) % 2 === 1;
  const scale = 10 ** digits;
  const text = (isHalfway ? (2 * Math.round((value * scale) / 2)) / scale : value).toFixed(digits);
  return text.replace(/\B(?=(\d{3})+(?!\d))/g, ",");
}

const signed = (value: number, text: string, hasSign: boolean) =>
  (value < 0 ? "-" : hasSign ? "+" : "") + text;

export const whole = (value: number, hasSign = false) => signed(value, fixed(Math.abs(value), 0), hasSign);

export function size(value: number, hasSign = false): string {
  const found = UNITS.findIndex((_, power) => Math.abs(value) < 999.5 * 1000 ** power);
  const power = found < 0 ? UNITS.length - 1 : found;
  const number = Math.abs(value) / 1000 ** power;
  return signed(value, `${fixed(number, power && number < 99.95 ? 1 : 0)} ${UNITS[power]}`, hasSign);
}

export function percent(part: number, total: number): string {
  const share = total ? (100 * part) / total : 0;
  return signed(share, fixed(Math.abs(share), 1), false);
}

export function figure(value: number, unit: Unit, isExact: boolean, hasSign = false): string {
  if (unit === "nanoseconds") return `${signed(value, fixed(Math.abs(value) / 1e6, 1), hasSign)} ms`;
  return unit === "bytes" && !isExact ? size(value, hasSign) : whole(value, hasSign);
}

/** What follows a figure where no column's title says what it counts. */
export function noun(value: number, unit: Unit, isExact: boolean): string {
  if (unit === "nanoseconds" || (unit === "bytes" && !isExact)) return "";
  return ` ${Math.abs(value) === 1 ? unit.slice(0, -1) : unit}`;
}

/** With enough decimals to tell steps of this length apart. */
export const seconds = (value: number, step: number) =>
  `${value.toFixed(Math.min(Math.max(Math.ceil(-Math.log10(step)), 0), 3))} s`;
