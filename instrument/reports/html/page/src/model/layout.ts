// Places the branches of a tree as the frames of a flame graph.
import { maxIndex } from "d3-array";
import type { Branch } from "./branches";

export interface Frame {
  branch: Branch;
  /** What `zoom` is when this frame fills the width. */
  address: string;
  depth: number;
  /** As shares of the graph's width. */
  left: number;
  width: number;
  /** An index into the frames, or -1. */
  parent: number;
  /** It is wider than it is drawn, because the graph is zoomed into one of its parts. */
  isAboveZoom: boolean;
}

const LEAST_PIXELS = 4;
/** Drawing more would make typing slow. Zooming shows the rest. */
const MAX_FRAMES = 300;

export interface Layout {
  frames: Frame[];
  /** The index of the frame that fills the width. */
  zoomed: number;
  isCutOff: boolean;
}

export function layOut(root: Branch, zoom: string, pixels: number): Layout {
  const frames: Frame[] = [
    { branch: root, address: "", depth: 0, left: 0, width: 1, parent: -1, isAboveZoom: false },
  ];
  const add = (branch: Branch, parent: number, left: number, width: number) => {
    const { address, depth } = frames[parent];
    frames.push({
      branch,
      address: `${address}${address && "."}${branch.key}`,
      depth: depth + 1,
      left,
      width,
      parent,
      isAboveZoom: false,
    });
  };
  // A part that the selection or the measure does not have is drawn as its nearest caller that it has.
  for (const key of zoom ? zoom.split(".") : []) {
    const above = frames[frames.length - 1];
    const branch = above.branch.children(0).find((child) => child.key === key);
    if (!branch) break;
    above.isAboveZoom = true;
    add(branch, frames.length - 1, 0, 1);
  }
  const zoomed = frames.length - 1;
  const { width: whole } = frames[zoomed].branch;
  // The widest are opened first, so that it is the narrowest that are left out.
  const waiting = [zoomed];
  while (waiting.length && frames.length - zoomed < MAX_FRAMES) {
    const at = waiting.splice(
      maxIndex(waiting, (one) => frames[one].width),
      1,
    )[0];
    let { left } = frames[at];
    for (const child of frames[at].branch.children((whole * LEAST_PIXELS) / pixels)) {
      waiting.push(frames.length);
      add(child, at, left, child.width / whole);
      left += child.width / whole;
    }
  }
  return { frames, zoomed, isCutOff: waiting.length > 0 };
}
