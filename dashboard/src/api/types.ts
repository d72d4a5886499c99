// Written by scripts/reference.py from service/replies/ and flows/scheduler/. Do not edit it.

import type { Schema as JsonSchema } from "../forms/schema";

export type Actor = {
  userId: string | null;
  email?: string | null;
  groups?: string[];
};

export type AddedSource = {
  source: string;
  digest: string;
  chunks: number;
  changed: boolean;
  replaced: boolean;
};

export type Alive = {
  status: "ok";
};

export type Answered = {
  success: boolean;
  warning?: string;
  requestId: string;
  executionId: string;
  status: "provided";
  output: ProvidedInput;
};

export type AnyConnection = HttpConnection | ProviderConnection | McpConnection | PostgresConnection | OracleConnection | MysqlConnection | SqliteConnection | SmtpConnection | SlackConnection | WebhookConnection;

export type AnyEvent = ExecutionStart | ExecutionQueued | ExecutionAdmitted | ExecutionLabelled | ExecutionPaused | ExecutionResumed | ExecutionStalled | CodeChanged | ExecutionStopping | ExecutionComplete | ExecutionError | ExecutionCancelled | ExecutionForked | ResultInherited | EffectInherited | UnitInherited | ItemsInherited | NodeStart | NodeResume | NodeWaiting | NodeRetry | NodeComplete | NodeFailed | NodeFallback | NodeSkipped | NodeWarning | NodeProgress | NodeStream | NodeCanonical | ModelUsage | CallStart | CallComplete | ToolExecution | ToolAuthorized | EffectRequested | UnitWithdrawn | ScopeStart | WaitStart | WaitEnd | EventWait | EventReceived | ApprovalRequired | NeedsInput | ApprovalEscalated | InputEscalated | RequestReminded | RequestDelegated | ApprovalReceived | BudgetExtended | InputReceived | UndoRegistered | EffectConfirmed | EffectRefused | UndoInherited | ExecutionUndoing;

export type AnyRequest = Approval | InputRequest;

export type ApiKey = {
  type?: "apiKey";
  name: string;
  value: string;
  in?: "header" | "query";
};

export type Approval = {
  id: string;
  workflowId: string | null;
  workflowName: string;
  executionId: string;
  nodeId: string;
  path: string;
  status: "pending" | "approved" | "rejected" | "provided" | "expired" | "cancelled";
  startedBy: string | null;
  createdAt: string;
  expiresAt: string | null;
  dueAt: string | null;
  escalatesAt: string | null;
  escalationLevel: number;
  escalatedTo: string[];
  reminders: number;
  history: RequestEvent[];
  allowDelegation: boolean;
  delegations: Record<string, string>;
  waitingForUsers: string[];
  waitingForGroups: string[];
  toolName: string | null;
  arguments: unknown;
  kind: "approval";
  approvalId: string;
  message: string | null;
  digest: string | null;
  approverGroups: string[] | null;
  notBy: string[] | null;
  timeoutAction: string | null;
  channels: string[] | null;
  requiredApprovers: string[];
  requiredCount: number;
  /** Whether any approver may decide, as the request first named nobody. */
  openToAll: boolean;
  /** Whether an approval needs its author's signature. */
  signed: boolean;
  signedBy: (string | null)[];
  approvedBy: (string | null)[];
  approvalProgress: string;
  isFullyApproved: boolean;
  rejectedBy: string | null;
  reason: string | null;
  comments: Comment[];
};

/** Further people may decide. Without `by`, the request's time has run out. */
export type ApprovalEscalated = {
  seq?: number;
  executionId?: string;
  timestamp?: string;
  salt?: string;
  nodeId?: string;
  nodeType?: string;
  path?: string;
  unit?: string;
  level?: number;
  escalateTo?: string[];
  groups?: string[];
  type: "approval_escalated";
  approvalId?: string;
  by?: Record<string, unknown>;
  comment?: string | null;
};

export type ApprovalList = {
  limit: number;
  offset: number;
  total: number;
  approvals: Approval[];
};

/** One vote. */
export type ApprovalReceived = {
  seq?: number;
  executionId?: string;
  timestamp?: string;
  salt?: string;
  nodeId?: string;
  nodeType?: string;
  path?: string;
  unit?: string;
  type: "approval_received";
  approvalId?: string;
  approved: boolean;
  /** More votes are needed. */
  partial?: boolean;
  by: Record<string, unknown>;
  comment: string | null;
  digest: string | null;
  /** Its author's own signature, with the public key that made it. */
  signature?: Record<string, unknown>;
};

/** The node asks for a decision. */
export type ApprovalRequired = {
  seq?: number;
  executionId?: string;
  timestamp?: string;
  salt?: string;
  nodeId?: string;
  nodeType?: string;
  path?: string;
  unit?: string;
  wakeAt?: string;
  expiresAt?: string;
  toolName?: string;
  arguments?: unknown;
  escalatesAfter?: number[];
  ladder?: Record<string, unknown>[];
  remindEvery?: number;
  maxReminders?: number;
  dueAfter?: number;
  allowDelegation?: boolean;
  notify?: string[];
  type: "approval_required";
  approvalId?: string;
  requiredCount?: number;
  /** An approval counts only with its author's signature. */
  signed?: boolean;
  message?: string;
  /** The digest of what the approvers are shown. Each vote names it. */
  digest?: string;
  approvers?: string[];
  approverGroups?: string[];
  notBy?: string[];
  timeoutAction?: string;
  channels?: string[];
  escalateTo?: string[];
  /** The multiple of the budget that an approval allows. */
  multiple?: number;
};

export type ApproverKeyEnrolled = {
  success: boolean;
  key: ApproverKeyInfo;
};

export type ApproverKeyInfo = {
  id: string;
  userId: string;
  name: string | null;
  publicKey: string;
  fingerprint: string;
  credentialId: string | null;
  /** The host at which a passkey works. */
  site: string | null;
  createdAt: string;
  /** What its owner hands to an auditor, for `--approver-keys`. */
  line: string;
};

export type ApproverKeyList = {
  keys: ApproverKeyInfo[];
};

export type AuditEntry = {
  id: number;
  at: string;
  action: string;
  by: Actor;
  details: Record<string, unknown>;
  salt: string;
  line: string;
  /** The SHA-256 of `line`, which is what the ledger holds. */
  digest: string;
};

export type AuditEntryList = {
  entries: AuditEntry[];
};

/** A node waits for a published event, or for a call to a callback address, which has no name or key. */
export type AwaitedEvent = {
  kind: "event" | "callback";
  id: string;
  executionId: string;
  nodeId: string;
  path: string;
  event: string | null;
  correlationKey: string | null;
  createdAt: string;
  expiresAt: string | null;
};

export type Basic = {
  type?: "basic";
  username: string;
  password: string;
};

export type BatchAccepted = {
  accepted: boolean;
  events: EventReceipt[];
};

export type Bearer = {
  type?: "bearer";
  token: string;
};

/** After this many failed executions in a row, in any runs, the node is not run until `reset_ms` have passed. */
export type Breaker = {
  failureThreshold: number;
  resetMs: number;
};

export type BriefOutcome = {
  output: unknown;
  error: string | null;
  error_node_id: string | null;
  id: string;
  status: RunStatus;
  waiting_for: (Approval | InputRequest | AwaitedEvent)[];
};

export type BriefRun = {
  execution: BriefOutcome;
};

/** Once this much is used, no further model call is made. */
export type Budget = {
  /** In seconds. Then it escalates, or else it expires. */
  timeout?: number | string | null;
  /** Who is added after each deadline. */
  escalations?: Escalation[];
  /** The time between reminders, in seconds. */
  remindEvery?: number | string | null;
  /** The most reminders at each level of escalation. */
  maxReminders?: number;
  /** When it is overdue. By default at its first escalation, or else reminder. */
  dueAfter?: number | string | null;
  /** Whether those who are asked may bring in someone else. */
  allowDelegation?: boolean;
  /** The connections that carry its notices. By default, the tenant's `notify`. */
  notify?: string[] | null;
  /** User ids. */
  approvers?: string[];
  /** Any member of these groups may approve too. */
  approverGroups?: string[];
  /** How many different people must approve. */
  requiredCount?: number;
  /** Whether those who started the run, or one that it continues, may decide. By default they may, unless there are `approverGroups`. */
  allowSelfApproval?: boolean | null;
  /** Each approver must sign, with a passkey or an SSH key of their own. */
  signed?: boolean;
  /** In US dollars. */
  maxCost?: number | null;
  /** Input and output together. */
  maxTokens?: number | null;
  /** Each approval allows as much again. */
  onExceeded?: "stop" | "ask";
};

/** An approval has raised a budget. */
export type BudgetExtended = {
  seq?: number;
  executionId?: string;
  timestamp?: string;
  salt?: string;
  nodeId?: string;
  nodeType?: string;
  path?: string;
  type: "budget_extended";
  approvalId: string;
};

export type BuilderDelta = {
  type: "delta";
  text: string;
  /** The run that asks the model. Its first delta is empty, and cancelling it stops the builder. */
  executionId: string;
};

export type BuilderError = {
  type: "error";
  error: string;
};

export type BuilderMessage = BuilderDelta | BuilderRepair | BuilderProposal | BuilderError;

export type BuilderProposal = {
  type: "proposal";
  definition: Record<string, unknown>;
  summary: string;
  warnings: ProblemInfo[];
  changes: Difference[];
};

export type BuilderRepair = {
  type: "repair";
  problem: string;
};

export type BulkItem = {
  execution_id: string;
  outcome: "pending" | "done" | "skipped" | "failed";
  /** The run that a retry or an undo started. */
  new_execution_id: string | null;
  message: string | null;
};

export type BulkItemList = {
  runs: BulkItem[];
  next_cursor: number | null;
};

