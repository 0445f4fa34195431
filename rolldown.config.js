import { rmSync } from "node:fs";
import { relative, sep } from "node:path";
import { defineConfig } from "rolldown";
import manifest from "./package.json" with { type: "json" };

/**
 * Node takes longer to find and link the command line's 400 files than to run them. So, after `tsc`, this joins them into
 * a few, and writes the `main.js` that uses those. Dependencies stay in node_modules, where they can be audited and updated.
 */

const BUNDLE = "dist/cli/bundle";
const LEFT_OUT = [
  // A hook event loads only this.
  /\/hook\/relay\.js$/,
  // A policy's module imports the library from its plain files, and this is the one state that both must see.
  /\/running-call\.js$/,
];

export default defineConfig({
  input: "dist/cli/main.js",
  platform: "node",
  external: [...Object.keys(manifest.dependencies).map((name) => new RegExp(`^${name}(/|$)`)), ...LEFT_OUT],
  output: {
    dir: "dist/cli",
    chunkFileNames: "bundle/[name]-[hash].js",
    comments: false,
    // What every command needs is one file. What the source loads on demand still is.
    codeSplitting: { groups: [{ name: "gateway", test: /cli[\\/]context\.js$/ }] },
  },
  plugins: [
    { name: "remove-old-bundle", buildStart: () => rmSync(BUNDLE, { recursive: true, force: true }) },
    {
      name: "keep-own-url",
      // Workers, the console and package.json are found from where a file stood before it was joined.
      transform(code, file) {
        const path = relative(BUNDLE, file).replaceAll(sep, "/");
        return code.replaceAll("import.meta.url", `new URL(${JSON.stringify(path)}, import.meta.url).href`);
      },
    },
  ],
});
