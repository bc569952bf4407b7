// Sums over a tree whose nodes come after their parents. A root's parent is -1.
import { oncePer } from "./remember";

export type Numbers = ArrayLike<number>;

/** Adds each node's value to all its ancestors', in place. */
export function sumUpward(parent: Numbers, values: Float64Array): Float64Array {
  for (let node = parent.length - 1; node >= 0; node--) {
    if (values[node] && parent[node] >= 0) values[parent[node]] += values[node];
  }
  return values;
}

/** Whether each node, or any of its ancestors, has a key that is wanted. */
export function atOrBelow(parent: Numbers, keyOf: Int32Array, isWanted: Uint8Array): Uint8Array {
  const found = new Uint8Array(parent.length);
  for (let node = 0; node < parent.length; node++) {
    found[node] = isWanted[keyOf[node]] | (parent[node] < 0 ? 0 : found[parent[node]]);
  }
  return found;
}

/** The nodes depth first, and how many each subtree has. A subtree is then one run of `order`. */
const depthFirst = oncePer((parent: Numbers) => {
  const size = Int32Array.from(sumUpward(parent, new Float64Array(parent.length).fill(1)));
  const order = new Int32Array(parent.length);
  const nextFree = new Int32Array(parent.length + 1);
  for (let node = 0; node < parent.length; node++) {
    const at = nextFree[parent[node] + 1];
    nextFree[parent[node] + 1] += size[node];
    nextFree[node + 1] = at + 1;
    order[at] = node;
  }
  return { order, size };
});

/** Each node's key, or -1 if an ancestor has it too. So in a recursion, a subtree counts once for its key. */
export function outermostKeys(parent: Numbers, keyOf: (node: number) => number, keys: number): Int32Array {
  const { order, size } = depthFirst(parent);
  const found = new Int32Array(parent.length).fill(-1);
  const coveredUntil = new Int32Array(keys);
  for (let at = 0; at < order.length; at++) {
    const key = keyOf(order[at]);
    if (at < coveredUntil[key]) continue;
    coveredUntil[key] = at + size[order[at]];
    found[order[at]] = key;
  }
  return found;
}

/** The items of each key: those of key k are `items` from `start[k]` up to `start[k + 1]`. */
export function indexBy(keyOf: Numbers, keys: number, offset = 0) {
  const start = new Int32Array(keys + 1);
  for (let item = 0; item < keyOf.length; item++) start[keyOf[item] + offset + 1]++;
  for (let key = 0; key < keys; key++) start[key + 1] += start[key];
  const next = start.slice();
  const items = new Int32Array(keyOf.length);
  for (let item = 0; item < keyOf.length; item++) items[next[keyOf[item] + offset]++] = item;
  return (key: number) => items.subarray(start[key + offset], start[key + offset + 1]);
}