export type BulkJobInfo = {
  id: string;
  action: "retry" | "undo" | "cancel" | "pause" | "resume";
  status: "running" | "completed" | "stopped";
  rate: number;
  created_by: string | null;
  created_at: string;
  ended_at: string | null;
  total: number;
  done: number;
  /** The runs that needed nothing done, or were gone, when their turn came. */
  skipped: number;
  failed: number;
};

export type BulkJobList = {
  limit: number;
  offset: number;
  jobs: BulkJobInfo[];
};

/** What a job would act on. */
export type BulkPreview = {
  total: number;
  /** The newest 20 of them. */
  executions: ListedRun[];
};

/** The node is not executed. A disabled one outputs its input. */
export type Bypass = {
  reason: "disabled" | "pinned_data";
  output?: unknown;
};

/** A call has returned or failed. */
export type CallComplete = {
  seq?: number;
  executionId?: string;
  timestamp?: string;
  salt?: string;
  nodeId?: string;
  nodeType?: string;
  path?: string;
  unit?: string;
  inherited?: boolean;
  inputs?: number[];
  failed?: boolean;
  final?: boolean;
  reason?: Reason;
  permanent?: boolean;
  details?: Record<string, unknown>;
  type: "call_complete";
  result?: unknown;
  error?: string;
};

/** A call is about to be made. */
export type CallStart = {
  seq?: number;
  executionId?: string;
  timestamp?: string;
  salt?: string;
  nodeId?: string;
  nodeType?: string;
  path?: string;
  unit?: string;
  type: "call_start";
  name: string;
  attempt: number;
  atMostOnce?: boolean;
  argumentsDigest?: string;
};

export type CallbackAccepted = {
  accepted: boolean;
  duplicate: boolean;
};

export type Certificate = {
  key: string;
  notBefore: string;
  notAfter: string;
  signature: string;
  secretId: string;
  mac: string;
};

export type ChatCompletion = {
  id: string;
  created: number;
  model: string;
  object: "chat.completion";
  choices: CompletionChoice[];
};

export type ChatModel = {
  id: string;
  object: "model";
  created: number;
  owned_by: string;
};

export type ChatModelList = {
  object: "list";
  data: ChatModel[];
};

export type ChatTurn = {
  conversation_id: string;
  turn: number;
  execution_id: string;
  status: RunStatus;
  message: string | null;
  reply: string | null;
  error: string | null;
  started_at: string;
};

/** The outcome of a test of a connection or a model. */
export type Check = {
  ok: boolean;
  message: string;
  testedAt: string;
  advice?: string;
};

export type CheckList = {
  connections: Record<string, Check>;
  models: Record<string, Check>;
};

export type Checkpoint = {
  format: "sealflow-ledger/1" | "sealflow-ledger/2";
  tenantId: string;
  size: number;
  root: string;
  signedAt: string;
  keyId: string;
  ed25519: string;
  certificate?: Certificate | null;
};

export type ChildRun = {
  id: string;
  workflow_id: string | null;
  version_id: string | null;
  flow_name: string;
  flow_digest: string;
  trigger_type: string;
  status: RunStatus;
  started_by: string | null;
  started_at: string;
  completed_at: string | null;
  execution_time_ms: number | null;
  kind: "retry" | "undo" | "fork";
};

export type ChildRunList = {
  children: ChildRun[];
};

export type Choice = {
  value: string;
  label: string;
};

export type ChoiceList = {
  choices: Choice[];
};

/** The run continues with tools whose source has changed. */
export type CodeChanged = {
  seq?: number;
  executionId?: string;
  timestamp?: string;
  salt?: string;
  type: "code_changed";
  code: Record<string, string>;
};

export type CodeUsage = {
  /** The one tenant that this covers, or null for all. */
  tenant: string | null;
  /** The JSON Schema of the arguments of each of the server's tools. */
  tools: Record<string, Record<string, unknown>>;
  limits: Record<string, number>;
  savedFlows: PublishedFlow[];
  /** The compiled flows that open runs run or may call, each as its line in a trace. */
  runFlows: string[];
  openRuns: number;
};

export type Comment = {
  userId: string | null;
  comment: string;
};

export type Compilation = {
  valid: boolean;
  errors: ProblemInfo[];
  warnings: ProblemInfo[];
  metadata: FlowSize;
};

export type Compiled = {
  valid: boolean;
  errors: ProblemInfo[];
  warnings: ProblemInfo[];
  nodeCount: number;
  edgeCount: number;
};

export type CompletionChoice = {
  index: number;
  message: CompletionMessage;
  finish_reason: "stop";
};

export type CompletionError = {
  message: string;
  type: "flow_error" | "invalid_request_error" | "server_error";
  /** For a `flow_error`, the run's status. */
  code: string;
  param: null;
};

export type CompletionFailure = {
  error: CompletionError;
};

export type CompletionMessage = {
  role: "assistant";
  content: string;
};

export type Confirmation = {
  success: boolean;
  message: string;
};

export type ConnectionHeading = {
  name: string;
  kind: string;
  description: string;
};

export type ConnectionList = {
  connections: ConnectionHeading[];
};

export type ConsistencyProof = {
  from: number;
  size: number;
  proof: string[];
};

export type ContinuedBy = {
  id: string;
  kind: "retry" | "undo";
};

export type Conversation = {
  id: string;
  variables: Record<string, unknown>;
  turns: ChatTurn[];
};

export type ConversationList = {
  limit: number;
  offset: number;
  conversations: ChatTurn[];
};

export type CurrentSettings = {
  settings: TenantSettings;
  hasWebhook: boolean;
};

export type DatasetField = {
  name: string;
  type: string;
  required: boolean;
  description: string;
};

export type DatasetInfo = {
  name: string;
  description: string;
  milvus?: string | null;
  embeddingModel: string;
  dimensions: number | null;
  count: number;
  fields: DatasetField[];
  idField: string;
  vectorFields: string[];
};

export type DatasetList = {
  datasets: DatasetInfo[];
};

export type Decided = {
  success: boolean;
  approval: Approval;
  warning?: string;
};

export type DelegateList = {
  users: string[];
};

export type Delegated = {
  success: boolean;
  request: Approval | InputRequest;
};

export type DeliveryAccepted = {
  accepted: boolean;
  executionId: string;
  workflowId: string;
  workflowName: string;
  statusUrl: string;
};

export type DeliveryFailed = {
  error: string;
  executionId: string;
};

export type DeliveryPublished = {
  accepted: boolean;
  duplicate: boolean;
  eventId: string;
};

export type Difference = {
  path: string[];
  change: "added" | "removed" | "changed" | "reordered";
  from?: unknown;
  to?: unknown;
};

export type DocumentAdded = {
  success: boolean;
  chunksIngested: number;
  collection: string;
  sources: AddedSource[];
  executionId: string;
};

export type DocumentInfo = {
  source: string;
  digest: string;
  status: "ingesting" | "ready";
  chunks: number;
  chunksDone: number;
  updatedAt: string;
};

export type DocumentList = {
  documents: DocumentInfo[];
  total: number;
};

export type DryRun = {
  valid: boolean;
  errors: ProblemInfo[];
  warnings: ProblemInfo[];
  nodeChecks: Record<string, NodeCheck>;
  compilation: Findings;
};

/** A connection along which one node's output reaches another node. */
export type Edge = {
  source: string;
  target: string;
  branch?: string | null;
  onError?: boolean;
  carries?: string | null;
  name?: string | null;
  label?: string | null;
};

/** The effect has happened. */
export type EffectConfirmed = {
  seq?: number;
  executionId?: string;
  timestamp?: string;
  salt?: string;
  nodeId?: string;
  nodeType?: string;
  path?: string;
  type: "effect_confirmed";
  effect: string;
  output: unknown;
};

/** An effect of the parent, whose idempotency key the fork keeps. */
export type EffectInherited = {
  seq?: number;
  executionId?: string;
  timestamp?: string;
  salt?: string;
  forNode?: string;
  parentSeq?: number;
  ended?: string;
  inputs?: number[];
  argumentsDigest?: string;
  output?: unknown;
  fallbackResult?: unknown;
  error?: string;
  type: "effect_inherited";
  /** The parent has done the effect, and answers for it still. */
  standing?: boolean;
  /** The effect's outcome is unknown. */
  unknown?: boolean;
  origin?: unknown[];
  site?: string | null;
  result?: unknown;
};

/** This attempt at the effect has changed nothing. */
export type EffectRefused = {
  seq?: number;
  executionId?: string;
  timestamp?: string;
  salt?: string;
  nodeId?: string;
  nodeType?: string;
  path?: string;
  type: "effect_refused";
  effect: string;
};

/** The policy allows an effect, which is about to be attempted with these arguments. */
export type EffectRequested = {
  seq?: number;
  executionId?: string;
  timestamp?: string;
  salt?: string;
  nodeId?: string;
  nodeType?: string;
  path?: string;
  type: "effect_requested";
  /** `tool` is a Python function, and `connector` any other tool. */
  via?: "tool" | "connector" | "http" | "model" | "sql" | "smtp" | "node";
  tool?: string;
  /** The call whose result is the effect's. Without it, that is the node's. */
  call?: string;
  policyVersion?: number;
  /** The requests by which people have allowed it. */
  approvals?: string[];
  /** The tool's types have changed an argument from what the flow gave. */
  converted?: boolean;
  /** Its idempotency key. */
  effectKey?: string;
  /** The operator, MCP server or agent that the tool belongs to. */
  source?: string;
  host?: string;
  model?: string;
  /** As they are sent, and masked. They are left out if they are over the limit on a value. */
  arguments?: unknown;
  /** Stand for members of the arguments that are large, or that an earlier event holds. */
  references?: Record<string, unknown>[];
  /** The key of the effect that this one undoes. */
  undoes?: string;
};

export type ErasedRun = {
  executionId: string;
  events: number;
};

