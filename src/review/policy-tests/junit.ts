import { visible } from "../../model/text.js";
import type { TestResult } from "./run.js";

/** XML 1.0 cannot carry control characters or U+FFFE and U+FFFF, even as references. */
function escaped(text: string): string {
  return visible(text)
    .replace(/[\ufffe\uffff]/g, "\ufffd")
    .replace(/[&<>"]/g, (character) => `&#${character.charCodeAt(0)};`);
}

function attributes(values: Record<string, string | number | undefined>): string {
  return Object.entries(values)
    .map(([name, value]) => (value === undefined ? "" : ` ${name}="${escaped(String(value))}"`))
    .join("");
}

function totals(name: string, results: readonly TestResult[]): string {
  const failures = results.filter(({ failure }) => failure !== undefined).length;
  const time = results.reduce((sum, { durationMs }) => sum + durationMs, 0) / 1000;
  return attributes({ name, tests: results.length, failures, errors: 0, time });
}

function testCase({ name, file, line, failure, durationMs }: TestResult): string {
  const start = `    <testcase${attributes({ name, classname: file, file, line, time: durationMs / 1000 })}`;
  if (failure === undefined) return `${start}/>`;
  return `${start}>\n      <failure${attributes({ message: failure })}>${escaped(failure)}</failure>\n    </testcase>`;
}

/** JUnit XML, with a suite for each file. */
export function junitOf(results: readonly TestResult[]): string {
  const suites = [...new Set(results.map(({ file }) => file))].flatMap((file) => {
    const own = results.filter((result) => result.file === file);
    return [`  <testsuite${totals(file ?? "policy", own)}>`, ...own.map(testCase), "  </testsuite>"];
  });
  const root = `<testsuites${totals("sallyport check", results)}>`;
  return ['<?xml version="1.0" encoding="UTF-8"?>', root, ...suites, "</testsuites>", ""].join("\n");
}
