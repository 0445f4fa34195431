import type { Expected, Format } from "../../findings/expected.js";
import { wordWith } from "../../findings/finding.js";
import type { Received } from "../../findings/schema.js";
import type { Json } from "../../json.js";
import { quote, shorten } from "../../text.js";
import type { Language, SentencesFor } from "../language.js";
import { allowed } from "./guards.js";
import { allOf, spaced, valuesOf } from "./lists.js";

const LONGEST_DESCRIPTION = 900;

const FORMATS: Partial<Record<string, string>> = {
  date: '日期（如 "2030-01-31"）',
  time: '带时区的时间（如 "09:30:00Z"）',
  "date-time": '带时区的日期和时间（如 "2030-01-31T09:30:00Z"）',
  duration: 'ISO 8601 格式的时长（如 "P1DT12H"）',
  email: "电子邮箱地址",
  hostname: "主机名",
  ipv4: "IPv4 地址",
  ipv6: "IPv6 地址",
  uri: "完整的 URI",
  url: "完整的网址",
  "uri-reference": "URI 或相对引用",
  "uri-template": "URI 模板",
  uuid: "UUID",
  regex: "正则表达式",
  "json-pointer": "JSON 指针",
  "relative-json-pointer": "相对 JSON 指针",
  byte: "Base64 文本",
  int32: "32 位整数",
  int64: "64 位整数",
} satisfies Record<Format, string>;

function formatName(format = ""): string | undefined {
  return Object.hasOwn(FORMATS, format) ? FORMATS[format] : undefined;
}

function detailed(noun: string, details: (string | false | undefined)[]): string {
  const given = details.filter(Boolean);
  return given.length > 0 ? `${noun}（${given.join("，")}）` : noun;
}

function sized({ min = 0, max }: { min?: number; max?: number }, unit: string): string | false {
  if (max === undefined) return min > 0 && `至少 ${min} ${unit}`;
  if (min === max) return `恰好 ${max} ${unit}`;
  return `${min > 0 ? `${min} 至` : "最多"} ${max} ${unit}`;
}

function joined(parts: Expected[], word: string): string {
  return spaced(...[...new Set(parts.map(wordExpected))].flatMap((phrase) => [word, phrase]).slice(1));
}

const EXPECTED: SentencesFor<Expected> = {
  "expected.anything": () => "任意值",
  "expected.nothing": () => "空缺（不能提供）",
  "expected.value": () => "符合要求的值",
  "expected.null": () => "null",
  "expected.boolean": () => "布尔值",
  "expected.enum": ({ values }) => spaced(valuesOf(values), values.length > 1 ? "之一" : ""),
  "expected.string": ({ format, length, pattern }) =>
    detailed(formatName(format) ?? "文本", [
      sized(length, "个字符"),
      pattern !== undefined && `符合格式 ${quote(pattern, 300)}`,
    ]),
  "expected.number": ({ isInteger, format, min, max, above, below, step }) =>
    detailed(formatName(format) ?? (isInteger ? "整数" : "数字"), [
      min !== undefined && `不小于 ${min}`,
      above !== undefined && `大于 ${above}`,
      max !== undefined && `不大于 ${max}`,
      below !== undefined && `小于 ${below}`,
      step !== undefined && `是 ${step} 的倍数`,
    ]),
  "expected.object": ({ required, optional, size }) => {
    const label = ({ name, only }: { name: string; only?: Json }): string =>
      quote(name) + (only === undefined ? "" : `: ${quote(only)}`);
    return detailed("对象", [
      required.length > 0 && `必须有 ${allOf(required.map(label))}`,
      optional.length > 0 && `可以有 ${allOf(optional.map(label))}`,
      sized(size, "个字段"),
    ]);
  },
  "expected.list": ({ length, isUnique, first, items, contains }) =>
    detailed("列表", [
      sized(length, "项"),
      isUnique && "不能重复",
      first && spaced("开头依次为", allOf(first.map(wordExpected))),
      items && spaced(first ? "其余每项为" : "每项为", wordExpected(items)),
      contains && spaced("其中", sized(contains, "项") || "可以有任意项", "为", wordExpected(contains.item)),
    ]),
  "expected.types": ({ parts }) => joined(parts, "或"),
  "expected.any_of": ({ parts }) => joined(parts, "，或"),
  "expected.all_of": ({ parts }) => joined(parts, "，同时为"),
  "expected.not": ({ part }) => spaced("除", wordExpected(part), "以外的值"),
};

function wordExpected(expected: Expected): string {
  return shorten(wordWith(EXPECTED, expected), LONGEST_DESCRIPTION);
}

const RECEIVED: SentencesFor<Received> = {
  "received.literal": ({ value }) => String(value),
  "received.number": ({ value }) => `数字 ${value}`,
  "received.string": ({ value, length }) =>
    value.length <= 80
      ? `文本 ${quote(value, 200)}`
      : `以 ${quote(shorten(value, 40))} 开头、共 ${length} 个字符的文本`,
  "received.list": ({ length, repeat }) =>
    (length === 0 ? "空列表" : `含 ${length} 项的列表`) +
    (repeat ? `，其中第 ${repeat.index + 1} 项与第 ${repeat.of + 1} 项重复` : ""),
  "received.object": ({ keys }) => (keys.length === 0 ? "空对象" : `含有 ${shorten(valuesOf(keys), 200)} 的对象`),
  "received.nothing": () => "空缺",
  "received.masked": () => "已脱敏的值",
  "received.name": ({ name }) => quote(name),
  "received.ambiguous": ({ received, fits }) => `${wordReceived(received)}，同时符合其中 ${fits} 种`,
};

function wordReceived(received: Received): string {
  return wordWith(RECEIVED, received);
}

function contrast(lead: string, { expected, received }: { expected: Expected; received: Received }): string {
  return spaced(lead, wordExpected(expected), "，实际为", wordReceived(received), "。");
}

export const schema: Language["schema"] = {
  "schema.mismatch": (params) => contrast("应为", params),
  "schema.missing": ({ expected, requiredWith }) =>
    spaced(
      requiredWith === undefined ? "" : `提供了 ${quote(requiredWith)} 时，`,
      "此项必填，应为",
      wordExpected(expected),
      "。",
    ),
  "schema.name": (params) => contrast("名称应为", params),
  "schema.ambiguous": (params) => contrast("只能符合以下一种：", params),
  "schema.unknown": ({ isField, meant }) =>
    `该工具没有这个${isField ? "字段" : "参数"}。${meant === undefined ? "" : `名称最接近的是 ${quote(meant)}。`}`,
  "schema.guard_needs": (params) => spaced("策略要求提供此项，应为", wordWith(allowed, params.allowed), "。"),
  "schema.unguarded_path": () => "此项看起来是路径，但策略中没有针对它的路径检查。",
};