export type ErasureReport = {
  deletedFiles: string[];
  keptFiles: string[];
  erased: ErasedRun[];
  stillPublic: string[];
  notInArchive: string[];
  /** The run that this one retries or undoes. It had the same data, and this erasure does not reach it. */
  retryOf: string | null;
};

/** Why a request was refused. */
export type Error = {
  error: string;
  /** The explanation, where `error` is a code. */
  message?: string;
  errors?: ProblemInfo[];
  warnings?: ProblemInfo[];
};

/** One level of a ladder: who is added when the level before it runs out of time. */
export type Escalation = {
  /** User ids. */
  to?: string[];
  groups?: string[];
  /** Their time. Without it, they have no deadline. */
  timeout?: number | string | null;
};

export type EventAccepted = {
  eventId: string;
  duplicate: boolean;
  executions: StartedRun[];
  refusals: RefusedRun[];
  accepted: boolean;
};

export type EventReceipt = {
  eventId: string;
  duplicate: boolean;
  executions: StartedRun[];
  refusals: RefusedRun[];
};

/** The published event or the callback has arrived. */
export type EventReceived = {
  seq?: number;
  executionId?: string;
  timestamp?: string;
  salt?: string;
  nodeId?: string;
  nodeType?: string;
  path?: string;
  unit?: string;
  type: "event_received";
  event: Record<string, unknown>;
};

/** The node waits for a published event, or for a callback. */
export type EventWait = {
  seq?: number;
  executionId?: string;
  timestamp?: string;
  salt?: string;
  nodeId?: string;
  nodeType?: string;
  path?: string;
  unit?: string;
  wakeAt?: string;
  type: "event_wait";
  event: string;
  correlationKey: string;
  lookBackSeconds: number;
  /** Only a call to a callback address ends the wait. The key is the placeholder of that address's token. */
  callback?: boolean;
};

/** The run has left the queue. */
export type ExecutionAdmitted = {
  seq?: number;
  executionId?: string;
  timestamp?: string;
  salt?: string;
  type: "execution_admitted";
};

/** The run has ended because it was cancelled. */
export type ExecutionCancelled = {
  seq?: number;
  executionId?: string;
  timestamp?: string;
  salt?: string;
  type: "execution_cancelled";
  /** What has become of the effects that have an undo, if there were any. */
  effects?: "undone" | "standing";
  reason: Reason;
  inputs: number[];
  error: string | null;
};

/** The run has ended with an output. */
export type ExecutionComplete = {
  seq?: number;
  executionId?: string;
  timestamp?: string;
  salt?: string;
  type: "execution_complete";
  /** The `seq` of each event that the output came from. */
  inputs: number[];
  output: unknown;
};

/** The run has failed. */
export type ExecutionError = {
  seq?: number;
  executionId?: string;
  timestamp?: string;
  salt?: string;
  type: "execution_error";
  reason?: Reason;
  errorNodeId?: string | null;
  /** What has become of the effects that have an undo, if there were any. */
  effects?: "undone" | "standing";
  inputs?: number[];
  error?: string | null;
  /** What a flow of Python classes had produced by then. */
  output?: unknown;
};

/** The run is a fork of another, or continues it. */
export type ExecutionForked = {
  seq?: number;
  executionId?: string;
  timestamp?: string;
  salt?: string;
  type: "execution_forked";
  parentId: string;
  parentContentHash: string;
  fromNode?: string;
  /** The run takes the parent's place: to finish its work, or only to undo it. */
  continuation?: "retry" | "undo";
  by?: Record<string, unknown>;
  /** What that person said of each effect whose outcome was unknown. */
  happened?: Record<string, boolean>;
};

/** Some of the flow's labels have got their values, or a node has set some. */
export type ExecutionLabelled = {
  seq?: number;
  executionId?: string;
  timestamp?: string;
  salt?: string;
  nodeId?: string;
  nodeType?: string;
  path?: string;
  type: "execution_labelled";
  /** The `seq` of each event that a value came from. */
  inputs: number[];
  /** In a retry or an undo, the parent's event that it is a copy of. */
  parentSeq?: number;
  labels: Record<string, string>;
};

/** Nothing starts until the run is resumed. With a `nodeId`, only that node waits. */
export type ExecutionPaused = {
  seq?: number;
  executionId?: string;
  timestamp?: string;
  salt?: string;
  nodeId?: string;
  nodeType?: string;
  path?: string;
  type: "execution_paused";
  reason: Reason;
  approvalId?: string;
  requestId?: string;
  resumeAt?: string;
  by?: Record<string, unknown>;
};

/** The run is queued under a concurrency limit. */
export type ExecutionQueued = {
  seq?: number;
  executionId?: string;
  timestamp?: string;
  salt?: string;
  type: "execution_queued";
};

/** The run, or the node that waited, goes on. */
export type ExecutionResumed = {
  seq?: number;
  executionId?: string;
  timestamp?: string;
  salt?: string;
  nodeId?: string;
  nodeType?: string;
  path?: string;
  type: "execution_resumed";
  reason?: Reason;
  unit?: string;
  approvalId?: string;
  requestId?: string;
  resumeInput?: unknown;
  by?: Record<string, unknown>;
};

/** No worker has the code that the run's next node needs. */
export type ExecutionStalled = {
  seq?: number;
  executionId?: string;
  timestamp?: string;
  salt?: string;
  type: "execution_stalled";
  needs: string;
};

/** The run is accepted. */
export type ExecutionStart = {
  seq?: number;
  executionId?: string;
  timestamp?: string;
  salt?: string;
  type: "execution_start";
  /** The version of the scheduler's rules. */
  semantics?: number;
  /** The release that accepted the run. The flow holds the `version` of each node's type. */
  release?: string;
  /** Hex SHA-256 of the flow's attachment. */
  flowDigest?: string;
  input?: unknown;
  startedBy?: Record<string, unknown>;
  trigger?: string;
  triggerData?: Record<string, unknown>;
  /** The saved flow and its version. */
  workflow?: Record<string, unknown>;
  /** The random value from which the run's idempotency keys are made. */
  nonce?: string;
  /** The run that this one retries or undoes. */
  retryOf?: string;
  /** The `nonce` of the first of the runs that this one continues. */
  keySalt?: string;
  /** The digest of each tool's source. */
  code?: Record<string, string>;
  /** The `code` of the first of the runs that this one retries or undoes. */
  earlierCode?: Record<string, string>;
  mutatingTools?: string[];
  /** The digest of each flow that the run calls, by name. */
  subflows?: Record<string, string>;
  warnings?: string[];
  /** The digest of the request that started the run under an idempotency key. Only that request may reuse the key. */
  requestDigest?: string;
  /** Who started the runs that this one continues. */
  earlierStarters?: string[];
  /** The run's starter may not see everything of the tenant. */
  limitedSight?: boolean | string;
  system?: Record<string, unknown>;
  /** The earlier messages of the run's conversation. */
  history?: Record<string, unknown>[];
  variables?: Record<string, unknown>;
  /** The labels that the starter gave. */
  labels?: Record<string, string>;
  /** Among queued runs, a higher one is admitted first. */
  priority?: number;
  /** The run stays queued until this time. */
  startAt?: string;
  /** Runs of one flow with the same key share its concurrency limit. */
  concurrencyKey?: string;
  /** In a trial of one node, the values that stand in for the nodes before it. */
  given?: unknown[];
};

/** No further node starts, and those that are running are stopped. */
export type ExecutionStopping = {
  seq?: number;
  executionId?: string;
  timestamp?: string;
  salt?: string;
  type: "execution_stopping";
  reason: Reason;
  error?: string;
  by?: Record<string, unknown>;
};

/** The run will not complete, so its effects are undone, the last first. Nothing interrupts that. */
export type ExecutionUndoing = {
  seq?: number;
  executionId?: string;
  timestamp?: string;
  salt?: string;
  type: "execution_undoing";
  count: number;
};

export type ExportVerdict = {
  valid: boolean;
  checkpoint: Checkpoint;
  since: string;
  before: string;
  traces: number;
  facts: string[];
  limits: string[];
  findings: string[];
  open: string[];
  endedLater: string[];
  redacted: string[];
  missing: string[];
};

export type FailureGroup = {
  /** The filter `cause` lists these runs. It is null for runs whose error is erased, or whose journal is damaged. */
  cause: string | null;
  count: number;
  error: string | null;
  error_node_id: string | null;
  /** The run that `error` is from. */
  newest: RunHeading;
};

/** What is tried when the retries are used up: another node, which is the last of the bodies, or else a value. */
export type Fallback = {
  nodeId?: string | null;
  value?: unknown;
  continues?: boolean;
  propagatesError?: boolean;
};

/** An upload has `createdBy`. A file that a run saved has `executionId`, and what its node said about it. */
export type FileInfo = {
  fileId: string;
  name: string;
  mimeType: string;
  sizeBytes: number;
  digest: string;
  url: string;
  createdAt: string;
  createdBy?: string | null;
  executionId?: string;
  title?: string;
  description?: string;
  tags?: string[];
  kind?: string;
};

export type FileList = {
  files: FileInfo[];
  total: number;
};

export type Findings = {
  valid: boolean;
  errors: ProblemInfo[];
  warnings: ProblemInfo[];
};

/** A whole flow: its top graph, its declared inputs, its variables and its rules. */
export type Flow = {
  name: string;
  graph: Graph;
  inputs?: Input[];
  closed?: boolean;
  takesObject?: boolean;
  secretsTag?: string | null;
  savedAs?: string | null;
  calledAs?: string | null;
  variables?: Record<string, unknown>;
  chatVariables?: Record<string, Variable>;
  fuse?: boolean;
  rules?: Record<string, unknown>;
};

/** The line that stands for a flow in a trace. */
export type FlowAttachment = {
  type: "flow";
  version: number;
  flow: Flow;
};

