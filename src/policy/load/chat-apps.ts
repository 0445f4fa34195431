import { APP_TYPES, accountKey, type ChatApp, chatAppsShape } from "../../channels/apps/settings.js";
import { objectIn } from "../../model/json.js";
import type { Policy } from "../policy.js";
import type { Draft } from "./draft.js";
import { readFields } from "./fields.js";
import { personShape } from "./shapes.js";

/** Reads the chat apps, and which person has which account on them. */
export function readChatApps(draft: Draft): Pick<Policy, "chatApps" | "accounts" | "accountIds"> {
  const { fields } = readFields(draft, chatAppsShape, draft.value.chat_apps, ["chat_apps"]);
  const chatApps = APP_TYPES.flatMap((type) => (fields[type] ? [{ ...fields[type], type } as ChatApp] : []));
  const accounts = new Map<string, string>();
  const accountIds = new Map<string, string[]>();
  const { people } = draft.value;
  for (const [id, person] of Object.entries(objectIn(people))) {
    // What is wrong with its shape has been reported with the person.
    const own = personShape.shape.accounts.safeParse(Object(person).accounts).data;
    if (own)
      accountIds.set(
        id,
        APP_TYPES.flatMap((type) => own[type] ?? []),
      );
    for (const type of APP_TYPES) {
      const at = ["people", id, "accounts", type];
      const company = fields[type]?.company;
      if (own?.[type] && !isChatAppWritten(draft, type))
        draft.report(at, `It needs chat_apps.${type}, which says whose company the id belongs to.`);
      if (company === undefined) continue;
      for (const user of own?.[type] ?? []) {
        const key = accountKey({ type, company, user });
        const other = accounts.get(key) ?? id;
        if (other !== id) draft.report(at, `It is also the account of people.${other}. An account names one person.`);
        accounts.set(key, id);
      }
    }
  }
  return { chatApps, accounts, accountIds };
}

export function isChatAppWritten(draft: Draft, type: string): boolean {
  return Object(draft.value.chat_apps)[type] !== undefined;
}
