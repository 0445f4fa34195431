import type { AndOr, Case, Command, For, If, ParsedScript, Pipeline, Statement, SyntaxNode, While } from "unbash";
import { forEachChild, parse } from "unbash";
import { endingOf } from "./builtins.js";
import { type CommandSite, type Judged, judgeCommand } from "./command.js";
import { judgeCondition } from "./conditions.js";
import type { Line } from "./line.js";
import { judgeRedirection, onlyDropsErrors } from "./redirections.js";
import {
  after,
  type Ending,
  either,
  isScratchVariable,
  isSettled,
  merge,
  mergeEndings,
  type ShellState,
  withVariable,
} from "./state.js";
import type { Arg } from "./words/arg.js";
import { expandText, expandWord, type ShellScope } from "./words/expand.js";

/** Follows every way through a line, keeping track of the folder and the variables, and judges each part on the way. */

const MOST_FOLDERS = 32;
/** Of `bash -c` inside `bash -c`. */
const DEEPEST_SHELL = 8;
const OPEN_BRACKET = /(?:[ \t]|\\\n)*\(/y;

type Names = Judged["prints"];

export function walkText(line: Line, text: string, folder: string, depth = 0): void {
  // Bash drops some control characters and marks its own text with others, and half a character reaches it as another.
  if (/(?![\t\n\r])[\p{Cc}\p{Cs}]/u.test(text)) line.report(text, { code: "unparsable" });
  if (depth > DEEPEST_SHELL) line.report(text, { code: "too_complex" });
  else {
    const script = parse(text);
    if (script.commands.length === 0 && !script.errors?.length) line.report(text, { code: "empty" });
    new Walk(line, text, depth).run(script, { folders: [folder], variables: new Map() });
  }
}

class Walk {
  readonly #line: Line;
  /** The text that the nodes' positions count in. */
  readonly #source: string;
  readonly #depth: number;
  /** For each loop that is under way, the states in which `break` or `continue` may leave its body. */
  readonly #jumps: ShellState[][] = [];

  constructor(line: Line, source: string, depth: number) {
    this.#line = line;
    this.#source = source;
    this.#depth = depth;
  }

  run(node: SyntaxNode, state: ShellState): Ending {
    this.#line.checkTime();
    if (state.folders.length > MOST_FOLDERS) {
      this.#line.report(this.#textOf(node), { code: "folders" });
      return this.run(node, { ...state, folders: state.folders.slice(0, MOST_FOLDERS / 2) });
    }
    switch (node.type) {
      case "Script":
        return this.#script(node, state);
      case "CompoundList":
        return this.#list(node.commands, state);
      case "Statement": {
        const ending = this.run(node.command, state);
        return node.background ? either(state) : ending;
      }
      case "AndOr":
        return this.#andOr(node, state);
      case "Pipeline":
        // A bare `time` or `!` changes how Bash reads the next word.
        if (node.commands.length === 0) this.#line.report(this.#textOf(node), { code: "construct" });
        return this.#inEachFolder(state, (one) => this.#pipeline(node, one));
      case "Command":
        return this.#inEachFolder(state, (one) => this.#command(node, one));
      case "Subshell":
        // Bash first reads `((` as arithmetic, and then by other rules than the parser's.
        if (this.#source.startsWith("((", node.pos)) this.#line.report(this.#textOf(node), { code: "construct" });
        this.run(node.body, state);
        return either(state);
      case "BraceGroup":
        return this.run(node.body, state);
      case "Redirected":
        for (const scope of this.#scopes(node, state)) for (const one of node.redirects) judgeRedirection(scope, one);
        // If a redirection fails, the command does not start.
        return mergeEndings([this.run(node.command, state), { failed: state }]);
      case "If":
        return this.#if(node, state);
      case "Case":
        return this.#case(node, state);
      case "For":
        return this.#inEachFolder(state, (one) => this.#for(node, one));
      case "While":
        return this.#while(node, state);
      case "TestCommand":
        for (const scope of this.#scopes(node, state)) judgeCondition(scope, node.expression);
        if (!this.#line.rules.readOnly) this.#line.report(this.#textOf(node), { code: "not_listed" });
        return either(state);
      default:
        // A function, `select`, `coproc` or arithmetic. What is inside may still be denied.
        this.#line.report(this.#textOf(node), { code: "construct" });
        this.#inside(node, state);
        return either(state);
    }
  }

  #textOf({ pos, end }: SyntaxNode): string {
    return this.#source.slice(pos, end);
  }

  #inside(node: SyntaxNode, state: ShellState): void {
    if (node.type === "Script" || node.type === "CompoundList" || node.type === "Command") this.run(node, state);
    else forEachChild(node, (child) => this.#inside(child, state));
  }

  #scope(node: SyntaxNode, state: ShellState): ShellScope & CommandSite {
    const line = this.#line;
    const folder = state.folders[0] as string;
    return {
      line,
      folder,
      variables: state.variables,
      report: (reason, word) => line.report(this.#textOf(node), reason, word),
      judgeInside: (inner) => this.#inside(inner, state),
      judgeText: (text) => walkText(line, text, folder, this.#depth + 1),
    };
  }

  #scopes(node: SyntaxNode, state: ShellState): ShellScope[] {
    return state.folders.map((folder) => this.#scope(node, { ...state, folders: [folder] }));
  }

  #inEachFolder(state: ShellState, run: (state: ShellState) => Ending): Ending {
    return mergeEndings(state.folders.map((folder) => run({ ...state, folders: [folder] })));
  }

  /** Runs `node` if it can be reached. If not it is judged all the same, from `fallback`, and leads nowhere. */
  #runFrom(node: SyntaxNode, state: ShellState | undefined, fallback: ShellState): Ending {
    const ending = this.run(node, state ?? fallback);
    return state ? ending : {};
  }

  #script(script: ParsedScript, state: ShellState): Ending {
    // Text between backticks has positions of its own once its escapes are undone.
    if (script.source !== undefined && script.source !== this.#source)
      return new Walk(this.#line, script.source, this.#depth).run(script, state);
    // The parser goes on after an error, and Bash runs the lines before one.
    if (script.errors?.length) this.#line.report(this.#textOf(script), { code: "unparsable" });
    return this.#list(script.commands, state);
  }

  #list(statements: readonly Statement[], state: ShellState): Ending {
    return statements.reduce((ending, statement) => this.#runFrom(statement, after(ending), state), either(state));
  }

  #andOr({ commands, operators }: AndOr, state: ShellState): Ending {
    return commands.reduce<Ending>(
      ({ ok, failed }, command, index) =>
        operators[index - 1] === "||"
          ? mergeEndings([this.#runFrom(command, failed, state), { ok }])
          : mergeEndings([this.#runFrom(command, ok, state), { failed }]),
      { ok: state },
    );
  }

  #pipeline({ prefixes, commands, operators }: Pipeline, state: ShellState): Ending {
    let last: Ending & { prints?: Names } = either(state);
    for (const [index, command] of commands.entries()) {
      const input = operators[index - 1] === "|" ? last.prints : undefined;
      last = command.type === "Command" ? this.#command(command, state, input) : this.run(command, state);
    }
    // Each command has a shell of its own, except the last in zsh and under `lastpipe`.
    if (commands.length > 1) return either(merge(state, after(last)));
    const isNegated = prefixes.filter(({ type }) => type === "Negation").length % 2 === 1;
    return isNegated ? { ok: last.failed, failed: last.ok } : last;
  }

  #command(node: Command, state: ShellState, input?: Names): Ending & { prints?: Names } {
    const scope = this.#scope(node, state);
    // The parser takes `ls (` for the start of a function, and then drops the bracket without an error.
    OPEN_BRACKET.lastIndex = node.name?.end ?? node.end;
    if (OPEN_BRACKET.test(this.#source)) scope.report({ code: "unparsable" });
    const words = [...(node.name ? [node.name] : []), ...node.args].flatMap((word): Arg[] => {
      if (word.type === "Word") return expandWord(scope, word);
      // An argument of `export` or its like.
      this.#inside(word, state);
      scope.report({ code: "variable", params: { name: word.name } });
      return [{ text: word.text, written: word.text }];
    });

    let assigned = state;
    for (const item of node.prefix) {
      if (item.type !== "Assignment") continue;
      const { name, value, append, index } = item;
      const isPlain = value.type === "Word" && !append && !index;
      if (!isPlain) this.#inside(item, state);
      const text = isPlain ? expandText(this.#scope(node, assigned), value) : undefined;
      // `IFS= read` only changes how that one line is split.
      const isHarmless = node.name ? name === "IFS" && node.name.text === "read" : isScratchVariable(name);
      if (!isPlain || !isHarmless) scope.report({ code: "variable", params: { name } });
      if (!node.name) assigned = withVariable(assigned, name, text);
    }
    // Shells differ on whether a redirection sees these assignments, and on whether they hold if it fails.
    if (!node.name && assigned !== state && node.redirects.length > 0) scope.report({ code: "construct" });
    for (const redirection of node.redirects) judgeRedirection(scope, redirection);
    if (words.length === 0 && !this.#line.rules.readOnly) scope.report({ code: "not_listed" });

    const isPiped = node.redirects.every(onlyDropsErrors);
    const { onlyReads, prints } = judgeCommand({ ...scope, input: isPiped ? input : undefined }, words);
    const name = words[0]?.text;
    if (name === "break" || name === "continue") for (const jumps of this.#jumps) jumps.push(state);
    if (name === "exit" && onlyReads && node.redirects.length === 0) return {};
    return { ...endingOf(scope, assigned, words, onlyReads), prints: isPiped ? prints : undefined };
  }

  #if(node: If, state: ShellState): Ending {
    const endings: Ending[] = [];
    let rest: ShellState | undefined = state;
    for (const { clause, then } of [node, ...node.elif]) {
      const { ok, failed } = this.#runFrom(clause, rest, state);
      endings.push(this.#runFrom(then, ok, state));
      rest = failed;
    }
    return mergeEndings([...endings, node.else ? this.#runFrom(node.else, rest, state) : { ok: rest }]);
  }

  #case(node: Case, state: ShellState): Ending {
    let reached = state;
    for (const scope of this.#scopes(node, state)) expandText(scope, node.word);
    // With `;&`, one branch runs on into the next.
    for (const { pattern, body } of node.items) {
      for (const scope of this.#scopes(node, reached)) for (const word of pattern) expandText(scope, word);
      reached = merge(reached, after(this.run(body, reached))) as ShellState;
    }
    return either(reached);
  }

  #for(node: For, state: ShellState): Ending {
    const scope = this.#scope(node, state);
    const name = node.name.text;
    if (!isScratchVariable(name)) scope.report({ code: "variable", params: { name } });
    if (!node.wordlist) scope.report({ code: "unknown", params: { word: "$@" } });
    const items = node.wordlist?.flatMap((word) => expandWord(scope, word)) ?? [];
    // Even a loop over nothing has its body judged.
    const values = new Set(items.length > 0 ? items.map(({ text }) => text) : [undefined]);
    return this.#loop(state, (start) =>
      merge(...[...values].map((value) => after(this.run(node.body, withVariable(start, name, value))))),
    );
  }

  #while({ clause, body }: While, state: ShellState): Ending {
    return this.#loop(state, (start) => {
      const tested = after(this.run(clause, start));
      return merge(tested, after(this.#runFrom(body, tested, start)));
    });
  }

  /** Goes round until another round would start from nothing new, which covers any number and order of rounds. */
  #loop(state: ShellState, round: (start: ShellState) => ShellState | undefined): Ending {
    const jumps: ShellState[] = [];
    this.#jumps.push(jumps);
    let start = state;
    for (let isDone = false; !isDone; ) {
      const next = merge(start, round(start), ...jumps.splice(0)) as ShellState;
      if (next.folders.length > MOST_FOLDERS) this.#line.report(this.#source, { code: "folders" });
      isDone = isSettled(start, next) || next.folders.length > MOST_FOLDERS;
      start = next;
    }
    this.#jumps.pop();
    return either(start);
  }
}
