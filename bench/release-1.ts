import { execFileSync } from "node:child_process";
import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";

const COMMIT = "63f5f41";
const repository = fileURLToPath(new URL("..", import.meta.url));

/** Builds release 1 in `folder`, from this checkout's history and on its dependencies. */
export async function buildRelease1(folder: string): Promise<typeof import("sallyport")> {
  const archive = join(folder, "source.tar");
  execFileSync("git", ["archive", "-o", archive, COMMIT, "src", "package.json", "tsconfig.json"], { cwd: repository });
  execFileSync("tar", ["-xf", archive], { cwd: folder });
  symlinkSync(join(repository, "node_modules"), join(folder, "node_modules"));
  execFileSync(join(repository, "node_modules/.bin/tsc"), ["--noCheck"], { cwd: folder });
  return import(pathToFileURL(join(folder, "dist/index.js")).href);
}
