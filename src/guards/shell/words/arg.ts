import type { Search } from "../../path/reach.js";

/** One word as a program receives it. */
export interface Arg {
  /** Undefined if it cannot be known without running something. */
  text: string | undefined;
  /** The word of the line that it came from. */
  written: string;
  /** It is one of several names that a glob matched. Their order depends on the locale. */
  isOneOfMany?: boolean;
  /** It came from a glob, which may match other names by the time that it runs. */
  mayChange?: boolean;
  /** It stands for the names that `find` comes upon. */
  found?: FoundFiles;
}

export interface FoundFiles {
  roots: { given: string; search: Search }[];
}

export function literal(text: string): Arg {
  return { text, written: text };
}
