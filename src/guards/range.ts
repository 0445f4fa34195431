import type { Json } from "../model/json.js";
import { PASS, refuse, type Verdict } from "./guard.js";

/** Both bounds are inclusive. */
export function checkRange(value: Json, min: number | undefined, max: number | undefined): Verdict {
  if (typeof value !== "number") return refuse("is not a number");
  if (min !== undefined && value < min) return refuse(`is ${value}, below the minimum of ${min}`);
  if (max !== undefined && value > max) return refuse(`is ${value}, above the maximum of ${max}`);
  return PASS;
}
