/** The shapes of the HTTP API's answers. */

export type { AnchorStatus } from "../../dist/audit/anchors/anchors.js";
export type { Verification } from "../../dist/audit/verify/verify.js";
export type { Page } from "../../dist/doors/http/route.js";
export type { Inbox, StaffBrief as Brief } from "../../dist/doors/http/routes/approvals.js";
export type { Me } from "../../dist/doors/http/routes/sign-in.js";
export type { BatchResult } from "../../dist/gateway/types.js";
export type { CallState, Requirement } from "../../dist/model/brief.js";
export type { RiskLevel } from "../../dist/model/call.js";
export type { AuditRecord, EventType } from "../../dist/model/event.js";
export type { Json, JsonObject } from "../../dist/model/json.js";
export type { ErrorCode, Explanation, Status } from "../../dist/model/outcome.js";
export type { PolicyView, ToolView } from "../../dist/review/policy-view.js";
export type { Report } from "../../dist/review/report/types.js";
export type { GrantView, ReviewItem, StopView, Suspension } from "../../dist/state/views.js";
