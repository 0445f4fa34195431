import { createRequire } from "node:module";

/** How the gateway introduces itself to MCP servers and clients. */
export const PRODUCT: { name: string; version: string } = {
  name: "sallyport",
  version: createRequire(import.meta.url)("../../../package.json").version,
};
