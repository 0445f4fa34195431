import { defineConfig } from "vite";

export default defineConfig({
  base: "./",
  logLevel: "warn",
  build: {
    outDir: "../dist/console",
    emptyOutDir: true,
    // The browsers inside chat apps are often years old.
    target: ["chrome96", "safari15.4", "firefox98"],
    // The content security policy admits no data: URL.
    assetsInlineLimit: 0,
    license: { fileName: "licenses.md" },
    // The icons mark themselves "use client", which means nothing in a page with no server components.
    rolldownOptions: { onLog: (level, log, print) => log.code === "MODULE_LEVEL_DIRECTIVE" || print(level, log) },
  },
});
