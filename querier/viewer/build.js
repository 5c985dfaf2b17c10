// Builds dist/, which is committed so that Annal builds with Cargo alone. --check fails if dist/ is outdated.

import { readdir, readFile, writeFile } from "node:fs/promises";
import { basename } from "node:path";
import { build } from "esbuild";

const FONT_PACKAGE = "@fontsource-variable/inter";

const bundle = await build({
  entryPoints: { viewer: "src/main.tsx", embed: "src/embed.ts" },
  outdir: "dist",
  bundle: true,
  minify: true,
  format: "iife",
  target: ["chrome123", "firefox128", "safari17.5"],
  mainFields: ["module", "main"],
  external: ["*.woff2"],
  legalComments: "none",
  // With the first line, Chromium compiles eagerly during the download, not lazily during the first render.
  banner: { js: "//# allFunctionsCalledOnLoad\n/* Third-party licences: licenses.txt, beside this file. */" },
  metafile: true,
  write: false,
});

/**
 * Returns the section of licenses.txt for one npm package.
 * @param {string} packageName
 */
async function readLicense(packageName) {
  const packageDirectory = `node_modules/${packageName}`;
  const fileNames = await readdir(packageDirectory);
  const licenseFileName = fileNames.find((fileName) => /^licen[cs]e/i.test(fileName));
  const licenseText = await readFile(`${packageDirectory}/${licenseFileName}`, "utf8");
  return `== ${packageName} ==\n\n${licenseText}\n`;
}

const bundledPackages = Object.values(bundle.metafile.outputs)
  .flatMap((output) => Object.keys(output.inputs))
  .flatMap((path) => path.match(/^node_modules\/((?:@[^/]+\/)?[^/]+)/)?.[1] ?? []);
const packageNames = [...new Set([FONT_PACKAGE, ...bundledPackages])].sort();
const licenses = await Promise.all(packageNames.map(readLicense));

/** @type {Map<string, Uint8Array>} */
const outputFiles = new Map(bundle.outputFiles.map((file) => [basename(file.path), file.contents]));
outputFiles.set("licenses.txt", Buffer.from(licenses.join("\n")));
outputFiles.set(
  "inter.woff2",
  await readFile(`node_modules/${FONT_PACKAGE}/files/inter-latin-wght-normal.woff2`),
);
for (const fileName of await readdir("public"))
  outputFiles.set(fileName, await readFile(`public/${fileName}`));

const isCheckOnly = process.argv.includes("--check");
for (const [fileName, contents] of outputFiles) {
  const path = `dist/${fileName}`;
  if (!isCheckOnly) {
    await writeFile(path, contents);
    continue;
  }
  const committedContents = await readFile(path);
  if (!committedContents.equals(contents)) {
    console.error(`error: ${path} is out of date; run \`npm run build\` in querier/viewer, and commit it`);
    process.exitCode = 1;
  }
}
