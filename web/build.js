// Bundles the dashboard into a folder: node build.js FOLDER
import { readFileSync, writeFileSync } from "node:fs";
import { build } from "esbuild";

await build({
  entryPoints: ["src/index.html", "src/icon.svg", { in: "src/main.tsx", out: "dashboard" }],
  outdir: process.argv[2],
  loader: { ".html": "copy", ".svg": "copy" },
  bundle: true,
  minify: true,
  format: "esm",
  target: "es2022",
});

// The bundle contains code from these packages, so it must carry their licences.
const notices = ["preact", "uplot", "d3-hierarchy"].map(
  (name) => `${name}\n\n${readFileSync(`node_modules/${name}/LICENSE`, "utf8")}`,
);
writeFileSync(`${process.argv[2]}/licences.txt`, notices.join("\n\n"));
