// Writes bundle.js, bundle.css and licenses.txt beside page.html. They are committed, so that
// installing aprof needs no Node.
import { readFileSync, writeFileSync } from "node:fs";
import { build } from "esbuild";

const { metafile } = await build({
  entryPoints: { bundle: "src/main.tsx" },
  outdir: "..",
  bundle: true,
  minify: true,
  format: "esm",
  target: ["chrome111", "firefox114", "safari16.4"],
  metafile: true,
});

const used = Object.entries(metafile.outputs["../bundle.js"].inputs).filter(([, use]) => use.bytesInOutput);
const packages = new Set(used.flatMap(([path]) => path.match(/^node_modules\/([^/]+)/)?.[1] ?? []));
const texts = [...packages]
  .sort()
  .map((name) => `${name}\n\n${readFileSync(`node_modules/${name}/LICENSE`)}`);
writeFileSync("../licenses.txt", texts.join("\n"));