/** An exported flow. Of its details, only those that were set are present. */
export type FlowExport = {
  slug: string;
  name: string;
  description?: string | null;
  tags?: string[];
  category?: string | null;
  icon?: string | null;
  color?: string | null;
  is_template?: boolean;
  is_public?: boolean;
  visibility?: "private" | "team" | "public" | null;
  group_id?: string | null;
  triggers?: unknown;
  meta?: Record<string, unknown> | null;
  default_inputs?: unknown;
  definition: Record<string, unknown>;
};

export type FlowForm = {
  name: string;
  description: string | null;
  version: number;
  schema: JsonSchema;
};

/** A saved flow, at one of its versions. */
export type FlowInfo = {
  description: string | null;
  tags: string[];
  category: string | null;
  icon: string | null;
  color: string | null;
  is_template: boolean;
  is_public: boolean;
  visibility: "private" | "team" | "public" | null;
  group_id: string | null;
  triggers: unknown;
  meta: Record<string, unknown> | null;
  default_inputs: unknown;
  nodes?: unknown;
  edges?: unknown;
  id: string;
  name: string;
  slug: string;
  user_id: string | null;
  definition: Record<string, unknown>;
  version: number;
  version_id: string;
  active_version: number;
  latest_version: number;
  is_active: boolean;
  published: boolean;
  status: "active" | "draft";
  executionCount: number;
  lastExecutedAt: string | null;
  created_at: string;
  updated_at: string;
};

export type FlowList = {
  limit: number;
  offset: number;
  total: number;
  workflows: FlowInfo[];
};

export type FlowSaved = {
  success: boolean;
  workflow: FlowInfo;
  valid: boolean;
  errors: ProblemInfo[];
  warnings: ProblemInfo[];
};

export type FlowSize = {
  nodeCount: number;
  edgeCount: number;
};

export type FlowSwitched = {
  success: boolean;
  workflow: FlowInfo;
};

export type FlowVersion = {
  id: string;
  workflow_id: string;
  version: number;
  definition: Record<string, unknown>;
  triggers: unknown;
  settings: unknown;
  changelog: string | null;
  is_active: boolean;
  status: "published" | "draft";
  published_at: string | null;
  created_by: string | null;
  created_at: string;
};

export type ForkPlanned = {
  /** Null in a dry run. */
  executionId: string | null;
  parentId: string;
  repeats: Repeat[];
};

export type Forked = {
  executionId: string;
  parentId: string;
};

/** Nodes and the edges between them: a whole flow, or the body of one node. */
export type Graph = {
  nodes: Node[];
  edges: Edge[];
  outputs?: string[];
  result?: "end" | "keyed" | "sinks";
  isolated?: boolean;
  inTurn?: boolean;
  givesUp?: boolean;
  jumps?: boolean;
  sharesMessages?: boolean;
};

export type GraphRunResult = {
  run_id: string;
  executionId: string;
  flow_type: string;
  status: RunStatus;
  error: string | null;
  error_node_id: string | null;
  waiting_for: (Approval | InputRequest | AwaitedEvent)[];
  results: unknown;
};

export type Health = {
  status: "ok";
  service: "sealflow";
};

/** A REST service, for operators and `k8s_sandbox_run`. */
export type HttpConnection = {
  kind?: "http";
  description?: string;
  auth?: Bearer | Basic | ApiKey | OAuth2 | null;
  /** Sent with every request, and kept secret. */
  headers?: Record<string, string>;
  /** Sent with every request, and not secret. */
  plainHeaders?: Record<string, string>;
  /** Certificates in PEM, which replace the system's certificate authorities. */
  caCertificate?: string | null;
  baseUrl: string;
};

export type InclusionProof = {
  index: number;
  size: number;
  entry: string;
  proof: string[];
};

/** One declared member of a run's input. */
export type Input = {
  name: string;
  node: string;
  schema?: Record<string, unknown>;
  required?: boolean;
  filled?: boolean;
  default?: unknown;
  casts?: boolean;
};

/** A request for values has run out of time, and further people may answer. */
export type InputEscalated = {
  seq?: number;
  executionId?: string;
  timestamp?: string;
  salt?: string;
  nodeId?: string;
  nodeType?: string;
  path?: string;
  unit?: string;
  level?: number;
  escalateTo?: string[];
  groups?: string[];
  type: "input_escalated";
  requestId?: string;
};

/** A person has answered a request for values. */
export type InputReceived = {
  seq?: number;
  executionId?: string;
  timestamp?: string;
  salt?: string;
  nodeId?: string;
  nodeType?: string;
  path?: string;
  unit?: string;
  type: "input_received";
  requestId?: string;
  values: unknown;
  by: Record<string, unknown>;
};

export type InputRequest = {
  id: string;
  workflowId: string | null;
  workflowName: string;
  executionId: string;
  nodeId: string;
  path: string;
  status: "pending" | "approved" | "rejected" | "provided" | "expired" | "cancelled";
  startedBy: string | null;
  createdAt: string;
  expiresAt: string | null;
  dueAt: string | null;
  escalatesAt: string | null;
  escalationLevel: number;
  escalatedTo: string[];
  reminders: number;
  history: RequestEvent[];
  allowDelegation: boolean;
  delegations: Record<string, string>;
  waitingForUsers: string[];
  waitingForGroups: string[];
  toolName: string | null;
  arguments: unknown;
  kind: "input";
  requestId: string;
  title: string | null;
  description: string | null;
  schema: JsonSchema | null;
  fields: Record<string, unknown>[] | null;
  assignTo: string[] | null;
  channel: string | null;
  values: unknown;
  providedBy: string | null;
};

export type InputRequestList = {
  limit: number;
  offset: number;
  total: number;
  requests: InputRequest[];
};

/** Digests of the items that a loop of the parent has had, by which the fork recognises them. */
export type ItemsInherited = {
  seq?: number;
  executionId?: string;
  timestamp?: string;
  salt?: string;
  type: "items_inherited";
  inputs: number[];
  site: string;
  itemDigests: unknown[][];
};

/** The Model Context Protocol defines its `result` and its `error`. */
export type JsonRpcReply = {
  jsonrpc: "2.0";
  id: string | number | null;
  result?: Record<string, unknown>;
  error?: Record<string, unknown>;
};

export type KeyList = {
  keys: PublishedKey[];
};

export type KeyRotated = {
  success: boolean;
  rotated: number;
};

/** A knowledge base. One that a run created has no settings of its own. */
export type KnowledgeBaseInfo = {
  name: string;
  description: string;
  milvus?: string | null;
  embeddingModel: string;
  dimensions: number | null;
  count: number;
  chunkSize?: number;
  chunkOverlap?: number;
};

export type KnowledgeBaseList = {
  knowledgeBases: KnowledgeBaseInfo[];
};

export type LedgerAnswer = {
  question: Question;
  verdict: ExportVerdict;
  matched: number;
  unreadable: number;
  effects: ListedEffect[];
};

export type LedgerStamp = {
  size: number;
  root: string;
  /** By the authority's clock. */
  stampedAt: string;
};

/** An effect, or a run or an effect of which it cannot be told whether the question asks for it. */
export type ListedEffect = {
  runId: string;
  unreadable?: string | null;
  at?: string | null;
  node?: string | null;
  event?: number | null;
  via?: string | null;
  target?: string | null;
  arguments?: unknown;
  outcome?: string | null;
  undo?: string | null;
  undoneAt?: string | null;
  undoRunId?: string | null;
  approvers?: string[];
  signedBy?: string[];
  earlierApprovers?: string[];
  startedBy?: string[];
  policyVersion?: number | null;
  runState?: "open" | "sealed" | null;
  alsoIn?: string[];
  stampedBy?: string | null;
  key?: string | null;
};

export type ListedRun = {
  id: string;
  workflow_id: string | null;
  version_id: string | null;
  flow_name: string;
  flow_digest: string;
  trigger_type: string;
  status: RunStatus;
  started_by: string | null;
  started_at: string;
  completed_at: string | null;
  execution_time_ms: number | null;
  input: unknown;
  trigger_data: unknown;
  output: unknown;
  error: string | null;
  error_node_id: string | null;
  cost: number | null;
  usage: TokenUsage;
  labels: Record<string, string>;
  continued_by: ContinuedBy | null;
  /** The members whose values are too large for a list. */
  omitted: string[];
};

export type LogEntry = {
  id: number;
  execution_id: string;
  node_id: string | null;
  level: "debug" | "info" | "warn" | "error";
  message: string;
  data: Record<string, unknown>;
  trace_id: string;
  span_id: string;
  timestamp: string;
};

/** An MCP server: a command that speaks over stdio, or a URL. */
export type McpConnection = {
  kind?: "mcp";
  description?: string;
  auth?: Bearer | Basic | ApiKey | OAuth2 | null;
  /** Sent with every request, and kept secret. */
  headers?: Record<string, string>;
  /** Sent with every request, and not secret. */
  plainHeaders?: Record<string, string>;
  /** Certificates in PEM, which replace the system's certificate authorities. */
  caCertificate?: string | null;
  command?: string | null;
  args?: string[];
  cwd?: string | null;
  /** Variables of the command, kept secret. */
  env?: Record<string, string>;
  /** Variables of the command that are not secret. */
  plainEnv?: Record<string, string>;
  url?: string | null;
  /** For a URL: streamable HTTP, or the older SSE. */
  transport?: "http" | "sse";
  /** For starting, and for each call. */
  timeoutMs?: number | string;
  /** Believe what the server says is read-only, which needs no sign-off, or idempotent. */
  trustAnnotations?: boolean;
  /** Names, or patterns with `*`. */
  readOnlyTools?: string[];
  /** Tools that change things, yet need no sign-off. */
  unattendedTools?: string[];
};

export type Me = {
  tenant: string;
  userId: string | null;
  email: string | null;
  roles: string[];
  groups: string[];
};

