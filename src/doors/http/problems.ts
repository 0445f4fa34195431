import { STATUS_CODES } from "node:http";
import { type FailureCode, SallyportError } from "../../model/errors.js";
import type { Issue } from "../../model/outcome.js";
import { ProviderUnavailable, Unauthenticated } from "../identity/credential.js";

/** Errors as RFC 9457 problem details. `code` is what a program should branch on. */

const STATUS_OF = {
  INVALID_REQUEST: 400,
  UNAUTHENTICATED: 401,
  NOT_ALLOWED: 403,
  NOT_FOUND: 404,
  METHOD_NOT_ALLOWED: 405,
  NOT_PENDING: 409,
  STALE: 409,
  TOO_LARGE: 413,
  NOT_JSON: 415,
  EDIT_REFUSED: 422,
  TOO_MANY_REQUESTS: 429,
  INTERNAL_ERROR: 500,
  INVALID_POLICY: 500,
  STORE_UNAVAILABLE: 503,
  LOG_TAMPERED: 503,
  OVERLOADED: 503,
  DRAINING: 503,
  PROVIDER_UNAVAILABLE: 503,
} as const satisfies Record<FailureCode, number> & Record<string, number>;

export type ProblemCode = keyof typeof STATUS_OF;
export const PROBLEM_CODES = Object.keys(STATUS_OF) as ProblemCode[];

export class Problem extends Error {
  readonly code: ProblemCode;
  readonly status: number;
  readonly issues: Issue[] | undefined;
  readonly headers: Record<string, string>;

  constructor(code: ProblemCode, detail: string, more: { issues?: Issue[]; headers?: Record<string, string> } = {}) {
    super(detail);
    this.code = code;
    this.status = STATUS_OF[code];
    this.issues = more.issues;
    this.headers = { ...more.headers };
    if (this.status === 429 || this.status === 503) this.headers["retry-after"] = "1";
  }

  toResponse(): Response {
    const { status, code, issues, message: detail } = this;
    const body = { type: "about:blank", title: STATUS_CODES[status], status, code, detail, issues };
    const headers = { ...this.headers, "content-type": "application/problem+json" };
    return new Response(JSON.stringify(body), { status, headers });
  }
}

/** The cause of a fault on our side may name hosts and files, so it goes to the log and not to the caller. */
export function problemOf(error: unknown): Problem {
  if (error instanceof Problem) return error;
  if (error instanceof Unauthenticated) return new Problem("UNAUTHENTICATED", error.message);
  if (error instanceof ProviderUnavailable) {
    return new Problem("PROVIDER_UNAVAILABLE", "The identity provider cannot be reached. Try again shortly.");
  }
  if (!(error instanceof SallyportError)) return new Problem("INTERNAL_ERROR", "The gateway failed. Its log says why.");
  const detail = error.code === "STORE_UNAVAILABLE" ? "The store cannot be used. Try again shortly." : error.message;
  return new Problem(error.code, detail, { issues: error.issues });
}
