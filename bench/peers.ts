import { createRequire } from "node:module";
import { fileURLToPath } from "node:url";

/** The programs that Sallyport is compared with. `npm run bench` installs them in `peers/`. */

export const requirePeer: NodeJS.Require = createRequire(new URL("peers/package.json", import.meta.url));

export function peerProgram(name: string): string {
  return fileURLToPath(new URL(`peers/node_modules/.bin/${name}`, import.meta.url));
}