export type Method = {
  name: string;
  description?: string;
  inputSchema?: Record<string, unknown>;
  outputSchema?: Record<string, unknown>;
  request: Request;
  /** The output for a status, such as `404` or `2xx`. Otherwise a success gives its body. */
  responses?: Record<string, unknown>;
  /** By default, true for GET and HEAD. */
  readOnly?: boolean | null;
  /** Sending it twice does no more than sending it once. */
  idempotent?: boolean;
  /** When a write needs sign-off. */
  confirm?: "always" | "agents" | "never";
  /** For each request. */
  timeoutMs?: number | string;
  /** After a passing fault, where repeating is safe. */
  retries?: number;
};

export type ModelList = {
  models: NamedModel[];
  default: string | null;
  providers: string[];
};

export type ModelSaved = {
  success: boolean;
  model: NamedModel;
};

/** What one request to a model used. Both are null where that is unknown. */
export type ModelUsage = {
  seq?: number;
  executionId?: string;
  timestamp?: string;
  salt?: string;
  nodeId?: string;
  nodeType?: string;
  path?: string;
  type: "model_usage";
  unit: string;
  provider: string | null;
  model: string;
  usage: Record<string, number> | null;
  cost: number | null;
  /** The name that was asked for, if the reply gave another. */
  requestedModel?: string;
  failed?: boolean;
};

export type MysqlConnection = {
  kind?: "mysql";
  description?: string;
  host: string;
  port?: number;
  /** For Oracle, the service name. */
  database: string;
  user: string;
  password: string;
  sslMode?: "disable" | "require" | "verify-full";
  /** Certificates in PEM, which replace the system's certificate authorities. */
  caCertificate?: string | null;
  /** For connecting, and for each statement. */
  timeoutMs?: number | string;
  /** The most sessions that one worker opens. */
  poolSize?: number;
  /** What flows may call: whole packages (on PostgreSQL, schemas), or `package.procedure`. */
  procedures?: string[];
  /** Those of them that may be called again after a crash, as a second call changes nothing more. */
  idempotentProcedures?: string[];
};

/** Only administrators see the optional members, and of those only the ones that were set. */
export type NamedModel = {
  name: string;
  provider: string;
  model: string;
  hasKey?: boolean;
  url?: string;
  wholeUrl?: boolean;
  api?: string;
  stream?: boolean;
  secret?: string;
  apiVersion?: string;
  project?: string;
  region?: string;
  oci?: Record<string, unknown>;
  parameters?: Record<string, unknown>;
  timeoutSeconds?: number;
  certificates?: Record<string, unknown>;
};

/** The node asks a person for values. */
export type NeedsInput = {
  seq?: number;
  executionId?: string;
  timestamp?: string;
  salt?: string;
  nodeId?: string;
  nodeType?: string;
  path?: string;
  unit?: string;
  wakeAt?: string;
  expiresAt?: string;
  toolName?: string;
  arguments?: unknown;
  escalatesAfter?: number[];
  ladder?: Record<string, unknown>[];
  remindEvery?: number;
  maxReminders?: number;
  dueAfter?: number;
  allowDelegation?: boolean;
  notify?: string[];
  type: "needs_input";
  requestId?: string;
  title?: string;
  description?: string;
  fields?: Record<string, unknown>[];
  schema?: Record<string, unknown>;
  assignTo?: string[];
  channel?: string;
};

/** One node of a graph: its type, settings and policy, and what the readers and the compiler derived for it. */
export type Node = {
  id: string;
  type: string;
  settings?: Record<string, unknown>;
  label?: string | null;
  policy?: Policy;
  bodies?: Graph[];
  undo?: Graph | null;
  reads?: Record<string, string>;
  bindings?: Record<string, string>;
  writes?: Record<string, string>;
  takesTurns?: boolean;
  inputVariables?: Record<string, unknown>;
  lateSettings?: Record<string, string>;
  secrets?: string[];
  tools?: string[];
  optionalTools?: string[];
  primary?: string | null;
  forwards?: boolean;
  settles?: boolean;
  requiresAll?: boolean;
  refusal?: string | null;
  converses?: boolean;
  bypass?: Bypass | null;
  step?: string;
  version?: number;
  sensitive?: string[];
};

/** The same stream, with thinking, in the form of Anthropic's Messages API. */
export type NodeCanonical = {
  seq?: number;
  executionId?: string;
  timestamp?: string;
  salt?: string;
  nodeId?: string;
  nodeType?: string;
  path?: string;
  call?: string;
  attempt?: number;
  type: "node_canonical";
  canonical: Record<string, unknown>;
};

export type NodeCatalog = {
  types: PaletteEntry[];
  common: JsonSchema;
  document: JsonSchema;
  /** The `triggerConfig` of each type of trigger that has one. */
  triggers: Record<string, JsonSchema>;
};

export type NodeCheck = {
  ready: boolean;
  issues: ProblemInfo[];
  type: string;
};

/** The node has finished. */
export type NodeComplete = {
  seq?: number;
  executionId?: string;
  timestamp?: string;
  salt?: string;
  nodeId?: string;
  nodeType?: string;
  path?: string;
  inherited?: boolean;
  inputs?: number[];
  type: "node_complete";
  /** The branch that the node chose. */
  branch?: string;
  attempts?: number;
  /** The time since the node's last `node_start` or `node_resume`, so earlier attempts and waits are not in it. */
  executionTimeMs?: number;
  /** The node's function was not called, for the `reason` given. */
  skipped?: boolean;
  reason?: Reason;
  output?: unknown;
};

/** The node has failed for good. */
export type NodeFailed = {
  seq?: number;
  executionId?: string;
  timestamp?: string;
  salt?: string;
  nodeId?: string;
  nodeType?: string;
  path?: string;
  inherited?: boolean;
  inputs?: number[];
  status?: unknown;
  code?: unknown;
  retryAfter?: number;
  failedAssertion?: string;
  raw?: string;
  findings?: unknown[];
  deniedSecrets?: string[];
  failedUnits?: string[];
  namespace?: string;
  applied?: unknown[];
  events?: unknown[];
  logs?: Record<string, unknown>;
  errorReason?: string;
  details?: Record<string, unknown>;
  stack?: string;
  type: "node_error";
  attempts?: number;
  reason?: Reason;
  resultBytes?: number;
  /** Hex SHA-256 of the JSON of a result that was dropped. */
  resultDigest?: string;
  /** The node was stopped while it ran. Its outcome is unknown, but it may be retried under the same key. */
  repeatable?: boolean;
  error?: string;
};

/** The node has failed, and its fallback's result replaces its own. */
export type NodeFallback = {
  seq?: number;
  executionId?: string;
  timestamp?: string;
  salt?: string;
  nodeId?: string;
  nodeType?: string;
  path?: string;
  inherited?: boolean;
  inputs?: number[];
  type: "node_fallback";
  attempts?: number;
  reason?: Reason;
  error?: string;
  fallbackResult?: unknown;
};

export type NodeOutcome = {
  status: "completed" | "failed" | "failed_with_fallback";
  nodeType: string;
  input: unknown;
  output: unknown;
  error: string | null;
  duration: number | null;
  omitted?: string[];
  cost?: number | null;
  usage?: TokenUsage;
};

/** The node reports its progress. */
export type NodeProgress = {
  seq?: number;
  executionId?: string;
  timestamp?: string;
  salt?: string;
  nodeId?: string;
  nodeType?: string;
  path?: string;
  type: "node_progress";
  call?: string;
  eventType?: string;
  payload?: Record<string, unknown>;
  /** The start or the end of one agent. */
  event?: Record<string, unknown>;
};

/** A worker has claimed a node again, after a wait or a retry. */
export type NodeResume = {
  seq?: number;
  executionId?: string;
  timestamp?: string;
  salt?: string;
  nodeId?: string;
  nodeType?: string;
  path?: string;
  type: "node_resume";
  worker: string;
  attempt: number;
};

export type NodeRetried = {
  newExecutionId: string;
};

/** An attempt has failed or was lost, and another follows. */
export type NodeRetry = {
  seq?: number;
  executionId?: string;
  timestamp?: string;
  salt?: string;
  nodeId?: string;
  nodeType?: string;
  path?: string;
  wakeAt?: string;
  type: "node_retry";
  attempt: number;
  /** In milliseconds. */
  delay: number;
  unit?: string;
  reason?: Reason;
  error?: string;
};

export type NodeSchema = {
  type: string;
  version: number;
  aliases: string[];
  group: string;
  kind: "pure" | "effect" | "wait";
  description: string;
  ports: string[];
  primary: string | null;
  assertions: string[];
  settings: JsonSchema;
};

export type NodeSchemaList = {
  schemas: NodeSchema[];
  count: number;
  types: string[];
  aiPromptFragment: string;
};

/** No branch that was taken leads to the node. */
export type NodeSkipped = {
  seq?: number;
  executionId?: string;
  timestamp?: string;
  salt?: string;
  nodeId?: string;
  nodeType?: string;
  path?: string;
  type: "node_skipped";
};

/** A worker has claimed a node. An effect begins only once this is on disk. */
export type NodeStart = {
  seq?: number;
  executionId?: string;
  timestamp?: string;
  salt?: string;
  nodeId?: string;
  nodeType?: string;
  path?: string;
  type: "node_start";
  worker: string;
  /** The `seq` of each event that it takes a value from. */
  inputs: number[];
  atMostOnce?: boolean;
  argumentsDigest?: string;
};

/** More of a model's text. */
export type NodeStream = {
  seq?: number;
  executionId?: string;
  timestamp?: string;
  salt?: string;
  nodeId?: string;
  nodeType?: string;
  path?: string;
  call?: string;
  attempt?: number;
  type: "node_stream";
  delta: string;
};

/** The node holds no worker until one of these units is settled. */
export type NodeWaiting = {
  seq?: number;
  executionId?: string;
  timestamp?: string;
  salt?: string;
  nodeId?: string;
  nodeType?: string;
  path?: string;
  type: "node_waiting";
  units: string[];
  /** Any unit will do, once more than this many have been settled. */
  after?: number;
  /** The node is held: this worker's code does not fit the run, so the node waits for another worker. */
  needs?: string;
};

