import { hash } from "node:crypto";
import { isIP } from "node:net";
import { AwsV4Signer } from "aws4fetch";
import { shorten } from "../../model/text.js";
import type { BucketSettings } from "../../policy/load/audit-settings.js";
import { awsDomain, credentialsFor } from "./s3-credentials.js";
import { type Answer, exchange } from "./s3-exchange.js";
import type { Stored, Vault } from "./vault.js";
import { childrenOf, field, rootElementOf } from "./xml.js";

/** By versions: an overwrite or a plain delete succeeds even under Object Lock, and only hides the object. */
const VERSIONS = {
  query: { versions: "" },
  root: "ListVersionsResult",
  item: "Version",
  marker: "key-marker",
  next: "NextKeyMarker",
};
/** The S3 interface of Alibaba OSS lists no versions. */
const OBJECTS = { query: {}, root: "ListBucketResult", item: "Contents", marker: "marker", next: "NextMarker" };

function bucketUrl({ endpoint, bucket, region, provider, addressing }: BucketSettings): string {
  const { protocol, host, hostname, pathname } = new URL(endpoint ?? `https://s3.${awsDomain(region)}`);
  const path = pathname.replace(/\/+$/, "");
  // AWS's certificate covers only one level of subdomain. OSS and COS refuse a bucket in the path.
  const prefersHost = endpoint === undefined ? !bucket.includes(".") : provider !== "s3" && !isIP(hostname);
  if (addressing ? addressing === "path" : !prefersHost) return `${protocol}//${host}${path}/${bucket}`;
  // Their consoles show the endpoint with the bucket already in front.
  const hasBucket = provider !== "s3" && host.startsWith(`${bucket}.`);
  return `${protocol}//${hasBucket ? "" : `${bucket}.`}${host}${path}`;
}

function versionParameter(version: string | undefined): string {
  return version ? `versionId=${encodeURIComponent(version)}` : "";
}

function requireSuccess(answer: Answer, hint: string = ""): Answer {
  const { status, text } = answer;
  if (status === 200) return answer;
  const error = rootElementOf(text);
  const reason = [field(error, "Code"), field(error, "Message")].filter(Boolean).join(": ");
  throw new Error(`the storage answered ${status} ${shorten(reason, 300)}`.trim().replace(/\.$/, "") + hint);
}

export function s3Vault(settings: BucketSettings): Vault {
  const credentials = credentialsFor(settings);
  const isPlainS3 = settings.provider === "s3";
  const form = settings.provider === "oss" ? OBJECTS : VERSIONS;
  const base = bucketUrl(settings);
  const prefix = settings.prefix
    .split("/")
    .filter(Boolean)
    .map((folder) => `${folder}/`)
    .join("");

  async function send(
    path: string,
    request: { method?: string; headers?: Record<string, string>; body?: string },
    signal: AbortSignal | undefined,
  ): Promise<Answer> {
    const signer = new AwsV4Signer({
      ...request,
      ...(await credentials(signal)),
      url: base + path,
      service: "s3",
      region: settings.region,
    });
    const { url, method, headers } = await signer.sign();
    return exchange(url, { method, headers, body: request.body }, signal);
  }

  async function* listFrom(
    start: string,
    signal?: AbortSignal,
    part?: { after: string; pageSize: number },
  ): AsyncGenerator<Stored> {
    let unfinished: Stored | undefined;
    const limit: Record<string, string> = part ? { "max-keys": String(part.pageSize) } : {};
    for (let markers: Record<string, string> = part?.after ? { [form.marker]: prefix + part.after } : {}; ; ) {
      const query = new URLSearchParams({ ...form.query, prefix: prefix + start, ...limit, ...markers });
      const { text } = requireSuccess(await send(`/?${query}`.replaceAll("+", "%20"), {}, signal));
      // S3 sends its 200 before the listing is complete, so only the XML shows whether it was cut off.
      const listing = rootElementOf(text);
      const isTruncated = field(listing, "IsTruncated");
      if (listing?.name !== form.root || (isTruncated !== "true" && isTruncated !== "false")) {
        throw new Error("its answer is not a whole list of object versions");
      }
      const found = new Map<string, Stored>(unfinished && [[unfinished.key, unfinished]]);
      for (const element of childrenOf(listing)) {
        const kind = element.name;
        if (kind === "Error") throw new Error(`its list of object versions breaks off (${field(element, "Code")})`);
        if (kind !== form.item && kind !== "DeleteMarker") continue;
        const key = (field(element, "Key") ?? "").slice(prefix.length);
        const stored = found.get(key) ?? { key, versions: [], isDisturbed: false };
        if (kind === form.item) stored.versions.push(field(element, "VersionId"));
        stored.isDisturbed ||= kind !== form.item || stored.versions.length > 1;
        found.set(key, stored);
      }
      const page = [...found.values()].sort((one, other) => (one.key < other.key ? -1 : 1));
      const hasMore = isTruncated === "true";
      // The last object's versions may go on in the next page.
      unfinished = hasMore ? page.pop() : undefined;
      yield* page;
      if (!hasMore) return;
      const [keyMarker, version] = [field(listing, form.next), field(listing, "NextVersionIdMarker")];
      if (!keyMarker) throw new Error("its list of object versions does not say where it goes on");
      markers = { [form.marker]: keyMarker, ...(version && { "version-id-marker": version }) };
    }
  }

  return {
    name: settings.name,
    list: (folder, signal, part) => listFrom(`${folder}/`, signal, part),

    async put(key, body, signal) {
      // OSS and COS have no If-None-Match, and their own header for it does nothing in a bucket with versions.
      if (!isPlainS3) for await (const stored of listFrom(key, signal)) if (stored.versions.length > 0) return;
      // Object Lock takes no upload without a checksum.
      const headers: Record<string, string> = {
        "content-type": "text/plain; charset=utf-8",
        "content-md5": hash("md5", body, "base64"),
        "x-amz-content-sha256": hash("sha256", body),
        ...(isPlainS3 && { "if-none-match": "*" }),
      };
      if (settings.retain_for !== undefined) {
        headers["x-amz-object-lock-mode"] = "COMPLIANCE";
        const until = new Date(Date.now() + settings.retain_for);
        headers["x-amz-object-lock-retain-until-date"] = until.toISOString().replace(/\.\d+/, "");
      }
      const answer = await send(`/${prefix}${key}`, { method: "PUT", headers, body }, signal);
      const mayLackLock =
        settings.retain_for !== undefined && field(rootElementOf(answer.text), "Code") === "InvalidRequest";
      if (answer.status !== 412)
        requireSuccess(answer, mayLackLock ? "; retain_for needs a bucket with Object Lock" : "");
    },

    async get(key, version, signal) {
      const path = `/${prefix}${key}?${versionParameter(version)}`.replace(/\?$/, "");
      return requireSuccess(await send(path, {}, signal)).text;
    },

    async lockOn(key, version, signal) {
      if (!isPlainS3) return "unknown";
      // Asked outright: a plain read leaves the lock's headers out, unsaid, for whoever may not see them.
      const { status, text } = await send(`/${prefix}${key}?retention&${versionParameter(version)}`, {}, signal);
      if (status === 400 || status === 404) return "unlocked";
      const retention = rootElementOf(text);
      if (status !== 200 || !retention) return "unknown";
      const until = Date.parse(field(retention, "RetainUntilDate") ?? "");
      return field(retention, "Mode") === "COMPLIANCE" && until > Date.now() ? "locked" : "unlocked";
    },
  };
}
