import { writeFileSync } from "node:fs";
import { policyJsonSchema } from "./json-schema.js";

/** The last step of the build. */
writeFileSync(new URL("../policy.schema.json", import.meta.url), `${JSON.stringify(policyJsonSchema(), null, 2)}\n`);