/** Something that did not fail the node, and that a person should know. */
export type NodeWarning = {
  seq?: number;
  executionId?: string;
  timestamp?: string;
  salt?: string;
  nodeId?: string;
  nodeType?: string;
  path?: string;
  type: "node_warning";
  message: string;
};

export type NodeWithLog = {
  status: "completed" | "failed" | "failed_with_fallback";
  nodeType: string;
  input: unknown;
  output: unknown;
  error: string | null;
  duration: number | null;
  omitted?: string[];
  cost?: number | null;
  usage?: TokenUsage;
  logs: LogEntry[];
};

export type NotReady = {
  database: boolean;
  temporal: boolean;
  failing_loops: string[];
  stuck_threads: number;
  error: string;
};

/** The client credentials grant. */
export type OAuth2 = {
  type?: "oauth2";
  tokenUrl: string;
  clientId: string;
  clientSecret: string;
  scopes?: string[];
  /** The service that the token is for, where the issuer asks. */
  resource?: string | null;
};

export type OneApproval = {
  approval: Approval;
};

export type OneBulkJob = {
  job: BulkJobInfo;
};

export type OneConnection = {
  name: string;
  connection: AnyConnection;
};

export type OneConversation = {
  limit: number;
  offset: number;
  total: number;
  conversation: Conversation;
};

export type OneDataset = {
  dataset: DatasetInfo;
};

export type OneFile = {
  file: FileInfo;
};

export type OneFlow = {
  workflow: FlowInfo;
};

export type OneGraph = {
  graph: Graph;
  form: JsonSchema;
};

export type OneInputRequest = {
  request: InputRequest;
};

export type OneKnowledgeBase = {
  knowledgeBase: KnowledgeBaseInfo;
};

export type OneOperator = {
  name: string;
  operator: Operator;
};

export type OneRun = {
  execution: RunSummary;
};

export type OneSchedule = {
  schedule: ScheduleInfo;
};

export type OneSecret = {
  secret: Secret;
};

export type OneVersion = {
  version: FlowVersion;
};

export type OpenApi = {
  openapi: string;
  info: Record<string, unknown>;
  paths: Record<string, Record<string, unknown>>;
  components: Record<string, Record<string, unknown>>;
};

export type Operator = {
  description?: string;
  /** The name of an `http` connection. */
  connection: string;
  /** Tells a viewer how to draw its results. By default, its name. */
  pluginId?: string | null;
  methods: Method[];
};

export type OperatorHeading = {
  name: string;
  description: string;
  connection: string;
  pluginId: string | null;
  methods: string[];
};

export type OperatorImported = {
  name: string;
  operator: Operator;
  skipped: Record<string, string>;
};

export type OperatorList = {
  operators: OperatorHeading[];
};

export type OracleConnection = {
  kind?: "oracle";
  description?: string;
  host: string;
  port?: number;
  /** For Oracle, the service name. */
  database: string;
  user: string;
  password: string;
  sslMode?: "disable" | "require" | "verify-full";
  /** Certificates in PEM, which replace the system's certificate authorities. */
  caCertificate?: string | null;
  /** For connecting, and for each statement. */
  timeoutMs?: number | string;
  /** The most sessions that one worker opens. */
  poolSize?: number;
  /** What flows may call: whole packages (on PostgreSQL, schemas), or `package.procedure`. */
  procedures?: string[];
  /** Those of them that may be called again after a crash, as a second call changes nothing more. */
  idempotentProcedures?: string[];
};

export type OverdueList = {
  limit: number;
  offset: number;
  total: number;
  requests: (Approval | InputRequest)[];
};

export type Overview = {
  /** The 20 most frequent causes. */
  failures: FailureGroup[];
  failed: number;
  failed_capped: boolean;
  stuck: StuckRun[];
  /** Runs that an earlier release stored are still being indexed. Ask again. */
  incomplete: boolean;
};

export type PaletteEntry = {
  type: string;
  version: number;
  aliases: string[];
  group: string;
  kind: "pure" | "effect" | "wait";
  description: string;
  ports: string[];
  primary: string | null;
  assertions: string[];
  settings: JsonSchema;
  starts: boolean;
  chooses: boolean;
  /** Its edges carry its input, and not its output. */
  forwards: boolean;
  /** The settings in which `{{` is not a template. */
  literal: string[];
};

export type ParsedFile = {
  document: unknown;
};

export type Passage = {
  content: string;
  score: number;
  kind: string;
  collection: string;
  source: string;
  place: string;
  digest: string;
  metadata: Record<string, unknown>;
};

export type PassageList = {
  results: Passage[];
  resultCount: number;
};

/** What happens when a node is slow or fails. */
export type Policy = {
  retry?: Retry | null;
  timeoutMs?: number | null;
  onError?: "continue" | "route" | "stop";
  atMostOnce?: boolean;
  queue?: string | null;
  fallback?: Fallback | null;
  breaker?: Breaker | null;
  onFailure?: "hold" | "undo" | null;
};

export type PolicyHistory = {
  /** Newest first. It is empty for a tenant that has never had a policy. */
  versions: PolicyVersionInfo[];
};

export type PolicySaved = {
  policy: PolicyVersionInfo;
  /** Names in the rules that look misspelt. */
  warnings: string[];
};

export type PolicyVerdict = {
  verdict: "allowed" | "approval" | "refused";
  /** Those that apply. */
  rules: RuleOutcome[];
  warnings: string[];
};

export type PolicyVersionInfo = {
  version: number;
  text: string;
  /** The same for every copy of these rules, whatever its comments and layout. The ledger has it too. */
  digest: string;
  setBy: string | null;
  setAt: string;
};

export type PostgresConnection = {
  kind?: "postgresql";
  description?: string;
  host: string;
  port?: number;
  /** For Oracle, the service name. */
  database: string;
  user: string;
  password: string;
  sslMode?: "disable" | "require" | "verify-full";
  /** Certificates in PEM, which replace the system's certificate authorities. */
  caCertificate?: string | null;
  /** For connecting, and for each statement. */
  timeoutMs?: number | string;
  /** The most sessions that one worker opens. */
  poolSize?: number;
  /** What flows may call: whole packages (on PostgreSQL, schemas), or `package.procedure`. */
  procedures?: string[];
  /** Those of them that may be called again after a crash, as a second call changes nothing more. */
  idempotentProcedures?: string[];
  /** Of a pooler such as PgBouncer, if there is one. In `session`, procedures may commit. */
  poolMode?: "transaction" | "session";
};

/** `graph` and `form` are there unless the flow has errors. */
export type Preflight = {
  valid: boolean;
  errors: ProblemInfo[];
  warnings: ProblemInfo[];
  graph?: Graph;
  form?: JsonSchema;
  missingSecrets: string[];
};

/** One finding about a flow or an input, as JSON. */
export type ProblemInfo = {
  code: string;
  message: string;
  fix: string;
  nodeId?: string;
  edgeId?: string;
  field?: string;
};

export type ProposedDataset = {
  fields: DatasetField[];
  /** None if no column tells all records apart. */
  idField: string | null;
  count: number;
};

export type ProtectedResource = {
  resource: string;
  authorization_servers: string[];
  bearer_methods_supported: string[];
};

export type ProvidedInput = {
  status: "provided";
  values: unknown;
  providedBy: string | null;
  providedAt: string;
};

/** The service behind a built-in tool. */
export type ProviderConnection = {
  kind?: "provider";
  description?: string;
  provider: "brave" | "serper" | "tavily" | "searxng" | "jina" | "openai" | "google";
  /** Replaces the provider's own. */
  baseUrl?: string | null;
  apiKey?: string | null;
  /** Sent with every request, such as a country or a `model`. */
  options?: Record<string, string>;
};

export type PublishedFlow = {
  tenant: string;
  id: string;
  slug: string;
  name: string;
  version: number;
  definition: Record<string, unknown>;
};

export type PublishedKey = {
  keyId: string;
  algorithm: "ed25519" | "p256";
  publicKey: string;
  pem: string;
  createdAt: string;
  retiredAt: string | null;
};

/** The selectors and the condition are those of a policy's rule. With none, it asks for every effect. */
export type Question = {
  tool?: string[];
  host?: string[];
  model?: string[];
  nodeType?: string[];
  where?: string | null;
};

/** US dollars for a million tokens. */
export type Rate = {
  input: number;
  output: number;
  /** By default the same as other input. */
  cachedInput?: number | null;
};

export type Readiness = {
  ready: boolean;
  issues: ProblemInfo[];
};

export type Ready = {
  status: "ok";
  database: boolean;
  temporal: boolean;
  failing_loops: string[];
  stuck_threads: number;
};

/** Why a node or a call failed, or why a run stopped or paused. */
export type Reason = "timeout" | "limit" | "budget" | "cancelled" | "stopped" | "worker_lost" | "process_died" | "result_dropped" | "outcome_unknown" | "already_done" | "no_reply" | "not_json" | "check_undecided" | "missing_value" | "short_secret" | "rethrown" | "no_end" | "circuit_open" | "output_failed_assertion" | "output_failed_schema" | "outbound_refused" | "secret_acl_denied" | "sql_refused" | "policy_refused" | "approval_rejected" | "approval_expired" | "input_expired" | "guardrails_blocked" | "agent_turn_limit" | "agent_cost_limit" | "model_bad_key" | "model_rejected" | "model_no_quota" | "model_refused" | "model_cut_off" | "model_rate_limited" | "model_unavailable" | "model_not_configured" | "model_invalid_output" | "disabled" | "withdrawn" | "pinned_data" | "requested" | "restored" | "wait_node" | "awaiting_approval" | "awaiting_input";

export type RecordList = {
  collection: string;
  operation: string;
  results: Record<string, unknown>[];
  resultCount: number;
  /** The number of all matching records. A search does not have it. */
  count?: number;
};

