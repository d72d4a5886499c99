// Builds the verifier as one HTML file. It is not minified, so that an auditor can read what they run.
import { createHash } from "node:crypto";
import { mkdir, readFile, writeFile } from "node:fs/promises";
import { build } from "esbuild";

const licence = await readFile("node_modules/@zip.js/zip.js/LICENSE", "utf8");
const { outputFiles } = await build({
  entryPoints: ["src/verifier/page.ts"],
  bundle: true,
  write: false,
  footer: { js: `/* This includes zip.js.\n\n${licence.replaceAll("\r", "")}*/` },
  logLevel: "error",
});
const parts = { script: outputFiles[0].text, style: await readFile("src/verifier/page.css", "utf8") };
const hashOf = (text) => `'sha256-${createHash("sha256").update(text).digest("base64")}'`;
parts.policy = `default-src 'none'; form-action 'none'; script-src ${hashOf(parts.script)}; style-src ${hashOf(parts.style)}`;
const template = await readFile("src/verifier/page.html", "utf8");
await mkdir("dist", { recursive: true });
await writeFile(
  "dist/sealflow-verify.html",
  template.replace(/\{\{(\w+)\}\}/g, (_, name) => parts[name]),
);
