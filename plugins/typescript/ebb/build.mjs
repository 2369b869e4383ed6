// Run by `ebb plugin build` in the policy's folder: makes policy.wasm in the empty folder that the argument names.

import { execFileSync } from "node:child_process";
import { cp, writeFile } from "node:fs/promises";
import { SourceMap } from "node:module";
import { join } from "node:path";
import { build } from "esbuild";

/** One file with all that the policy imports, and a table by which an exception names its place in the source. */
async function bundle() {
  const { outputFiles } = await build({
    entryPoints: ["ebb/component.ts"],
    outfile: "bundle.js",
    write: false,
    bundle: true,
    format: "esm",
    platform: "browser",
    external: ["ebb:*", "wasi:*"],
    sourcemap: "external",
  });
  const text = (ending) => outputFiles.find((file) => file.path.endsWith(ending)).text;
  const map = new SourceMap(JSON.parse(text(".map")));
  const places = text(".js")
    .split("\n")
    .map((line, number) => map.findEntry(number, Math.max(line.search(/\S/), 0)))
    .map((entry) => entry.originalSource && `${entry.originalSource}:${entry.originalLine + 1}`);
  return `${text(".js")}\nfunction ebbSourceLines() { return ${JSON.stringify(places)}; }\n`;
}

/** Runs a program of the installed packages. tsc prints its errors to standard output. */
function run(...words) {
  execFileSync("npx", ["--no", "--", ...words], { stdio: ["ignore", words[0] === "tsc" ? 2 : "ignore", 2] });
}

const [source, wit, component] = ["bundle.js", "wit", "policy.wasm"].map((name) => join(process.argv[2], name));
try {
  run("tsc", "--noEmit");
  await writeFile(source, await bundle());
  await cp("ebb/wit", join(wit, "deps/plugin"), { recursive: true });
  await cp("ebb/component.wit", join(wit, "component.wit"));
  run("jco", "componentize", source, "--wit", wit, "--out", component, "--disable", "http", "fetch-event");
} catch (error) {
  // A program that failed has said why, and so has esbuild.
  if (!error.status && !error.errors) console.error(error.message);
  process.exitCode = 1;
}
