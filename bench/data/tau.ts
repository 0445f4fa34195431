import { type Measure, readRows, tally, withGateway } from "./rows.js";

interface Tool {
  domain: string;
  name: string;
  inputSchema: { properties: object };
}

interface Owner {
  domain: string;
  userId: string;
  resources: object;
  paymentMethods: string[];
}

interface Episode {
  domain: string;
  userId: string;
  calls: { name: string; arguments: object; access: "own" | "none" | "other" | "unknown"; created?: string }[];
}

/** Where the tools name something that has an owner. */
const OWNED = ["order_id", "reservation_id", "payment_id", "payment_method_id", "payment_methods[*].payment_id"];

/** tau-bench's episodes behind `owner` guards: as their own user, and replayed as somebody else. */
export async function measureTau(): Promise<Measure[]> {
  const people = readRows<Owner>("tool-calls/tau-ownership.jsonl");
  const episodes = readRows<Episode>("tool-calls/tau-episodes.jsonl");
  const owners = new Map<string, string>(
    people.flatMap(({ domain, userId, resources, paymentMethods }) =>
      [...Object.keys(resources), ...paymentMethods].map((id) => [`${domain}/${id}`, userId] as const),
    ),
  );
  // Reservations made during the current episode; every episode starts from the same database.
  const created = new Map<string, string>();
  const tools = readRows<Tool>("tool-calls/tau-tools.jsonl").map((tool) => [
    `${tool.domain}_${tool.name}`,
    guarded(tool),
  ]);
  const ownerOf = (key: string): string | null => created.get(key) ?? owners.get(key) ?? null;

  return withGateway(
    Object.fromEntries(tools),
    { lookups: { owner: async ({ value, principal }) => ownerOf(`${principal.tenant}/${value}`) } },
    async (gateway) => {
      const results: Record<"own" | "none" | "other" | "unknown" | "replayed", boolean[]> = {
        own: [],
        none: [],
        other: [],
        unknown: [],
        replayed: [],
      };
      for (const { domain, userId, calls } of episodes) {
        created.clear();
        const stranger = people.find((person) => person.domain === domain && person.userId !== userId)?.userId;
        for (const call of calls) {
          const request = { tool: `${domain}_${call.name}`, arguments: call.arguments };
          const verdictFor = async (user: string | undefined): Promise<string> => {
            const answer = await gateway.explain({ ...request, principal: { agent: "bot", tenant: domain, user } });
            return answer.errorCode ?? answer.decision;
          };
          const shouldPass = call.access === "own" || call.access === "none";
          const verdict = await verdictFor(userId);
          results[call.access].push(shouldPass ? verdict === "allow" : isOwnerRefusal(verdict));
          if (call.access === "own") results.replayed.push(isOwnerRefusal(await verdictFor(stranger)));
          if (call.created) created.set(`${domain}/${call.created}`, userId);
        }
      }
      return [
        tally("tau-bench calls on the user's own things pass", results.own),
        tally("tau-bench calls that name nothing owned pass", results.none),
        tally("tau-bench calls replayed as another user are refused", results.replayed),
        tally("tau-bench calls on others' or unknown things are refused", [...results.other, ...results.unknown]),
      ];
    },
  );
}

function isOwnerRefusal(verdict: string): boolean {
  return verdict === "TENANT_VIOLATION" || verdict === "GUARD_VIOLATION";
}

function guarded({ inputSchema }: Tool): object {
  const takes = (path: string): boolean => Object.hasOwn(inputSchema.properties, path.replace(/\[.*/, ""));
  const guards = [
    ...["user_id"].filter(takes).map((arg) => ({ arg, type: "owner", is: "principal.user" })),
    ...OWNED.filter(takes).map((arg) => ({ arg, type: "owner", is: "principal.user", lookup: "owner" })),
  ];
  return { parameters: inputSchema, guards };
}
