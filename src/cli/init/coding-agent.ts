import { basename } from "node:path";
import { PRIVATE_FILES_ALIAS, privateFilesSection } from "./private-files.js";
import { heading, inline, literal, pathInPolicy } from "./yaml-text.js";

/** The starter policy for the built-in tools of Claude Code, Codex and Gemini CLI. Their names do not clash. */

/** Files that can switch the hook off, that some program runs with nobody asking, or that lead to private ones. */
const SETTINGS = [
  [".claude", "!.claude/worktrees", "**/.claude/worktrees/**/.claude", ".codex", ".gemini", ".agents"],
  ["sallyport*.{yaml,yml,json}", ".sallyport", "node_modules", ".vscode", ".idea", ".devcontainer"],
  [".husky", ".githooks", ".pre-commit-config.yaml", "{,.}lefthook*", ".gitconfig", ".gitmodules", ".ripgreprc"],
  [".bashrc", ".bash_profile", ".profile", ".zshrc", ".zshenv", ".zprofile"],
  [".cursor", "**/.github/hooks", "{,.}mise*.toml", ".yarnrc*", ".pnpmfile.*"],
  // With a line such as `@.env` in one of these, the host itself hands that file to the model.
  ["CLAUDE.md", "CLAUDE.local.md", "GEMINI.md", "AGENTS.md"],
  // These change what a command does after it has passed: what git and ripgrep skip, what git takes for a
  // repository, and a name that a glob would give to a program as a flag.
  [".gitignore", ".ignore", ".rgignore", "HEAD", "-*"],
];

/** The hosts' own sign-ins, and the settings that may hold their MCP servers' secrets. */
const HOST_SECRETS = [
  "**/.claude/settings.local.json",
  "**/.codex/{auth.json,config.toml}",
  "**/.gemini/{settings,oauth_creds}.json",
];

const DOCUMENTATION = ["developer.mozilla.org", "docs.python.org", "nodejs.org", "pkg.go.dev", "docs.rs"];

function plainTools(names: string, settings: string): string {
  return names
    .split(/\s+/)
    .map((name) => `  ${name}: ${settings}`)
    .join("\n");
}

function rows(items: readonly (readonly string[])[]): string {
  return `[\n${items.map((row) => `  ${row.map((item) => inline(literal(item))).join(", ")},`).join("\n")}\n  ]`;
}

/** Where the hosts keep plans, memory and long output for the project in `project`. */
function hostFolders(project: string): {
  written: string[][];
  read: string[][];
  transcripts: string[];
  instructions: string[];
} {
  const claudeName = project.replace(/[^a-zA-Z0-9]/g, "-");
  const geminiName =
    basename(project)
      .toLowerCase()
      .match(/[a-z0-9]+/g)
      ?.join("-") ?? "project";
  const claude = process.env.CLAUDE_CONFIG_DIR ?? "~/.claude";
  const [history, gemini] = [`${claude}/projects/${claudeName}`, `~/.gemini/tmp/${geminiName}`];
  const scratch = process.getuid ? [`/tmp/claude-${process.getuid()}/${claudeName}`] : [];
  return {
    written: [
      [`${claude}/plans`, `${history}/memory`],
      [...scratch, gemini],
    ],
    read: [
      [`${claude}/plans`, history],
      [...scratch, gemini],
      [`${claude}/skills`, "~/.codex/skills", "~/.gemini/skills", "~/.agents/skills"],
    ],
    transcripts: [`${history}/**/*.jsonl`, `${gemini}/chats`, `${gemini}/logs*`],
    // Gemini CLI follows `@` imports in its memory too, and Claude Code does not.
    instructions: [`${gemini}/memory`],
  };
}

