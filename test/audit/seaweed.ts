import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { AwsClient } from "aws4fetch";
import { expect, vi } from "vitest";
import { freePort } from "../support/postgres.js";

export const weed = [
  process.env.SALLYPORT_WEED,
  ...(process.env.PATH ?? "").split(delimiter).map((folder) => join(folder, "weed")),
].find((file) => file && existsSync(file));

/** SeaweedFS with its S3 API, on loopback. Call `destroy` when done. */
export async function startSeaweed() {
  const folder = mkdtempSync(join(tmpdir(), "sallyport-s3-"));
  const [accessKey, secretKey] = ["test-access-key", "test-secret-key"];
  const identities = [
    { name: "test", credentials: [{ accessKey, secretKey }], actions: ["Admin", "Read", "Write", "List"] },
  ];
  writeFileSync(join(folder, "s3.json"), JSON.stringify({ identities }));
  const names = ["s3", "master", "volume", "filer"].flatMap((part) => [`${part}.port`, `${part}.port.grpc`]);
  const ports = await Promise.all(names.map(() => freePort()));
  const flags = [
    ...["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-s3", "-s3.port.iceberg=0"],
    ...["-master.volumeSizeLimitMB=16", "-volume.max=200", "-volume.minFreeSpace=0", `-dir=${folder}`],
    `-s3.config=${join(folder, "s3.json")}`,
    ...["s3", "filer"].map((part) => `-${part}.localSocket=${join(folder, `${part}.sock`)}`),
    ...names.map((name, index) => `-${name}=${ports[index]}`),
  ];
  const child = spawn(weed!, ["server", ...flags], { cwd: folder, stdio: "ignore" });
  const exited = once(child, "exit");
  const endpoint = `http://127.0.0.1:${ports[0]}`;
  const client = new AwsClient({
    accessKeyId: accessKey,
    secretAccessKey: secretKey,
    service: "s3",
    region: "us-east-1",
    retries: 3,
  });
  const request = (path: string, init?: RequestInit) => client.fetch(`${endpoint}/${path}`, init);
  async function destroy() {
    child.kill("SIGKILL");
    await exited;
    rmSync(folder, { recursive: true, force: true });
  }
  async function newBucket(bucket: string, isLocked: boolean) {
    const headers = isLocked ? { "x-amz-bucket-object-lock-enabled": "true" } : undefined;
    await request(bucket, { method: "PUT", headers });
    expect((await request(`${bucket}/probe`, { method: "PUT", body: "ready" })).status).toBe(200);
  }
  try {
    await vi.waitFor(() => newBucket("locked", true), { timeout: 50_000, interval: 250 });
    await newBucket("plain", false);
  } catch (error) {
    await destroy();
    throw error;
  }

  return {
    request,
    destroy,
    settings: { type: "s3", endpoint, bucket: "locked", access_key_id: accessKey, secret_access_key: secretKey },
    async versions(prefix: string) {
      const xml = await (await request(`locked?versions&prefix=${prefix}`)).text();
      return [...xml.matchAll(/<Version>.*?<\/Version>/gs)].map(([element]) => ({
        key: /<Key>(.*?)</.exec(element)![1]!,
        id: /<VersionId>(.*?)</.exec(element)![1]!,
      }));
    },
  };
}
