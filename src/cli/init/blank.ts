import { heading, PRINCIPALS } from "./yaml-text.js";

/** For when there is no server to ask. */
export function blankPolicy(folder: string): string {
  return `${heading(folder)}${PRINCIPALS}
# A tool that is not named here does not exist for the agent. One with no upstream or http is a function in your code.
tools:
  # lookup_order:
  #   risk_level: low
  #   allowed_roles: [assistant]
  #   parameters: { type: object, properties: { order_id: { type: string } }, required: [order_id] }
`;
}
