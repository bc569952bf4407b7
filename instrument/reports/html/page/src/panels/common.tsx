import type { RefObject } from "preact";
import { useLayoutEffect, useState } from "preact/hooks";
import { profile } from "../document";
import type { Label } from "../model/listing";
import type { Scene } from "../model/scene";
import type { Update } from "../state";

export interface PanelProps {
  scene: Scene;
  update: Update;
}

export function useWidth(element: RefObject<Element | null>): number {
  const [width, setWidth] = useState(0);
  useLayoutEffect(() => {
    const observed = element.current as Element;
    const observer = new ResizeObserver(() => setWidth(observed.clientWidth));
    observer.observe(observed);
    setWidth(observed.clientWidth);
    return () => observer.disconnect();
  }, [element]);
  return width;
}

interface SwitchProps {
  id: string;
  label: string;
  choices: { id: string; title: string }[];
  chosen: string;
  choose: (id: string) => void;
}

export function Switch({ id, label, choices, chosen, choose }: SwitchProps) {
  return (
    <fieldset class="switch" id={id} aria-label={label}>
      {choices.map((one) => (
        <button type="button" key={one.id} aria-pressed={one.id === chosen} onClick={() => choose(one.id)}>
          {one.title}
        </button>
      ))}
    </fieldset>
  );
}

export function Check({
  id,
  title,
  is,
  set,
}: {
  id: string;
  title: string;
  is: boolean;
  set: (is: boolean) => void;
}) {
  return (
    <label class="check">
      <input type="checkbox" id={id} checked={is} onChange={() => set(!is)} />
      {title}
    </label>
  );
}

/** A library's function keeps its package, and its last two parts. */
function shortened(name: string, style: string): string {
  const parts = name.replaceAll(".<locals>.", ".").split(".");
  return style === "library" && parts.length > 3
    ? `${parts[0]}…${parts.slice(-2).join(".")}`
    : parts.join(".");
}

/** On one line. A name that is too long loses its start, which says the least. */
export function Named({ name, where, code, style }: Label) {
  const text = [name, where, code].filter(Boolean).join("  ");
  return (
    <span
      class={name && where ? "named located" : "named"}
      title={[text, ...explanations([name])].join("\n")}
    >
      {name && (
        <span class={`name ${style}`}>
          <bdi dir="ltr">{shortened(name, style)}</bdi>
        </span>
      )}
      {where && <span class="where">{where}</span>}
      {code && <code>{code}</code>}
    </span>
  );
}

/** Sentences on those of the names that are placeholders, such as <buffer>. */
export function explanations(names: string[], known = profile.legend): string[] {
  return Object.keys(known)
    .filter((placeholder) => names.some((name) => name.startsWith(placeholder)))
    .map((placeholder) => known[placeholder]);
}

/** Moves the focus among a list's items with the arrow keys, so that the list is one stop for Tab. */
export function stepThrough(event: KeyboardEvent): void {
  const items = [...(event.currentTarget as Element).querySelectorAll<HTMLElement>("[data-item]")];
  const at = items.indexOf(event.target as HTMLElement);
  const moves: Record<string, number> = {
    ArrowUp: at - 1,
    ArrowDown: at + 1,
    PageUp: at - 10,
    PageDown: at + 10,
    Home: 0,
    End: items.length,
  };
  if (at < 0 || !(event.key in moves)) return;
  event.preventDefault();
  items[Math.min(Math.max(moves[event.key], 0), items.length - 1)].focus();
}

/** Scrolls only the pane, and not the page around it. */
export function reveal(pane: HTMLElement | null, selector: string, isAlways = false): void {
  const item = pane?.querySelector(selector)?.getBoundingClientRect();
  if (!pane || !item) return;
  const box = pane.getBoundingClientRect();
  if (isAlways || item.top < box.top + 44 || item.bottom > box.bottom) {
    pane.scrollTop += item.top - box.top - box.height / 3;
  }
}
