import * as audit from "./audit";
import * as common from "./common";
import * as form from "./form";
import * as inbox from "./inbox";
import * as overview from "./overview";
import * as policy from "./policy";
import * as request from "./request";
import * as shell from "./shell";
import * as stops from "./stops";

/** Each file has one part of the console, in both languages. */

export const en = {
  ...common.en,
  ...shell.en,
  ...inbox.en,
  ...request.en,
  ...form.en,
  ...audit.en,
  ...overview.en,
  ...policy.en,
  ...stops.en,
};
export const zh: Words = {
  ...common.zh,
  ...shell.zh,
  ...inbox.zh,
  ...request.zh,
  ...form.zh,
  ...audit.zh,
  ...overview.zh,
  ...policy.zh,
  ...stops.zh,
};

export type Words = typeof en;
