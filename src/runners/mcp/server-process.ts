import { type ChildProcess, type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import spawnAnywhere from "cross-spawn";
import { absoluteFrom } from "../../guards/path/locate.js";
import { visible } from "../../model/text.js";
import { maskSecretsInText } from "../../privacy/secrets.js";
import { environmentOf } from "./environment.js";
import type { UpstreamOptions } from "./options.js";

const IS_WINDOWS = process.platform === "win32";
const STDERR_KEPT = 4096;
const GRACE_MS = 500;

// A shell that kills the server's process group when the gateway dies. `read` returns once the gateway's end of the
// pipe closes, which happens even after SIGKILL.
const WATCHDOG = 'read _; kill -s TERM -- "-$0" && sleep 1 && kill -s KILL -- "-$0"';

/** A server's process, in a process group of its own, so that whatever it starts ends with it. */
export class ServerProcess {
  readonly process: ChildProcessWithoutNullStreams;
  /** Resolves to how it ended, in words that may be shown to anyone. */
  readonly ended: Promise<string>;
  readonly #options: UpstreamOptions;
  #stderr: Buffer = Buffer.alloc(0);
  #draining: Promise<void> | undefined;

  constructor(options: UpstreamOptions & { command: string }, baseDir: string) {
    this.#options = options;
    const cwd = resolve(absoluteFrom(baseDir, options.cwd ?? "."));
    const command = /[/\\]/.test(options.command) ? resolve(absoluteFrom(baseDir, options.command)) : options.command;
    const settings = { cwd, env: environmentOf(options, baseDir), detached: !IS_WINDOWS, windowsHide: true };
    this.process = spawnAnywhere(command, options.args ?? [], settings) as ChildProcessWithoutNullStreams;
    const watchdog = this.#startWatchdog();
    this.ended = new Promise<string>((settle) => {
      this.process.on("error", (error) => settle(whyNotSpawned(error, cwd)));
      this.process.once("exit", (code, signal) => {
        this.#signal("SIGKILL");
        watchdog?.kill("SIGKILL");
        settle(signal ? `it was ended by ${signal}` : `it exited with code ${code}`);
      });
    });
    // A failed write is reported to the writer.
    this.process.stdin.on("error", () => {});
    this.process.stderr.on("data", (chunk: Buffer) => {
      this.#stderr = Buffer.concat([this.#stderr, chunk.subarray(-STDERR_KEPT)]).subarray(-STDERR_KEPT);
    });
  }

  /** The end of its stderr, without secrets. Only for a server that was never sent a call, which it might echo. */
  maskedStderr(): string {
    let text = this.#stderr.toString();
    // The cut may have gone through a secret, and half of one is not recognised.
    if (this.#stderr.length === STDERR_KEPT) text = text.replace(/^.*/, "");
    for (const [name, value] of givenValues(this.#options)) text = text.replaceAll(value, () => `<${name}>`);
    return visible(maskSecretsInText(text.trim()));
  }

  /** Resolves once it has read what was written to it, or has ended. */
  drained(): Promise<void> {
    const { stdin } = this.process;
    this.#draining ??= new Promise((resolve) => {
      const done = (): void => {
        stdin.off("drain", done).off("close", done);
        this.#draining = undefined;
        resolve();
      };
      stdin.on("drain", done).on("close", done);
    });
    return this.#draining;
  }

  /** Closes its input, then sends SIGTERM and SIGKILL if it does not exit. */
  async stop(): Promise<void> {
    this.process.stdin.end();
    for (const signal of ["SIGTERM", "SIGKILL"] as const) {
      if (await Promise.race([this.ended, sleep(GRACE_MS, undefined, { ref: false })])) break;
      this.#signal(signal);
    }
    await this.ended;
  }

  #signal(signal: NodeJS.Signals): void {
    const { pid } = this.process;
    try {
      if (pid !== undefined && !IS_WINDOWS) process.kill(-pid, signal);
      else this.process.kill(signal);
    } catch {
      // The whole group has gone already.
    }
  }

  #startWatchdog(): ChildProcess | undefined {
    if (IS_WINDOWS || this.process.pid === undefined) return undefined;
    return spawn("/bin/sh", ["-c", WATCHDOG, String(this.process.pid)], {
      detached: true,
      stdio: ["pipe", "ignore", "ignore"],
      env: { PATH: process.env.PATH },
    }).on("error", () => {});
  }
}

function whyNotSpawned({ code }: NodeJS.ErrnoException, cwd: string): string {
  if (code === "EACCES") return "its command is not executable";
  if (code !== "ENOENT") return `its command could not be run (${code})`;
  if (!existsSync(cwd)) return "its cwd does not exist";
  return "its command was not found (check PATH; command is the program alone; the rest goes in args)";
}

/** Every line of what the policy handed to the server, longest first: any of it may be a secret. */
function givenValues({ env = {}, args = [] }: UpstreamOptions): [name: string, value: string][] {
  const given = [
    ...Object.entries(env).map(([name, value]) => [`env.${name}`, value] as const),
    ...args.map((value, index) => [`args[${index}]`, value.replace(/^--?[\w-]+=/, "")] as const),
  ];
  return given
    .flatMap(([name, value]) => value.split("\n").map((line): [string, string] => [name, line.trim()]))
    .filter(([, value]) => value.length >= 4)
    .sort(([, one], [, other]) => other.length - one.length);
}
