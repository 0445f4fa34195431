import { Anchors } from "../../audit/anchors/anchors.js";
import { keySource } from "../../audit/keys/key-source.js";
import { auditReader } from "../../audit/read/reader.js";
import { AuditLog } from "../../audit/write/log.js";
import { Mark } from "../../audit/write/mark.js";
import { startOutboxSender } from "../../channels/outbox-sender.js";
import { SECOND } from "../../model/duration.js";
import type { Logger } from "../../model/logger.js";
import type { Mistake } from "../../policy/load/draft.js";
import { loadPolicy, type PolicyOptions } from "../../policy/load/load.js";
import type { Policy } from "../../policy/policy.js";
import { formatProblem, PolicyError, type Purpose } from "../../policy/problems.js";
import { withTimeLimit } from "../../runners/time-limit.js";
import { openStore } from "../../store/open.js";
import { reviews, suspensions } from "../admin/administration.js";
import { grants } from "../admin/grants.js";
import { sessions } from "../admin/sessions.js";
import { stops, warnOfStops } from "../admin/stops.js";
import { approvals, decline } from "../approval/approvals.js";
import { waitingRequests } from "../approval/inbox.js";
import { admit } from "../call/admit.js";
import { call } from "../call/call.js";
import { explain } from "../call/explain.js";
import { instructionsFor } from "../call/instructions.js";
import { openCalls } from "../call/open-calls.js";
import { refuseForDoor, unrecorded } from "../call/refusals.js";
import { complete, resume, status, withdraw } from "../call/resume.js";
import { timeLeft } from "../call/run.js";
import { describeTool, listTools, onToolsChanged, usableTools } from "../call/tool-list.js";
import type { DoorGateway } from "../door.js";
import { McpFeatures } from "../mcp-features/features.js";
import type { Gateway } from "../types.js";
import { Core } from "./core.js";
import { doorServices } from "./door-services.js";
import { watchKeyFile } from "./key-watch.js";
import { createLogger, neverThrowing } from "./logger.js";
import { Reloader } from "./reload.js";
import { announceReplica } from "./replicas.js";
import { startSweeper } from "./sweeper.js";

const DEFAULT_DRAIN_MS = 5 * SECOND;

export interface GatewayOptions extends PolicyOptions {
  /** Receives warnings and errors. By default they go to standard error as JSON lines. */
  logger?: Logger;
  /** Whether a change to the policy's files reloads it. True by default. */
  watch?: boolean;
}

/** The gateway as the command line has it: whoever can open the store may work on the log as a whole. */
export interface OperatorGateway extends DoorGateway {
  readonly core: Core;
  readonly anchors: Anchors;
}

export interface OpenOptions {
  purpose?: Purpose;
  /** Only looks: it writes nothing unasked, so it records no policy and no deadline, and sends no card. */
  passive?: boolean;
}

/** Loads a policy and opens its store. Upstreams start when they are first needed. */
export async function createGateway(options: GatewayOptions): Promise<Gateway> {
  if (options?.policy === undefined) {
    const message = 'None was given. Pass a path or an object, as in createGateway({ policy: "sallyport.yaml" }).';
    throw new PolicyError([{ path: "", message }]);
  }
  return openGateway(options);
}

async function openLog({ store: location, audit, file, env }: Policy, logger: Logger): Promise<AuditLog> {
  const store = await openStore(location);
  const word = (text: string): string => (/^[\w./:-]+$/.test(text) ? text : `"${text}"`);
  const which = `-c ${word(file ?? "POLICY_FILE")}${env === undefined ? "" : ` --env ${word(env)}`}`;
  return new AuditLog(store, {
    keys: keySource(audit.key),
    mark: audit.mark === undefined ? undefined : new Mark(audit.mark, store),
    hasAnchor: audit.anchors.length > 0,
    recoverCommand: `sallyport ${which} audit recover old-log.bundle`,
    logger,
  });
}

