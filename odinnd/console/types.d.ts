// The parts of the gateway's replies that the console reads. `GET /openapi.json` has them whole.

type Json = null | boolean | number | string | Json[] | JsonObject;
type JsonObject = { [key: string]: Json };
type Child = Node | string | number | false | null | undefined | Child[];

/** What a screen is given. `signal` fires when it is left, and `id` is the rest of its address. */
type Visit = { signal: AbortSignal; id: string };
type Page = (visit: Visit) => Child;

type View = import("./app/lib/view.js").View;

type More = { hasMore: boolean; nextCursor?: string };
type Pagination = { page: number; pages: number; total: number; from: number; to: number };

type AuditEvent = {
  seq: number;
  at: string;
  runId: string;
  type: string;
  actor: string;
  tool?: string;
  decision: string;
  runStatus?: string;
  message?: string;
  data: JsonObject;
};
type Facet = { value: string; count: number };
type EventPage = {
  events: AuditEvent[];
  pagination: Pagination;
  facets: Record<"types" | "tools" | "actors" | "outcomes", Facet[]>;
};
type Verification = { valid: boolean; events: number; failures: { reason: string }[] };

type Task = {
  id: string;
  tool: string;
  status: string;
  actor: string;
  startedAt: string;
  updatedAt: string;
  durationMs: number;
  message: string;
  cancellable: boolean;
};
type TaskPage = { tasks: Task[]; pagination: Pagination };
type RunSummary = { id: string; tool: string; status: string; startedAt: string };
type TaskDetail = {
  task: Task & { events: AuditEvent[] };
  children: RunSummary[];
  origin: RunOrigin;
};
type TaskDay = { day: string; runs: number; incomplete: number };
type SpendingDay = { day: string; totalTokens: number; costUsd: number };

type Sum = Record<
  "calls" | "inputTokens" | "outputTokens" | "totalTokens" | "costUsd" | "unpricedCalls",
  number
> &
  Partial<Record<"day" | "model" | "runId", string>>;
type Spending = Record<"days" | "models" | "runs", Sum[]> & {
  today: Sum;
  caps: { dailyUsd?: number; dailyTokens?: number };
};
type Skill = { name: string; description: string; enabled: boolean };
type Folders = Record<string, { path: string; write: boolean }>;

type Named = { id: string; name: string };
type RunOrigin = { schedule?: Named; session?: Named; request?: string };
type Approval = {
  id: string;
  tool: string;
  runId: string;
  parentRunId?: string;
  status: "pending" | "claimed";
  grantable: boolean;
  grantPath?: string;
  origin: RunOrigin;
  together?: string[];
  shown: {
    grounds: string[];
    summary: string;
    workspace: string;
    warning?: string;
    account?: string;
    arguments: string;
    diff?: string;
  };
  effect: { draft?: Pick<DraftReview, "digest" | "sessionId" | "canCommit"> };
  expiresAt: number;
  input: JsonObject;
  workspace: string;
};
type DraftReview = {
  id: string;
  digest: string;
  sessionId?: string | null;
  account: string;
  canCommit: boolean;
  files: { path: string; diff: string }[];
};
type Grant = { id: string; tool: string; workspace: string; path?: string; expiresAt: string };
type Inbox = {
  unread: number;
  answers: {
    id: string;
    at: string;
    sessionId: string;
    sessionTitle: string;
    content: string;
    late: boolean;
  }[];
  approvals: Approval[];
  drafts: { id: string; request: string; workspace: string; paths: number; updatedAt: string }[];
  review: { id: string; tool: string; message: string | null; origin: RunOrigin }[];
  unfinished: { id: string; tool: string; message: string | null }[];
  failingSchedules: { id: string; name: string; enabled: boolean; lastError: string }[];
  failingTargets: TargetProgress[];
  signIns: { server: string; expired: boolean }[];
  suggestions: Suggestion[];
};
type Notice = { seq: number; kind: string; title: string; text: string; sessionId?: string };
type TargetProgress = { name: string; waiting: number; lastError: string | null };
type Target = TargetProgress & {
  type: string;
  format?: string;
  chat?: string;
  kinds?: string[];
  quietHours?: string;
  timezone?: string;
};