export type RecordsDeleted = {
  deleted: number;
};

export type RecordsImported = {
  dataset: string;
  imported: number;
  source: string;
  digest: string;
  executionId: string;
};

export type RefusedRun = {
  workflowId: string;
  error: string;
};

export type RegisteredFlow = {
  name: string;
  description: string;
  entry_node: string;
  nodes: string[];
};

export type RegisteredFlowList = {
  flows: RegisteredFlow[];
};

/** An effect that a run has done, and that a fork of it does again. */
export type Repeat = {
  nodeId: string;
  path: string;
  /** It keeps its idempotency key, unless its arguments change. */
  sameKey: boolean;
};

export type ReplyPiece = {
  text: string;
  /** What was sent before is not part of the reply. */
  restarts: boolean;
};

/** `{{argument}}` places an argument. A member whose argument was not given is left out. */
export type Request = {
  method?: "GET" | "HEAD" | "POST" | "PUT" | "PATCH" | "DELETE";
  /** Under the connection's `baseUrl`. */
  path?: string;
  query?: Record<string, unknown>;
  /** Query parameters whose lists are joined, and not repeated. */
  separators?: Record<string, string>;
  headers?: Record<string, string>;
  body?: unknown;
  encoding?: "json" | "form" | "multipart";
};

/** The request is no longer open. The member that is named after its kind describes it. */
export type RequestClosed = {
  error: string;
  status: "pending" | "approved" | "rejected" | "provided" | "expired" | "cancelled";
  approval?: Approval;
  input?: InputRequest;
};

/** Someone hands their part in a request to another, or takes it back by naming themselves. */
export type RequestDelegated = {
  seq?: number;
  executionId?: string;
  timestamp?: string;
  salt?: string;
  nodeId?: string;
  nodeType?: string;
  path?: string;
  unit?: string;
  approvalId?: string;
  requestId?: string;
  type: "request_delegated";
  by: Record<string, unknown>;
  to: string;
  /** Their earlier delegate, who is now no longer named. */
  withdrawnFrom: string | null;
  comment: string | null;
};

/** Something that has happened to a request since it was made. */
export type RequestEvent = {
  action: "approved" | "rejected" | "answered" | "delegated" | "escalated" | "reminded";
  at: string;
  userId: string | null;
  /** The delegate, or the users who were added. */
  to: string[];
  groups: string[];
  comment: string | null;
};

export type RequestHistory = {
  limit: number;
  offset: number;
  requests: (Approval | InputRequest)[];
};

export type RequestList = {
  requests: (Approval | InputRequest)[];
};

/** Those whom a request waits for are reminded of it. */
export type RequestReminded = {
  seq?: number;
  executionId?: string;
  timestamp?: string;
  salt?: string;
  nodeId?: string;
  nodeType?: string;
  path?: string;
  unit?: string;
  approvalId?: string;
  requestId?: string;
  type: "request_reminded";
  /** Counts from 1 at each level of escalation. */
  number: number;
};

/** A node's result, copied from the parent. */
export type ResultInherited = {
  seq?: number;
  executionId?: string;
  timestamp?: string;
  salt?: string;
  forNode?: string;
  parentSeq?: number;
  ended?: string;
  inputs?: number[];
  argumentsDigest?: string;
  output?: unknown;
  fallbackResult?: unknown;
  error?: string;
  type: "result_inherited";
  forPath?: string;
  forPass?: number;
  branch?: string;
  approved?: (boolean | null)[];
  /** The node runs again, and the results after it are inherited only if it ends the same way. */
  runsAgain?: boolean;
  claim?: Record<string, unknown>;
  scope?: string;
  chance?: Record<string, unknown>;
};

/** Retry n waits `min(delay_ms * factor ** (n - 1), max_delay_ms)`, give or take a tenth. */
export type Retry = {
  maxRetries: number;
  delayMs?: number;
  factor?: number;
  maxDelayMs?: number;
  retryOn?: string[];
  skipOn?: string[];
};

export type RetryQuestions = {
  unknown: UnknownOutcome[];
};

export type RuleOutcome = {
  rule: string;
  verdict: "refused" | "approval";
  reason: string;
};

export type RunAccepted = {
  executionId: string;
  status: RunStatus;
};

export type RunCancelled = {
  success: boolean;
  executionId: string;
  engineAborted: boolean;
};

export type RunHeading = {
  id: string;
  workflow_id: string | null;
  version_id: string | null;
  flow_name: string;
  flow_digest: string;
  trigger_type: string;
  status: RunStatus;
  started_by: string | null;
  started_at: string;
  completed_at: string | null;
  execution_time_ms: number | null;
};

export type RunList = {
  limit: number;
  offset: number;
  total: number;
  executions: ListedRun[];
  total_capped: boolean;
  next_cursor: number | null;
  /** With `partial`, runs that an earlier release stored are still being indexed. Ask again. */
  incomplete: boolean;
};

export type RunLog = {
  logs: LogEntry[];
};

export type RunStatus = "pending" | "running" | "waiting" | "paused" | "awaiting_approval" | "awaiting_input" | "completed" | "failed" | "cancelled";

export type RunStatusChanged = {
  success: boolean;
  executionId: string;
  status: RunStatus;
  warning?: string;
};

/** A run with its input, its outcome, and the last result of each node. */
export type RunSummary = {
  id: string;
  workflow_id: string | null;
  version_id: string | null;
  flow_name: string;
  flow_digest: string;
  trigger_type: string;
  status: RunStatus;
  started_by: string | null;
  started_at: string;
  completed_at: string | null;
  execution_time_ms: number | null;
  total_nodes?: number;
  input: unknown;
  trigger_data: unknown;
  output: unknown;
  error: string | null;
  error_node_id: string | null;
  cost: number | null;
  usage: TokenUsage;
  labels: Record<string, string>;
  waiting_for: (Approval | InputRequest | AwaitedEvent)[];
  /** The run that this one retries or undoes. */
  retry_of: string | null;
  continued_by: ContinuedBy | null;
  /** What has become of the effects that have an undo, if the run ended without completing. */
  effects: "undone" | "standing" | null;
  current_node_id: string | null;
  warning: string | null;
  node_outputs: Record<string, NodeOutcome>;
  completed_nodes: number;
};

export type RunWithLog = {
  execution: RunSummary;
  logs: LogEntry[];
  nodeSummary: Record<string, NodeWithLog>;
};

export type ScheduleInfo = {
  name: string | null;
  cron_expression: string | null;
  interval_seconds: number | null;
  timezone: string;
  input_template: unknown;
  overlap: "allow" | "skip";
  missed: "once" | "all" | "skip";
  is_active: boolean;
  id: string;
  workflow_id: string;
  node_id: string | null;
  next_run_at: string | null;
  last_run_at: string | null;
  last_run_id: string | null;
  last_error: string | null;
  total_runs: number;
  last_run_status: RunStatus | null;
  created_at: string;
};

export type ScheduleList = {
  limit: number;
  offset: number;
  total: number;
  schedules: ScheduleInfo[];
};

export type SchedulePreview = {
  timezone: string;
  times: ScheduledTime[];
};

export type ScheduledTime = {
  at: string;
  local: string;
};

/** The node opens nested scopes: a loop's items, branches, a fallback node or a called flow. */
export type ScopeStart = {
  seq?: number;
  executionId?: string;
  timestamp?: string;
  salt?: string;
  nodeId?: string;
  nodeType?: string;
  path?: string;
  unit?: string;
  wakeAt?: string;
  firstUndo?: number;
  inherited?: string[];
  sharedInputs?: Record<string, unknown>;
  error?: string;
  errorReason?: Reason | null;
  type: "scope_start";
  count: number;
  concurrency: number;
  flowDigest?: string;
  bodies?: number[];
  itemVariable?: string;
  /** Further scopes are opened after one has failed. */
  settle?: boolean;
  /** The open scopes are stopped when one fails. */
  failFast?: boolean;
  /** How many of the node's branches may fail. */
  tolerates?: number;
  /** The scopes are one round of a body that runs again. */
  repeats?: boolean;
  items?: unknown[];
};

/** A stored secret, without its value. An empty access list allows everything. */
export type Secret = {
  id: string;
  name: string;
  scope?: "global" | "group" | "workflow";
  workflow_id?: string | null;
  group_id?: string | null;
  description?: string | null;
  allowed_node_types?: string[];
  allowed_nodes?: string[];
  allowed_users?: string[];
  allowed_groups?: string[];
  allowed_hosts?: string[];
  expires_at?: string | null;
  created_by?: string | null;
  created_at?: string;
  updated_at?: string;
};

export type SecretHeading = {
  id: string;
  name: string;
  description: string | null;
  scope: "global" | "group" | "workflow";
  workflow_id: string | null;
  created_at: string;
};

export type SecretHeadingList = {
  limit: number;
  offset: number;
  total: number;
  secrets: SecretHeading[];
};

export type SecretList = {
  limit: number;
  offset: number;
  total: number;
  secrets: Secret[];
};

export type SecretSaved = {
  success: boolean;
  message: string;
  secret: Secret;
};

export type SettingsSaved = {
  success: boolean;
  settings: TenantSettings;
};

export type SignInLink = {
  url: string;
  path: string;
  expiresIn: number;
};

export type SlackChallenge = {
  challenge: string;
};

/** A Slack channel's incoming webhook, for notices of requests. */
export type SlackConnection = {
  kind?: "slack";
  description?: string;
  url: string;
};

/** A mail server, for notices of requests. Each goes to the users whom its request waits for. */
export type SmtpConnection = {
  kind?: "smtp";
  description?: string;
  host: string;
  /** 465 is TLS from the start. Any other must offer STARTTLS. */
  port?: number;
  user: string;
  password?: string | null;
  /** In place of a password, as Microsoft 365 needs. */
  auth?: OAuth2 | null;
  from: string;
  /** Addresses that get every notice as well. */
  to?: string[];
};

