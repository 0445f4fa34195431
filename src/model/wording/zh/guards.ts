import {
  type AllowedPaths,
  type Bound,
  DIALECT_TITLES,
  isAnywhere,
  MOST_PATTERNS_SHOWN,
} from "../../findings/allowed.js";
import type { SecretKind } from "../../findings/guards.js";
import { quote } from "../../text.js";
import type { Language } from "../language.js";
import { quoted } from "../shared.js";
import { allOf, anyOf } from "./lists.js";
import { NOUNS } from "./reasons.js";
import { shellParts } from "./shell.js";

const FORBIDDEN = {
  words: "禁用词",
  patterns: "禁用的内容格式",
  secrets: "密钥等机密",
  control_characters: "控制字符",
  shell_syntax: "命令行语法",
};

function pathsInside(paths: AllowedPaths): string {
  const { within, except, letIn } = paths;
  return (
    (isAnywhere(paths) ? "任意路径" : `${anyOf(within)} 之内的路径`) +
    (except.length > 0
      ? `，不含 ${allOf(except, MOST_PATTERNS_SHOWN)}${letIn.length > 0 ? `（但允许 ${allOf(letIn)}）` : ""}`
      : "")
  );
}

export const allowed: Language["allowed"] = {
  "allowed.custom": ({ type }) => `能通过 ${type} 检查的值`,
  "allowed.own_id": ({ kind }) => `当前${NOUNS[kind]}自己的 ID`,
  "allowed.owned": ({ kind }) => `属于当前${NOUNS[kind]}的对象`,
  "allowed.path": pathsInside,
  "allowed.range": ({ min, max }) => {
    const side = (words: string, noun: string, bound?: Bound): string[] =>
      bound === undefined ? [] : [typeof bound === "object" ? `${words}按每次调用算出的${noun}` : `${words} ${bound} `];
    return `${[...side("不小于", "下限", min), ...side("不大于", "上限", max)].join("且")}的数字`;
  },
  "allowed.shell": ({ readOnly, allow, paths }) => {
    const patterns = allOf(
      allow.map((pattern) => quote(pattern)),
      MOST_PATTERNS_SHOWN,
    );
    const kinds = [readOnly && "只读命令", allow.length > 0 && `匹配 ${patterns} 的命令`].filter(Boolean);
    return `${kinds.join("或") || "经人工批准的命令"}${paths ? `，只能使用 ${pathsInside(paths)}` : ""}`;
  },
  "allowed.source": ({ user, tools }) => {
    const results = tools.map(({ tool, fields }) => ` ${tool} 的结果${fields ? `的 ${anyOf(fields)} 字段` : ""}`);
    return `原样出现在${(user ? ["用户原话", ...results] : results).join("或")}中的值`;
  },
  "allowed.sql": ({ dialect, tables, functions }) =>
    `一条只读的 ${DIALECT_TITLES[dialect]} 语句` +
    (tables ? (tables.length > 0 ? `，只能读取表 ${allOf(tables)}` : "，不能读取任何表") : "") +
    `，只能调用无害的内置函数${functions.length > 0 ? `和 ${allOf(functions)}` : ""}`,
  "allowed.text": ({ maxLength, without }) => {
    const limits = [
      maxLength !== undefined && `不超过 ${maxLength} 个字符`,
      without.length > 0 && `不含${without.map((kind) => FORBIDDEN[kind]).join("、")}`,
    ].filter(Boolean);
    return limits.length > 0 ? `${limits.join("且")}的文本` : "文本";
  },
  "allowed.url": ({ schemes, hosts }) => {
    const named = hosts.filter((host) => host !== "*");
    const names = [named.length < hosts.length && "任意公网域名", named.length > 0 && ` ${anyOf(named)} `];
    return `协议为 ${anyOf(schemes)}、主机为${names.filter(Boolean).join("或")}的网址`;
  },
};

const SECRETS: Record<SecretKind, string> = {
  "a private key": "私钥",
  "an AWS access key": "AWS 访问密钥",
  "an AWS secret key": "AWS 私有访问密钥",
  "an Alibaba Cloud access key": "阿里云访问密钥",
  "a Tencent Cloud access key": "腾讯云访问密钥",
  "a Google API key": "Google API 密钥",
  "a Google token": "Google 令牌",
  "an Azure access key": "Azure 访问密钥",
  "a Sallyport token": "Sallyport 令牌",
  "a GitHub token": "GitHub 令牌",
  "a GitLab token": "GitLab 令牌",
  "a Slack token": "Slack 令牌",
  "a Slack webhook": "Slack 机器人地址",
  "a Stripe key": "Stripe 密钥",
  "an npm token": "npm 令牌",
  "a PyPI token": "PyPI 令牌",
  "a Hugging Face token": "Hugging Face 令牌",
  "a SendGrid key": "SendGrid 密钥",
  "an API key": "API 密钥",
  "a JSON Web Token": "JWT 令牌",
  "a bearer token": "访问令牌",
  "a password": "密码",
  "a card number": "银行卡号",
};

