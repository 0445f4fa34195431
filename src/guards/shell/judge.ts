import type { ShellPart } from "../../model/findings/shell.js";
import { remembering } from "../path/remembered.js";
import { type Job, Line, LineOutOfTime } from "./line.js";
import type { ShellRules } from "./options.js";
import { walkText } from "./walk.js";

/** The parts of a line that do not simply pass. If time ran out, one of them says so, and `isLate` is set. */
export function judgeLine(rules: ShellRules, job: Job): { parts: ShellPart[]; isLate: boolean } {
  return remembering(new Map(), () => {
    const line = new Line(rules, job);
    try {
      walkText(line, job.text, job.start);
      for (const search of line.searches) search();
    } catch (error) {
      // A RangeError is the stack's end.
      if (!(error instanceof LineOutOfTime || error instanceof RangeError)) throw error;
      line.report(job.text, { code: "too_complex" });
    }
    return { parts: line.parts, isLate: line.isLate };
  });
}