/** A SQLite database, for data sources. */
export type SqliteConnection = {
  kind?: "sqlite";
  description?: string;
  /** An uploaded database. */
  fileId?: string | null;
  /** One on the worker's machine, which `SEALFLOW_ALLOW_FILES` lists. */
  path?: string | null;
  /** For each statement. */
  timeoutMs?: number | string;
};

export type StartedRun = {
  workflowId: string;
  executionId: string;
};

export type Statement = {
  /** An SSH key signs its UTF-8. A passkey's challenge is the SHA-256 of that. */
  statement: string;
};

export type StuckRun = {
  id: string;
  workflow_id: string | null;
  version_id: string | null;
  flow_name: string;
  flow_digest: string;
  trigger_type: string;
  status: RunStatus;
  started_by: string | null;
  started_at: string;
  completed_at: string | null;
  execution_time_ms: number | null;
  reason: "needs_code" | "silent";
  /** The tools and node types that no worker has. */
  needs: string | null;
  since: string;
};

export type Success = {
  success: boolean;
};

export type TemplateList = {
  limit: number;
  offset: number;
  total: number;
  templates: FlowInfo[];
};

export type TenantSettings = {
  /** Further runs wait for their turn. */
  maxConcurrentRuns?: number | null;
  /** For each run, beside any that its flow has. */
  runBudget?: Budget | null;
  /** For all runs together, by calendar month in UTC. */
  monthlyBudget?: Budget | null;
  /** By `provider:name` or name. They replace list prices. */
  rates?: Record<string, Rate> | null;
  /** The tools, operators and MCP servers of a Python `AgentNode` that names none. */
  agentTools?: string[] | null;
  /** The connections that carry the notices of requests that name none. */
  notify?: string[] | null;
  /** Refuse trials and unsaved flows that have effects. */
  forbidTrialEffects?: boolean | null;
  /** Refuse votes and answers from the service key, a data folder's command line, and Python. */
  forbidClaimedNames?: boolean | null;
};

export type Token = {
  id: string;
  user_id: string;
  name: string | null;
  created_at: string;
  expires_at: string | null;
  revoked_at?: string | null;
};

export type TokenCreated = {
  success: boolean;
  user: UserInfo;
  /** The token's secret text, which is shown only in this reply. */
  token: string;
  id: string;
  user_id: string;
  name: string | null;
  created_at: string;
  expires_at: string | null;
  revoked_at: string | null;
};

export type TokenList = {
  tokens: Token[];
  total: number;
};

export type TokenUsage = {
  calls: number;
  prompt_tokens: number;
  completion_tokens: number;
  total_tokens: number;
  known_cost: number;
  unpriced_calls: number;
  unmetered_calls: number;
};

/** A call of a mutating tool has its sign-off, or the flow waives that. */
export type ToolAuthorized = {
  seq?: number;
  executionId?: string;
  timestamp?: string;
  salt?: string;
  nodeId?: string;
  nodeType?: string;
  path?: string;
  type: "tool_authorized";
  call: string;
  approvalId?: string;
  waived?: boolean;
  toolName: string;
};

/** A tool that an agent or a Python flow called has returned or failed. */
export type ToolExecution = {
  seq?: number;
  executionId?: string;
  timestamp?: string;
  salt?: string;
  nodeId?: string;
  nodeType?: string;
  path?: string;
  unit?: string;
  inherited?: boolean;
  inputs?: number[];
  failed?: boolean;
  final?: boolean;
  reason?: Reason;
  permanent?: boolean;
  details?: Record<string, unknown>;
  type: "tool.execution";
  /** `toolName`, `arguments`, `pluginId`, and `result` or `error`. */
  metadata: Record<string, unknown>;
};

export type ToolInfo = {
  source: "python" | "builtin" | "operator" | "mcp";
  name: string;
  description: string;
  inputSchema: JsonSchema;
  needsSignOff: boolean;
  /** A node that calls the tool. */
  node: ToolNode;
};

export type ToolList = {
  tools: ToolInfo[];
  unreachable: Record<string, string>;
};

export type ToolNode = {
  type: string;
  data: Record<string, unknown>;
};

export type TriggerRefusal = {
  trigger_type: "event" | "workflow_finished";
  source_execution_id: string | null;
  error: string | null;
  created_at: string;
};

export type TriggerRefusalList = {
  limit: number;
  offset: number;
  refusals: TriggerRefusal[];
};

/** An effect that the parent left standing, which this run now answers for. */
export type UndoInherited = {
  seq?: number;
  executionId?: string;
  timestamp?: string;
  salt?: string;
  nodeId?: string;
  nodeType?: string;
  path?: string;
  effect?: string;
  effectKey?: string;
  tool?: string;
  values?: Record<string, unknown>;
  resultAs?: string;
  type: "undo_inherited";
  forNode?: string;
  forPath?: string;
  flowDigest?: string;
  unknown?: boolean;
  /** The parent's event whose erasure also erases this one. */
  parentSeq?: number;
  inputs?: number[];
  output?: unknown;
};

/** An effect that has an undo is about to be attempted. Until more is recorded, its outcome counts as unknown. */
export type UndoRegistered = {
  seq?: number;
  executionId?: string;
  timestamp?: string;
  salt?: string;
  nodeId?: string;
  nodeType?: string;
  path?: string;
  effect?: string;
  effectKey?: string;
  tool?: string;
  values?: Record<string, unknown>;
  resultAs?: string;
  type: "undo_registered";
};

/** A call, wait or request that was settled in the parent, in a node that runs again. */
export type UnitInherited = {
  seq?: number;
  executionId?: string;
  timestamp?: string;
  salt?: string;
  type: "unit_inherited";
  forNode: string;
  forPath: string;
  forPass: number;
  /** The parent's event whose erasure also erases this one. */
  parentSeq: number;
  inputs: number[];
  argumentsDigest: string;
  /** The parent's events, from the one that opened the unit to its result. */
  events: Record<string, unknown>[];
};

/** A call, wait or request is no longer needed, and any scopes of its are stopped. */
export type UnitWithdrawn = {
  seq?: number;
  executionId?: string;
  timestamp?: string;
  salt?: string;
  nodeId?: string;
  nodeType?: string;
  path?: string;
  unit?: string;
  type: "unit_withdrawn";
};

export type UnknownOutcome = {
  /** What `outcomes` calls it. */
  name: string;
  nodeId: string;
  path: string;
  /** The key of the call, if it is one of several that the node makes. */
  unit: string | null;
};

/** The usage of one group, with whichever of `flow`, `model` and `day` was asked for. */
export type UsageGroup = {
  cost: number | null;
  usage: TokenUsage;
  flow?: string | null;
  model?: string;
  day?: string;
};

export type UsageReport = {
  cost: number | null;
  usage: TokenUsage;
  since: string;
  groups: UsageGroup[];
};

export type Use = {
  kind: string;
  /** None for a flow that is hidden from the caller. */
  name: string | null;
};

export type UseList = {
  uses: Use[];
};

export type UserInfo = {
  userId: string;
  email: string | null;
  roles: string[];
  groups: string[];
  disabled: boolean;
};

export type UserList = {
  users: UserInfo[];
  total: number;
};

export type UserSaved = {
  success: boolean;
  user: UserInfo;
};

export type Validation = {
  ready: boolean;
  compilation: Compilation;
  runtime: Readiness;
};

/** A chat variable. Once it is assigned, its value is in the slot of its name. */
export type Variable = {
  schema: Record<string, unknown>;
  initial: unknown;
};

export type VersionActivated = {
  success: boolean;
  version: FlowVersion;
};

export type VersionComparison = {
  from: number;
  to?: number;
  changes: Difference[];
};

export type VersionList = {
  limit: number;
  offset: number;
  total: number;
  versions: FlowVersion[];
};

export type VersionRestored = {
  success: boolean;
  message: string;
  version: FlowVersion;
};

export type VersionSaved = {
  success: boolean;
  version: FlowVersion;
  valid: boolean;
  errors: ProblemInfo[];
  warnings: ProblemInfo[];
};

/** A unit's deadline has come. */
export type WaitEnd = {
  seq?: number;
  executionId?: string;
  timestamp?: string;
  salt?: string;
  nodeId?: string;
  nodeType?: string;
  path?: string;
  unit?: string;
  type: "wait_end";
};

/** A delay has begun. */
export type WaitStart = {
  seq?: number;
  executionId?: string;
  timestamp?: string;
  salt?: string;
  nodeId?: string;
  nodeType?: string;
  path?: string;
  unit?: string;
  wakeAt?: string;
  type: "wait_start";
};

/** A URL to which notices of requests are posted as JSON. */
export type WebhookConnection = {
  kind?: "webhook";
  description?: string;
  url: string;
  /** Signs each notice, in `X-Webhook-Signature`. */
  secret?: string | null;
};

export type WebhookInfo = {
  id: string;
  key: string;
  name: string;
  response_mode: string;
  event: string | null;
  correlation_key: string | null;
  rate_limit_per_minute: number;
  total_calls: number;
  last_called_at: string | null;
  url: string;
  has_secret: boolean;
  is_active: boolean;
  created_at: string;
};

export type WebhookList = {
  limit: number;
  offset: number;
  total: number;
  webhooks: WebhookInfo[];
};

export type WebhookSaved = {
  success: boolean;
  webhook: WebhookInfo;
};

/** What a webhook's sender may know of it. */
export type WebhookState = {
  name: string;
  active: boolean;
  method: "POST";
  responseMode: string;
  totalCalls: number;
  lastCalledAt: string | null;
};

export const RUN_STATUSES: RunStatus[] = ["pending", "running", "waiting", "paused", "awaiting_approval", "awaiting_input", "completed", "failed", "cancelled"];

export const ENDED_STATUSES: RunStatus[] = ["completed", "failed", "cancelled"];
