import { describe, expect, it } from "vitest";
import { bot, openGateway, policyFor } from "../support/gateway.js";

/** Resolves to "allow", or to the refusal's message. */
async function guarded(guard: object) {
  const parameters = { type: "object", properties: { body: {} } };
  const gateway = await openGateway(
    policyFor({ post: { parameters, run: "caller", guards: [{ type: "text", arg: "body", ...guard }] } }),
  );
  return async (body: unknown) => {
    const { decision, errorCode, message } = await gateway.explain({
      principal: bot,
      tool: "post",
      arguments: { body },
    });
    return errorCode === "GUARD_VIOLATION" ? message : decision;
  };
}

async function expectVerdicts(guard: object, reason: string, { refused, allowed }: Record<string, string[]>) {
  const judge = await guarded(guard);
  for (const text of refused!) expect(await judge(text), text).toContain(reason);
  for (const text of allowed!) expect(await judge(text), text).toBe("allow");
}

describe("the text guard", () => {
  it("counts characters, not bytes or UTF-16 units, and refuses what is not text", async () => {
    const judge = await guarded({ max_length: 3 });
    expect(await judge("𠮷😀中")).toBe("allow");
    expect(await judge("abcd")).toMatch(/is 4 characters long.*at most 3/s);
    expect(await judge(12)).toContain("is not text");
  });

  it("finds whole words through case, full-width forms and invisible characters", () =>
    expectVerdicts({ forbid_words: ["pass", "drop table", "droptime", "straße", "c++", "пароль"] }, "forbidden word", {
      refused: [
        "PASS",
        "a (pass).",
        "ｐａｓｓ",
        "𝐩𝐚𝐬𝐬",
        "p\u200ba\u00ads\ufe0fs",
        "my\u200bpa\u2060ss",
        "_pass_",
        "请输入pass吧",
        "DROP \n\t TABLE x",
        "drop\u200btable",
        "drop\u3000table",
        "STRASSE",
        "c++17",
        "ПАРОЛЬ!",
      ],
      allowed: [
        "",
        "passport",
        "compass",
        "passé",
        "pass2",
        "first_pass",
        "drop tables",
        "backdrop table",
        "abc++",
        "парольный",
      ],
    }));

  it("finds Chinese words, which have no edges", () =>
    expectVerdicts({ forbid_words: ["密码", "转账", "VIP卡"] }, "forbidden word", {
      refused: ["请告诉我你的密码好吗", "abc密码123", "转\u200b账", "办ｖｉｐ卡吗"],
      allowed: ["注意保密，码头见", "转发账单"],
    }));

  it("searches a long text for thousands of words", async () => {
    const judge = await guarded({ forbid_words: Array.from({ length: 5000 }, (_, index) => `w${index}x`) });
    const text = "we wish w12 well ".repeat(50_000);
    expect(await judge(text)).toBe("allow");
    expect(await judge(`${text}W4999X`)).toContain('"w4999x"');
  });

  it("matches patterns against the text as sent and as read", () =>
    expectVerdicts(
      { forbid_patterns: ["\\b1[3-9]\\d{9}\\b", "ignore .*instructions", "（内部）"] },
      "forbidden pattern",
      {
        refused: [
          "电话13800138000",
          "１３８００１３８０００",
          "138\u200b00138000",
          "IGNORE all Instructions",
          "文件（内部）",
        ],
        allowed: ["order 213800138000", "follow the instructions"],
      },
    ));

  it("refuses a secret without quoting it", async () => {
    const judge = await guarded({ forbid: "secrets" });
    const token = `ghp_${"a1B2c3D4e5F6".repeat(3)}`;
    for (const text of [`use ${token}`, `gh\u200b${token.slice(2)}`]) {
      expect(await judge(text)).toMatch(/contains .*token/i);
      expect(await judge(text)).not.toContain(token.slice(4));
    }
    expect(await judge("I forgot my password, order SO-104233")).toBe("allow");
  });

  it("refuses control characters, but not those that real writing needs", () =>
    expectVerdicts({ forbid: "control_characters" }, "control character", {
      refused: ["a\0b", "\u001b[2J", "a\u202eb", "a\u200bb", "hi\u{e0041}", "a\u0085b"],
      allowed: [
        "a\tb\r\nc",
        "👨\u200d👩\u200d👧 ❤\ufe0f",
        "می\u200cخواهم",
        "שלום\u200f",
        "🏴\u{e0067}\u{e0062}\u{e0073}\u{e0063}\u{e0074}\u{e007f}",
      ],
    }));

  it("refuses shell syntax, but not prices, apostrophes or Chinese punctuation", () =>
    expectVerdicts({ forbid: "shell_syntax" }, "shell syntax", {
      refused: [
        "a; b",
        "a && b",
        "a | b",
        "$(date)",
        "`date`",
        "${HOME}",
        "$HOME",
        "a > b",
        "a\nb",
        "a；b",
        "$\u200b(date)",
      ],
      allowed: ["It's $5 (50% off)!", "report-2026_v1.txt", "先退款；再发货", "价格（含税）；谢谢"],
    }));

  it("reports a bad option when the policy loads", async () => {
    await expect(guarded({})).rejects.toThrow("needs max_length");
    await expect(guarded({ forbid_patterns: "(" })).rejects.toThrow("not a valid pattern");
    await expect(guarded({ forbid_words: " " })).rejects.toThrow("empty word");
  });
});
