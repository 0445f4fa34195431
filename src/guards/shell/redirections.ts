import type { Redirection } from "unbash";
import { judgePath } from "./places.js";
import { expandText, expandWord, judgeParts, type ShellScope } from "./words/expand.js";

/** Reading a file is judged by its path. Writing is never reading, unless it goes to `/dev/null` or another stream. */
export function judgeRedirection(scope: ShellScope, redirection: Redirection): void {
  const { descriptor } = redirection;
  if (descriptor?.type === "FileDescriptorVariable")
    scope.report({ code: "variable", params: { name: descriptor.name } });
  if (redirection.type === "HereDoc") {
    const { closing, delimiter, body } = redirection;
    // Bash joins such lines before it looks for the closing word, and so may end the document elsewhere.
    if (!closing || (!delimiter?.quoted && body.text.includes("\\\n")))
      scope.report({ code: closing ? "construct" : "unparsable" });
    judgeParts(scope, body.parts ?? []);
  } else if (!redirection.target) scope.report({ code: "unparsable" });
  else if (redirection.type === "HereString") expandText(scope, redirection.target);
  else {
    const { operator, target } = redirection;
    if ((operator === ">&" || operator === "<&") && /^([012]|-)$/.test(target.text)) return;
    for (const path of expandWord(scope, target)) {
      const isDiscarded = path.text === "/dev/null" && operator !== ">&";
      if (operator !== "<" && !isDiscarded)
        scope.report({ code: "writes", params: { path: path.text ?? path.written } });
      judgePath(scope, path);
    }
  }
}

/** Whether it leaves a command's input and output as the pipeline has them. */
export function onlyDropsErrors(redirection: Redirection): boolean {
  const { descriptor, operator } = redirection;
  return descriptor?.type === "FileDescriptor" && descriptor.value === 2 && operator === ">";
}
