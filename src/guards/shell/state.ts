/** What is known of the shell at one point of a line, over all the ways that lead there. */
export interface ShellState {
  /** It is in one of these. They are spelt as `pwd` would, with links. */
  folders: readonly string[];
  /** The variables that the line has surely set. A value that cannot be known is undefined. */
  variables: ReadonlyMap<string, string | undefined>;
}

/** The state after a command, by its exit status. Undefined where it cannot end in that way. */
export interface Ending {
  ok?: ShellState;
  failed?: ShellState;
}

export function either(state: ShellState | undefined): Ending {
  return { ok: state, failed: state };
}

export function merge(...states: (ShellState | undefined)[]): ShellState | undefined {
  const [first, ...others] = new Set(states.filter((state) => state !== undefined));
  if (!first || others.length === 0) return first;
  const variables = new Map<string, string | undefined>();
  for (const [name, value] of first.variables) {
    if (others.every((other) => other.variables.has(name)))
      variables.set(name, others.every((other) => other.variables.get(name) === value) ? value : undefined);
  }
  return { folders: [...new Set([first, ...others].flatMap(({ folders }) => folders))], variables };
}

export function mergeEndings(endings: readonly Ending[]): Ending {
  return { ok: merge(...endings.map(({ ok }) => ok)), failed: merge(...endings.map(({ failed }) => failed)) };
}

export function after({ ok, failed }: Ending): ShellState | undefined {
  return merge(ok, failed);
}

export function withVariable(state: ShellState, name: string, value: string | undefined): ShellState {
  return { ...state, variables: new Map(state.variables).set(name, value) };
}

/** Whether `merged`, which was made from `state` and others, adds nothing to it. */
export function isSettled(state: ShellState, merged: ShellState): boolean {
  return (
    merged.folders.length === state.folders.length &&
    [...state.variables].every(([name, value]) => merged.variables.has(name) && merged.variables.get(name) === value)
  );
}

/** Programs and the shell take their settings from names in capitals, and from these few others. */
export function isScratchVariable(name: string): boolean {
  return /^[a-z_][a-z\d_]*$/.test(name) && !/^(_|(cd|f|man|mail|module_)?path|histchars)$|_proxy$|^npm_/.test(name);
}