export function codingAgentPolicy(folder: string): string {
  const project = pathInPolicy(folder, process.cwd());
  const { written, read, transcripts, instructions } = hostFolders(process.cwd());
  const file = (arg: string, guard: string): string =>
    `[{ <<: *private, arg: ${arg} }, { <<: *${guard}, arg: ${arg} }]`;
  return `${heading(folder)}
agents:
  assistant: { roles: [assistant], session_type: interactive }

# A call that needs a person waits while you answer in another terminal, with: sallyport approvals watch
approval:
  approvers: [requester]
  timeout: 5m

# Text from outside can talk a model into things. Once a session has read some, it only reads unasked.
rules:
  - id: after-untrusted
    risk_level: [medium, high]
    when: '"untrusted" in session.labels && !(tool.name in ["Bash", "run_shell_command"])'
    effect: ask
    reason: this session has read text from outside

${privateFilesSection(HOST_SECRETS, transcripts.map(literal))}
# Files that can switch the hook off, that other programs run, or that can lead them to private files. A change to one asks.
x-settings: &settings ${rows([...SETTINGS, instructions])}

# The project, and where the agents keep its plans, memory and long output. Anywhere else asks.
x-writable: &writable-folders ${rows([[project], ...written])}
x-readable: &readable-folders ${rows([[project], ...read])}

x-shared:
  # The agent runs these tools itself. The timeout leaves time for its own prompts.
  - &low { run: caller, allowed_roles: [assistant], unknown_arguments: allow, timeout: 12h, risk_level: low }
  - &reads { <<: *low, read_only: true }
  - &medium { <<: *low, risk_level: medium }
  - &outside { <<: *medium, labels: [untrusted] }
  - &high { <<: *low, risk_level: high }
  - &private { type: path, within: [/], base: ${inline(literal(project))}, except: ${PRIVATE_FILES_ALIAS} }
  - &readable { type: path, within: *readable-folders, on_violation: ask }
  - &writable { type: path, within: *writable-folders, except: *settings, on_violation: ask }
  - &stays-below { type: text, forbid_patterns: ['(^|[{,])([/~:]|[a-z]:)', '\\.\\.([/,}]|$)'], on_violation: ask }
  - &shell
    <<: *medium
    impact: "Runs in a shell: {{ args.command }}"
    ignore_arguments: [description]
    guards:
      - type: shell
        arg: command
        # Commands that only read run unasked, and all others ask.
        read_only: true
        # What you allow here can run code that the agent wrote, and that code can read your secrets.
        # allow: ["npm test *", "npm run lint"]
        paths: { within: *readable-folders, except: ${PRIVATE_FILES_ALIAS} }
        on_violation: ask

# A tool that is not named here is refused. The refusal gives its name, so that you can add it.
# Where a tool has no guard and is not high risk, the agent's own prompts decide.
tools:
  # Claude Code and Codex
  Bash: *shell

  # Claude Code
  Read: { <<: *reads, guards: ${file("file_path", "readable")} }
  Grep: { <<: *reads, guards: [{ <<: *private, arg: path, search: { narrow: glob } }, { <<: *readable, arg: path }] }
  Glob: { <<: *reads, guards: [{ <<: *private, arg: path }, { <<: *readable, arg: path }, { <<: *stays-below, arg: pattern }] }
  Write: &writes { <<: *medium, guards: ${file("file_path", "writable")} }
  Edit: *writes
  NotebookEdit: { <<: *medium, guards: ${file("notebook_path", "writable")} }
  WebFetch:
    <<: *outside
    guards:
      - { type: url, arg: url, hosts: ["*"] }
      # An address can carry text out, so any other host asks.
      - { type: url, arg: url, hosts: ${inline(DOCUMENTATION)}, on_violation: ask }
${plainTools("WebSearch ReadMcpResourceTool ReadMcpResourceDirTool", "*outside")}
  # The shell guard reads Bash alone, and the others can send files away.
  PowerShell: { <<: *high, impact: "Runs in PowerShell: {{ args.command }}", ignore_arguments: [description] }
${plainTools("Monitor Artifact Projects RemoteTrigger CronCreate", "*high")}
${plainTools("EnterWorktree ExitWorktree Workflow PushNotification ProposeSkills", "*medium")}
  # Planning and delegating. A sub-agent's own calls meet the hook too.
${plainTools(
  `Agent AskUserQuestion CronDelete CronList EnterPlanMode ExitPlanMode ListAgents ListMcpResourcesTool ProposeGoal
  ReadNotifications RefreshMcpTools ReportFindings ScheduleWakeup SendMessage Skill StructuredOutput TaskCreate TaskGet
  TaskList TaskStop TaskUpdate TodoWrite ToolSearch`,
  "*low",
)}

  # Codex. The hook adds paths to a patch's arguments: the files that it names.
  # Codex joins a tool's name to that of its group, as in clocksleep.
  apply_patch: { <<: *medium, guards: ${file('"paths[*]"', "writable")} }
  view_image: { <<: *reads, guards: ${file("path", "readable")} }
${plainTools(
  `update_plan request_user_input request_user_input_async send_message_to_user_async tool_search list_agent_models
  list_mcp_resource_templates clockcurr_time clocksleep spawn_agent send_input wait_agent resume_agent close_agent
  collaborationspawn_agent collaborationfollowup_task collaborationsend_message collaborationwait_agent
  collaborationlist_agents collaborationinterrupt_agent`,
  "*low",
)}

  # Codex and Gemini CLI
  list_mcp_resources: *low
  read_mcp_resource: *outside

  # Gemini CLI
  run_shell_command: *shell
  read_file: { <<: *reads, guards: ${file("file_path", "readable")} }
  list_directory: { <<: *reads, guards: ${file("dir_path", "readable")} }
  glob: { <<: *reads, guards: [{ <<: *private, arg: dir_path }, { <<: *readable, arg: dir_path }, { <<: *stays-below, arg: pattern }] }
  grep_search:
    <<: *reads
    guards:
      - { <<: *private, arg: dir_path, search: { only: include_pattern } }
      - { <<: *readable, arg: dir_path }
      - { <<: *stays-below, arg: include_pattern }
      # It hands the pattern to grep, which would take this for an option.
      - { type: text, arg: pattern, forbid_patterns: ["^-"], on_violation: ask }
  write_file: *writes
  replace: *writes
  google_web_search: *outside
  web_fetch: { <<: *high, labels: [untrusted] }
  read_many_files: *high
${plainTools(
  `activate_skill ask_user complete_task enter_plan_mode exit_plan_mode get_internal_docs invoke_agent
  list_background_processes read_background_output update_topic write_todos`,
  "*low",
)}
`;
}
