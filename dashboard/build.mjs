import { rm } from "node:fs/promises";
import { build } from "esbuild";

await rm("dist", { recursive: true, force: true });
await build({
  entryPoints: ["src/main.tsx", "src/index.html", "src/icon.svg"],
  loader: { ".html": "copy", ".svg": "copy" },
  external: ["/assets/cards.js"],
  outdir: "dist",
  bundle: true,
  splitting: true,
  minify: true,
  format: "esm",
  jsx: "automatic",
  logLevel: "warning",
});
