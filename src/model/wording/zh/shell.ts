import { wordWith } from "../../findings/finding.js";
import type { ShellPart, ShellReason } from "../../findings/shell.js";
import { quote } from "../../text.js";
import type { SentencesFor } from "../language.js";

const REASONS: SentencesFor<ShellReason> = {
  empty: () => "不含任何命令",
  unparsable: () => "不是有效的 Bash 命令",
  too_complex: () => "过长或过于复杂，无法检查",
  folders: () => "可能在过多的目录中运行，无法逐一检查",
  deny_list: ({ pattern }) => `匹配禁止列表中的 ${quote(pattern)}`,
  ask_list: ({ pattern }) => `匹配需审批列表中的 ${quote(pattern)}`,
  not_listed: () => "不在允许的命令之列",
  not_reading: ({ word }) => `使用了 ${quote(word)}，无法确认为只读`,
  unknown: ({ word }) => `取决于 ${quote(word)}，而它在运行之前无法确定`,
  construct: () => "使用了运行之前无法确定效果的命令行语法",
  variable: ({ name }) => `设置了变量 ${quote(name)}，可能改变程序的行为`,
  writes: ({ path }) => `会写入 ${quote(path)}`,
  device: ({ path }) => `会打开设备或进程文件 ${quote(path)}`,
  repository: () => "在裸仓库中运行 git，该仓库的配置可以启动任意程序",
  reaches: ({ path }) => `还会涉及不允许访问的 ${quote(path)}`,
  unsearchable: ({ path }) => `会遍历 ${quote(path)} 下的全部内容，无法逐一检查`,
  unresolvable: ({ path }) => `用到了无法解析的路径 ${quote(path)}`,
  outside: ({ path }) => `用到了不在允许的目录内的 ${quote(path)}`,
  excluded: ({ path, pattern }) => `用到了 ${quote(path)}，它匹配排除项 ${quote(pattern)}`,
  holds_excluded: ({ path, pattern }) => `用到了目录 ${quote(path)}，其中含有排除项 ${quote(pattern)}`,
  own_file: ({ path }) => `用到了网关自己的文件 ${quote(path)}`,
  holds_own_files: ({ path }) => `用到了存放网关自身文件的目录 ${quote(path)}`,
};

export function shellParts({ parts, more }: { parts: ShellPart[]; more: number }): string {
  const said = parts.map(({ text, reason }) => `${quote(text)} ${wordWith(REASONS, reason)}`);
  return `中的 ${said.join("；")}${more > 0 ? `；另有 ${more} 处` : ""}`;
}