type Project = { id: string; name: string };
type Session = { id: string; title: string; projectId: string; updatedAt: string };
type ToolStep = { tool: string; input: Json; result: Json };
type Entry = {
  id: string;
  at: string;
  role: string;
  content: string;
  model?: string;
  externalId?: string;
  runId?: string;
  ending?: { kind: "stopped" | "failed" | "cut" | "silent"; cause: string; nextAction?: string };
  steps: (ToolStep | { text: string } | { heard: string })[];
  memories?: { id: string; summary: string }[];
};
type Undone = {
  diff?: string;
  manifestDigest: string;
  coveredPaths: string[];
  conflicts: { path: string; message: string }[];
};

type Outlook = { description: string; upcoming: string[] };
type Schedule = Outlook & {
  id: string;
  name: string;
  schedule: string;
  at?: string;
  hook?: string;
  watch?: string;
  when?: { tool: string; input: JsonObject };
  toInbox: boolean;
  activeJob?: { id: string; status: string };
  timezone: string;
  enabled: boolean;
  tool: string;
  input: JsonObject;
  updatedAt: string;
  lastRunAt?: string;
  lastError?: string;
  lastJobId?: string;
  failures: number;
};

type SavedSchedule = { job: Schedule; secret?: string };

type Memory = {
  id: string;
  text: string;
  kind: string;
  subject: string;
  source: string;
  at: string;
  pinned?: boolean;
  projectId?: string;
  origin?: { via: "owner" | "chat" | "reading" | "learning"; runId: string; sessionId?: string };
};
type Account = {
  enabled: boolean;
  allowSchedules: boolean;
  address?: string;
  imap?: string;
  type?: string;
  url?: string;
  path?: string;
};
type Profile = { memories: Memory[]; characters: number; maxCharacters: number };
type Suggestion = { id: string; text: string; replacesText?: string; sessionId: string };
type Goal = {
  id: string;
  title: string;
  description: string;
  status: string;
  updatedAt: string;
  notes: { at: string; note: string }[];
};

type Provider = {
  name: string;
  displayName: string;
  baseUrl: string;
  apiKeyEnv: string;
  models: string[];
};
type ProviderCheck = { model: string; warning?: string };
type Model = {
  id: string;
  provider: string;
  model: string;
  reasoningEffort?: string;
  maxTokens?: number;
};
type Status = {
  version: string;
  workspaceRoot: string;
  tools: string[];
  defaultModel: string;
  models: Model[];
  providers: (Provider & { configured: boolean })[];
  capabilityRegistry: { id: string; description: string }[];
  allowedCapabilities: string[];
  toolDetails: { name: string; capabilities: string[]; canBeCondition: boolean }[];
};
type SavedConfig = {
  config: JsonObject;
  fingerprint: string;
  restartRequired: boolean;
  problem?: string;
};
type Decision = {
  allowed: boolean;
  reason: string;
  refusal?: string;
  modelAsks?: string;
  declaredCapabilities: string[];
  approval: { required: boolean };
  safety: { reversibility: string };
};
type Diagnostics = {
  version: string;
  findings: { problem: string; fix: string }[];
  audit: { valid: boolean; events: number; lastFullVerification?: { at: string } };
  jobs: { queued: number; running: number };
};

// Not in TypeScript's library yet.
declare var trustedTypes:
  | {
      createPolicy(
        name: string,
        rules: { createHTML(html: string): string },
      ): { createHTML(html: string): string };
    }
  | undefined;

type McpServer = {
  name: string;
  place: string;
  isRemote: boolean;
  tools: number;
  allowed: string[];
  reads: string[];
  held: string[];
  signIn?: "needed" | "active" | "expired";
  prompts: { usage: string; description: string }[];
};
