import {
  isMap,
  isNode,
  isScalar,
  isSeq,
  type Node,
  type Pair,
  parseDocument,
  Scalar,
  visit,
  type YAMLMap,
  type YAMLSeq,
} from "yaml";
import { SallyportError } from "../../model/errors.js";
import { isJsonObject, type Json } from "../../model/json.js";
import { PolicyDocument } from "../../review/suggest/document.js";

/** Moves what `init` would write for a source into a policy that exists. Nothing of the author's is changed or replaced. */

interface Grafted {
  text: string;
  /** The new tools whose names were taken, with the names that they got. */
  renamed: Map<string, string>;
  /** The ids of the rules that came with them. */
  rules: string[];
}

function unused(wanted: string, isTaken: (name: string) => boolean): string {
  let name = wanted;
  for (let number = 2; isTaken(name); number++) name = `${wanted}-${number}`;
  return name;
}

function keyOf({ key }: Pair): string {
  return String((key as Scalar).value);
}

/** A collection's items, each with the comment above it. The parser gives the first one's to the collection. */
function itemsOf<Collection extends YAMLMap | YAMLSeq>(collection: Collection): Collection["items"] {
  const [first] = collection.items;
  const head = isNode(first) ? first : ((first as Pair | undefined)?.key as Node | undefined);
  if (head && collection.commentBefore) head.commentBefore = collection.commentBefore;
  return collection.items;
}

/** `toolNames` are the policy's tools, including those from its contracts and its code. */
export function graft(existing: string, addition: string, toolNames: Iterable<string>): Grafted {
  const policy = new PolicyDocument(existing);
  const added = parseDocument(addition, { merge: true });
  const sectionOf = <Kind>(name: string, is: (node: unknown) => node is Kind): Kind | undefined => {
    const node = added.get(name, true);
    return is(node) ? node : undefined;
  };
  const entriesOf = (name: string): Pair[] => {
    const section = sectionOf(name, isMap);
    return section ? itemsOf(section) : [];
  };

  // An anchor of the same name would take over the author's later aliases.
  const anchors = new Map<string, string>();
  visit(added, {
    Node(_key, node) {
      if ("source" in node && !isScalar(node)) node.source = anchors.get(node.source) ?? node.source;
      if (!node.anchor) return;
      const name = unused(node.anchor, (one) => existing.includes(`&${one}`) || [...anchors.values()].includes(one));
      anchors.set(node.anchor, name);
      node.anchor = name;
    },
  });

  for (const pair of (added.contents as YAMLMap).items.filter((item) => keyOf(item).startsWith("x-"))) {
    (pair.key as Scalar).value = unused(keyOf(pair), (name) => policy.valueAt([name]) !== undefined);
    policy.insertSection(pair, ["upstreams", "apis", "tools"]);
  }
  for (const section of ["upstreams", "apis"]) {
    for (const pair of entriesOf(section)) {
      if (policy.valueAt([section, keyOf(pair)]) !== undefined) {
        const message = `The policy has ${section}.${keyOf(pair)} already. Give another name with --name, or leave it out with --only.`;
        throw new SallyportError("INVALID_REQUEST", message);
      }
      policy.insert([section], pair);
    }
  }

  const tools = entriesOf("tools");
  const taken = new Set(toolNames);
  const own = new Set(tools.map(keyOf));
  const renamed = new Map<string, string>();
  for (const pair of tools.filter((one) => taken.has(keyOf(one)))) {
    const [name, tool] = [keyOf(pair), pair.value];
    const source = isMap(tool) ? (tool.get("upstream") ?? tool.get("api")) : undefined;
    // A coding agent chooses its tools' names.
    if (!isMap(tool) || source === undefined)
      throw new SallyportError("INVALID_REQUEST", `The policy has a tool ${name} already.`);
    const free = unused(`${String(source).replace(/[^\w-]/g, "_")}__${name}`, (one) => taken.has(one) || own.has(one));
    if (tool.has("upstream") && !tool.has("upstream_name")) tool.set("upstream_name", name);
    own.add(free);
    renamed.set(name, free);
    (pair.key as Scalar).value = free;
  }
  for (const pair of tools) policy.insert(["tools"], pair);

  const theirs = [policy.valueAt(["rules"]) ?? []].flat().filter(isJsonObject);
  const rules: string[] = [];
  const section = sectionOf("rules", isSeq);
  for (const rule of section ? (itemsOf(section) as YAMLMap[]) : []) {
    const named = rule.get("tools", true) as unknown;
    const hasId = (id: string): boolean => theirs.some((one) => one.id === id);
    // A rule that names no tool is the same whichever source brought it.
    if (!named && hasId(String(rule.get("id")))) continue;
    for (const item of isSeq(named) ? named.items : [])
      if (item instanceof Scalar) item.value = renamed.get(String(item.value)) ?? (item.value as Json);
    const id = unused(String(rule.get("id")), (one) => hasId(one) || rules.includes(one));
    rule.set("id", id);
    rules.push(id);
    policy.insert(["rules"], rule);
  }
  return { text: policy.toString(), renamed, rules };
}