export async function openGateway(
  options: GatewayOptions,
  { purpose = "calls", passive }: OpenOptions = {},
): Promise<OperatorGateway> {
  const logger = options.logger ? neverThrowing(options.logger) : createLogger("warn");
  // Whoever only looks should not have to hold the signing key.
  const isExcused = ({ path, isUnset }: Mistake): boolean =>
    passive === true && isUnset === true && path === "audit.key";
  const load = (): Promise<Policy> => loadPolicy(options, purpose, isExcused);
  const policy = await load();
  const log = await openLog(policy, logger);
  const anchors = new Anchors(log, policy.audit.anchors, logger);
  const core = new Core(policy, log, logger);
  const reloader = new Reloader(core, load);

  if (!passive) await anchors.readAtStart();
  if (!passive && purpose !== "decisions") {
    for (const warning of policy.warnings) logger.warn({}, formatProblem(warning));
    // A log that cannot be written still opens, so that it can be verified. Every call is refused meanwhile.
    await core.adopt(policy);
    await warnOfStops(core);
  }
  if (options.watch ?? true) reloader.watch();
  const sweeper = passive ? undefined : startSweeper(core);
  const outboxSender = passive
    ? undefined
    : startOutboxSender({ tables: log, channels: () => core.policy.reachableChannels, logger });
  if (!passive) anchors.start();
  const { retentionMs } = policy.audit;
  const retention =
    retentionMs === undefined || passive || (purpose !== "calls" && purpose !== "service")
      ? undefined
      : (await import("../admin/retention.js")).startRetention(core, retentionMs);
  const stopKeyWatch = passive ? undefined : watchKeyFile(core);
  const stopAnnouncing = !passive && purpose === "service" ? announceReplica(core) : undefined;
  core.events.on("mail", () => outboxSender?.wake());

  async function close(drainMs: number): Promise<void> {
    reloader.stop();
    stopKeyWatch?.();
    stopAnnouncing?.();
    core.startClosing();
    await withTimeLimit(core.idle(), drainMs, () => {});
    for (const cutOff of core.runs) cutOff();
    await Promise.all([
      core.catalog.upstreams.close(),
      withTimeLimit(core.idle(), DEFAULT_DRAIN_MS, () => {}),
      sweeper?.stop(),
      retention?.stop(),
      core.access.endPeriod(),
    ]);
    await Promise.all([outboxSender?.close(), anchors.close()]);
    await log.close();
  }

  const witnesses = { anchors, heads: log.heads };
  let closing: Promise<void> | undefined;
  return {
    core,
    logger,
    closing: core.closing,
    access: core.access,
    ...doorServices(core),
    mcpFeatures: new McpFeatures(core),
    get policy() {
      return core.policy;
    },
    call: (request, attachments = {}) => core.track(call(core, request, attachments)),
    resume: (callId, how, attachments = {}) => core.track(resume(core, callId, how, attachments)),
    status: (callId, how) => core.track(status(core, callId, how)),
    cancel: (callId, how) => core.track(withdraw(core, callId, how)),
    complete: (callId, report) => core.track(complete(core, callId, report)),
    explain: (request, attachments = {}) => explain(core, request, attachments),
    refuse: (request, why) => refuseForDoor(core, admit(request, {}), why),
    unrecorded: (request, error) => unrecorded(core, admit(request, {}), error),
    timeLeft: (callId) => timeLeft(core, callId),
    decline: (callId, how) => decline(core, callId, how.principal),
    describeTool: (name, principal) => describeTool(core, name, principal),
    usableTools: (principal, sessionId, wanted) => usableTools(core, principal, sessionId, wanted),
    listTools: (principal, where) => listTools(core, principal, where?.sessionId),
    onToolsChanged: (principal, listener) => onToolsChanged(core, principal, listener),
    instructions: (principal) => instructionsFor(core.policy, principal),
    approvals: approvals(core),
    ...grants(core),
    sessions: sessions(core),
    stops: stops(core),
    openCalls: (actingAs, page) => openCalls(core, actingAs, page),
    suspensions: suspensions(core),
    reviews: reviews(core, sweeper?.catchUp),
    listenForPresses: async (how) => (await import("../../channels/apps/listen.js")).listen(log, logger, how),
    waitingRequests: (options) => waitingRequests(core, options),
    logFor(owner, signal) {
      const store = core.readerFor(owner, signal);
      return { ...auditReader(store, log.keys, witnesses), store };
    },
    anchors,
    audit: {
      ...auditReader(log.store, log.keys, witnesses),
      erase: async (request) => (await import("../admin/erasure.js")).erase(core, request),
      rotateKey: async (how) => (await import("../admin/rotation.js")).rotateKey(core, how?.by),
    },
    reload: () => reloader.reload(),
    close: (how) => {
      closing ??= close(how?.drainMs ?? DEFAULT_DRAIN_MS);
      return closing;
    },
  };
}