const UNPARSABLE = "无法解析为 SQL";
const BACKSLASH = "在引号前有反斜杠，不同的服务器对此理解不一";
const excerpt = (rest: string): string => quote(rest, 28);

export const guards: Language["guards"] = {
  "argument.not_list": () => "不是列表",
  "argument.not_object": () => "不是对象",
  "custom.refused": ({ reason }) => `未通过应用自定义的检查：${quoted(reason)}`,
  "custom.failed": ({ type }) => `未通过 ${type} 检查`,

  "owner.no_caller": ({ kind }) => `无法核实归属，因为本次调用没有指明${NOUNS[kind]}`,
  "owner.not_id": () => "不是 ID",
  "owner.not_owned": ({ kind }) => `指向的对象不属于当前${NOUNS[kind]}`,

  "path.not_text": () => "不是文本形式的路径",
  "path.empty": () => "为空",
  "path.too_long": ({ max }) => `超过 ${max} 个字符`,
  "path.control_character": () => "含有控制字符",
  "path.url": () => "是网址，不是路径",
  "path.other_home": () => "指向其他用户的主目录",
  "path.windows": () => "是 Windows 路径",
  "path.windows_alias": () => "含有会被 Windows 当作其他名称的文件名",
  "path.unresolvable": () => "无法解析：链接成环、名称过长或有歧义，或者目录不可读",
  "path.outside": () => "不在允许的目录内",
  "path.own_file": () => "是网关自己的文件",
  "path.holds_own_files": () => "是存放网关自身文件的目录",
  "path.excluded": ({ pattern }) => `匹配排除项 ${quote(pattern)}`,
  "path.holds_excluded": ({ pattern }) => `是含有排除项 ${quote(pattern)} 的目录`,
  "path.search_reaches": ({ path }) => `是一个目录，搜索它会读到私密文件 ${quote(path)}`,
  "path.search_unknown": () => "是一个过大或无法读取的目录，无法确认其中是否有私密文件",

  "source.not_text": () => "不是文本或数字",
  "source.nowhere": () => "既不在用户原话中，也不在本会话的任何结果中",
  "source.no_session": () => "不在可确认为用户原话的提示词中，且该调用没有会话可供回溯",
  "source.no_prompt": () => "不在本会话的任何结果中，且本会话没有可确认为用户原话的提示词",
  "source.user": () => "来自用户原话，而用户原话不是它的可信来源",
  "source.other_tool": ({ tool }) => `来自 ${tool} 的结果，而该工具不是它的可信来源`,
  "source.other_field": ({ tool }) => `来自 ${tool} 的结果，但不在可信的字段中`,
  "source.echoed": ({ tool }) => `是智能体先传给 ${tool}，才出现在其结果中的`,

  "range.not_number": () => "不是数字",
  "range.below": ({ value, min }) => `为 ${value}，低于下限 ${min}`,
  "range.above": ({ value, max }) => `为 ${value}，超过上限 ${max}`,

  "shell.not_text": () => "不是文本形式的命令行",
  "shell.too_many_parts": ({ most }) => `有超过 ${most} 处未通过检查，无法请人逐一核对，请拆分`,
  "shell.parts": shellParts,

  "sql.not_text": () => "必须是含有一条 SQL 语句的文本",
  "sql.too_long": ({ max }) => `超过 ${max} 个字符`,
  "sql.too_complex": () => "过于复杂，无法检查：嵌套过深或 OR 过多",
  "sql.empty": () => "不含 SQL 语句",
  "sql.several": ({ count }) => `含有 ${count} 条语句，但只允许一条`,
  "sql.nul": () => "含有空字符，数据库可能读到该处就停止",
  "sql.unparsable": ({ error }) => `${UNPARSABLE}，解析器报告：${quoted(error)}`,
  "sql.stray_end": () => `${UNPARSABLE}：END 没有对应的 CASE`,
  "sql.keyword_as_name": ({ keyword }) => `${UNPARSABLE}：应为名称或值的位置出现了关键字 ${keyword}`,
  "sql.unclosed": ({ rest }) => `${UNPARSABLE}：从 ${excerpt(rest)} 开始的引号或注释没有闭合`,
  "sql.unexpected": ({ rest }) => `${UNPARSABLE}：${excerpt(rest)} 处有无法识别的内容`,
  "sql.mysql_backslash": () => BACKSLASH,
  "sql.postgres_backslash": () => BACKSLASH,
  "sql.executable_comment": () => "含有会被执行的注释",
  "sql.hint": () => "含有会修改设置或带有异常字符的优化器提示",
  "sql.show_brackets": () => "在 SHOW 语句中使用了括号",
  "sql.no_alias": () => "在 FROM 中有未起别名的表达式",
  "sql.not_read": ({ construct }) => `不是只读语句：使用了 ${quote(construct)}`,
  "sql.explains_write": () => "不是只读语句：对 SELECT 以外的语句使用了 EXPLAIN",
  "sql.unknown_construct": ({ construct }) => `使用了无法确认为只读的语法 ${quote(construct)}`,
  "sql.computed_name": () => "使用了动态计算的名称，无法确认为只读",
  "sql.into": () => "使用了 INTO，会把结果写到别处",
  "sql.lock": () => "会锁定数据行（如 FOR UPDATE、FOR SHARE）",
  "sql.assignment": () => "会给变量赋值",
  "sql.sequence": () => "会推进序列",
  "sql.operator": () => "使用了非系统内置的 OPERATOR()，它可以执行任意函数",
  "sql.table": ({ name }) => `读取了不允许的表 ${quote(name)}`,
  "sql.function": ({ name }) => `调用了不允许的函数 ${quote(name)}`,
  "sql.field": ({ name }) => `选取了字段 ${quote(name)}，PostgreSQL 可能把它当作同名函数执行`,
  "sql.survey": ({ construct }) => `使用了 ${quote(construct)}，会读到允许的表以外的信息`,
  "sql.system_variable": () => "使用了系统变量，会读到允许的表以外的信息",
  "sql.secret_table": ({ name }) => `读取了可能存有凭据的表 ${quote(name)}`,
  "sql.secret_setting": ({ name }) => `用 ${quote(name)} 读取了可能存有凭据的设置`,
  "sql.secret_construct": ({ construct }) => `使用了 ${quote(construct)}，可能泄露凭据`,
  "sql.secret_variables": () => "使用了 SHOW VARIABLES，可能泄露凭据",

  "template.missing": () => "未提供，而请求地址需要它",
  "template.empty": () => "为空，而请求地址需要它",
  "template.not_scalar": () => "要填入请求地址，因此必须是文本、数字或布尔值",
  "template.too_long": ({ max }) => `超过请求地址所能容纳的 ${max} 个字符`,
  "template.not_unicode": () => "不是有效的 Unicode 文本",
  "template.not_one_segment": () => '只能是请求路径中的一段，不能是 "." 或 ".."，也不能含有 /、\\、?、# 或控制字符',
  "template.header_missing": () => "未提供，而请求头需要它",
  "template.not_header": ({ max }) => `要填入请求头，因此必须是不超过 ${max} 个字符的单行纯文本`,
  "template.has_separator": ({ separator }) => `有一项含有 ${JSON.stringify(separator)}，而它在请求中用于分隔各项`,
  "template.other_operation": () => "会使请求地址变成另一个操作的地址",
  "template.replaces_parameter": () => "会覆盖工具的请求地址中已设定的参数",
  "template.replaces_caller": ({ field }) => `会覆盖工具的请求地址中已设定的调用方${NOUNS[field]}`,

  "text.not_text": () => "不是文本",
  "text.too_long": ({ length, max }) => `有 ${length} 个字符，超过上限 ${max}`,
  "text.secret": ({ kind }) => `含有机密内容（${SECRETS[kind]}）`,
  "text.control_character": ({ found }) => `含有控制字符 ${quote(found)}`,
  "text.shell_syntax": ({ found }) => `含有命令行语法 ${quote(found)}`,
  "text.word": ({ word }) => `含有禁用词 ${quote(word)}`,
  "text.pattern": ({ pattern }) => `匹配禁用的内容格式 ${quote(pattern)}`,

  "url.not_text": () => "不是文本形式的网址",
  "url.control_character": () => "含有控制字符",
  "url.incomplete": () => "不是带有协议和主机的完整网址",
  "url.credentials": () => "在主机名之前带有用户名或密码",
  "url.ambiguous_host": () => "的主机或端口写法有歧义",
  "url.scheme": ({ scheme }) => `使用了不允许的协议 ${quote(scheme)}`,
  "url.host": ({ host }) => `指向不允许的主机 ${quote(host)}`,
  "url.port": ({ port }) => `使用了不允许的端口${port === undefined ? "" : ` ${port}`}`,
};
