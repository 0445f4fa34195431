import { type FindingIn, wordWith } from "../../model/findings/finding.js";

/** What verifying can find. Each is a code with parameters, from which the English sentence is made here. */

type OfEntry = { seq: number };
type OfRun = OfEntry & { last: number };
type OfAnchor = { anchor: string };

const PROBLEMS = {
  "entry.missing": ({ seq, last }: OfRun) =>
    `Entry ${seq} is missing${last > seq ? `, as are those up to ${last}` : ""}.`,
  "entry.missing_kept": ({ seq, last }: OfRun) =>
    `Entry ${seq} is missing: the kept checkpoint has ${last + 1} entries.`,
  "entry.missing_anchored": ({ seq, last, anchor }: OfRun & OfAnchor) =>
    `Entry ${seq} is missing: the anchor ${anchor} has a checkpoint of ${last + 1} entries.`,
  "entry.wrong_hash": ({ seq }: OfEntry) => `Entry ${seq} does not match its hash.`,
  "entry.wrong_joint_hash": ({ seq, upTo }: OfEntry & { upTo: number }) =>
    `Entry ${seq} or one up to ${upTo} has been changed: their joint hash does not match.`,
  "entry.stray_hashes": ({ seq }: OfEntry) => `Entry ${seq} has stray hashes.`,
  "entry.malformed": ({ seq, version }: OfEntry & { version: number }) =>
    `Entry ${seq} is not an entry of format version ${version}.`,
  "entry.out_of_place": ({ seq }: OfEntry) => `Entry ${seq} is out of place.`,
  "entry.before_start": ({ seq }: OfEntry) => `Entry ${seq} was inserted before the start of the log.`,
  "entry.unsigned": ({ seq }: OfEntry) => `Entry ${seq} is not covered by the checkpoint.`,
  "entry.payload_changed": ({ seq }: OfEntry) => `Entry ${seq} has a changed payload.`,
  "entry.payload_lost": ({ seq }: OfEntry) => `Entry ${seq} has lost its payload, and no erasure is on record.`,
  "entry.column_changed": ({ seq, column }: OfEntry & { column: string }) =>
    `Entry ${seq} has a changed index column (${column}).`,
  "entry.bad_rotation": ({ seq }: OfEntry) =>
    `Entry ${seq} changes the key without both keys' signatures on the entries before it.`,
  "entry.not_as_anchored": ({ seq, upTo, anchor, key }: OfEntry & OfAnchor & { upTo: number; key: string }) =>
    `Entry ${seq} ${upTo > seq ? `or one up to ${upTo} ` : ""}is not what the anchor ${anchor} holds in ${key}.`,
  "log.empty": () =>
    "The log is empty, though its key exists. Unless nothing has run yet, it has been removed or replaced.",
  "log.rewritten": () => "The entries do not add up to the signed checkpoint: they have been rewritten.",
  "log.other_key": () => "The log is not signed by this key, nor by one that it handed over to.",
  "log.rolled_back": ({ cause }: { cause: string }) => `The store has lost records: ${cause}.`,
  "checkpoint.damaged": () => "The log's checkpoint is missing or damaged.",
  "checkpoint.unsigned": () => "The checkpoint is not signed by the log's key.",
  "kept.differs": ({ size }: { size: number }) => `The first ${size} entries are not those of the kept checkpoint.`,
  "kept.unsigned": () => "The kept checkpoint is not signed by the key that the log had at that size.",
  "anchor.unreadable": ({ anchor, cause }: OfAnchor & { cause: string }) =>
    `The anchor ${anchor} cannot be read: ${cause}.`,
  "anchor.other_log": ({ anchor, logId }: OfAnchor & { logId: string }) =>
    `The anchor ${anchor} holds another log, ${logId}, and this one has no record of replacing it.`,
  "anchor.bad_checkpoint": ({ anchor, key }: OfAnchor & { key: string }) =>
    `The anchor ${anchor} has no version of ${key} that is the signed checkpoint of that name.`,
  "bundle.bad_line": ({ seq }: OfEntry) => `Entry ${seq} is on a line that cannot be read.`,
  "bundle.goes_on": () => "The bundle goes on after its checkpoint.",
  "bundle.cut_short": () => "The bundle has been cut short.",
};

const CAVEATS = {
  "key.from_log": () =>
    "No key was given, so the key named in the log itself was used. Whoever can change the log can forge both.",
  "key.own": () =>
    "No key was given, so the gateway's own key was used. Whoever can read or change that can forge the log.",
  "key.retired": ({ seq }: OfEntry) =>
    `This key was retired at entry ${seq}. If it has been stolen, only the current key shows a forgery.`,
  "log.recovered": ({ by = "the host", time }: { by?: string; time: string }) =>
    `This log was started by ${by} at ${time}, in place of one that was set aside.`,
  "log.unwitnessed": () => "With no anchor or kept checkpoint, a store put back together with its mark would pass too.",
  "mark.unchecked": ({ cause }: { cause: string }) => `The mark was not checked: ${cause}.`,
  "anchor.behind": ({ anchor, from }: OfAnchor & { from: number }) =>
    `The anchor ${anchor} does not vouch for entries from ${from} on.`,
  "anchor.disturbed": ({ anchor, count }: OfAnchor & { count: number }) =>
    `Somebody has overwritten or deleted ${count} of the checkpoints in the anchor ${anchor}. Their earlier versions were used.`,
  "anchor.unlocked": ({ anchor }: OfAnchor) =>
    `The newest checkpoint in the anchor ${anchor} shows no Object Lock in compliance mode.`,
  "anchor.lock_unknown": ({ anchor }: OfAnchor) =>
    `The anchor ${anchor} does not say whether its checkpoints are locked. On S3, asking takes s3:GetObjectRetention.`,
  "bundle.unwitnessed": () => "With no kept checkpoint, a bundle of an earlier state of the log would pass too.",
};

/** Something that is wrong with a log. */
export type Fault = FindingIn<typeof PROBLEMS>;

/** Something that a verification does not show. */
export type Caveat = FindingIn<typeof CAVEATS>;

export type Problem = Fault & {
  /** The entry at fault, where one can be named. */
  seq?: number;
  message: string;
};

export function sentenceOf(finding: Fault | Caveat): string {
  return wordWith({ ...PROBLEMS, ...CAVEATS }, finding);
}

export function problemOf(fault: Fault): Problem {
  const { params = {} } = fault;
  return { ...("seq" in params && { seq: params.seq as number }), message: sentenceOf(fault), ...fault };
}
