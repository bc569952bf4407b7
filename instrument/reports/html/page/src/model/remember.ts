/** Keeps the last result for as long as the arguments are the very same. */
export function remembering<A extends unknown[], R>(compute: (...given: A) => R): (...given: A) => R {
  let last: { given: A; result: R } | undefined;
  return (...given) => {
    if (!last || given.some((argument, at) => argument !== last?.given[at])) {
      last = { given, result: compute(...given) };
    }
    return last.result;
  };
}

/** Keeps one result for each object. */
export function oncePer<K extends object, R>(compute: (key: K) => R): (key: K) => R {
  const results = new WeakMap<K, R>();
  return (key) => {
    if (!results.has(key)) results.set(key, compute(key));
    return results.get(key) as R;
  };
}
