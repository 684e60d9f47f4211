// Generated from the core. To update it: LEASEKIT_UPDATE=1 cargo test -p leasekit-core --lib, then format it.
import type { Given, Machine, Resource, Rounds } from "./module.js";
export type Action =
  | { type: "send"; id: number; request: Request }
  | { type: "cancel"; id: number }
  | { type: "listKeys"; id: number }
  | ({ type: "start" } & Grant)
  | { type: "extend"; hold: number; until: Now }
  | { type: "extendAll"; until: Now; except: ReadonlyArray<number> }
  | { type: "windUp"; hold: number; reason: WindUpReason }
  | { type: "end"; hold: number; reason: EndReason; message: string }
  | { type: "saved"; call: number; error: SaveError | null }
  | { type: "linked"; hold: number; link: { Ok: Link } | { Err: string } }
  | { type: "report"; event: Event; level: Level; message: string }
  | { type: "gaveUp"; keys: ReadonlyArray<string>; message: string }
  | { type: "handlerFailed"; key: string; message: string }
  | { type: "stopped"; error: Failure | null };
export type Answer = { ok: boolean; leases: ReadonlyArray<Lease>; problems: ReadonlyArray<Problem> };
export type Attribute = { name: string; value: Value | null };
export interface AwayModule {
  reopening(error: Failure, failures: number, leftMs: number | null | undefined): Reopening | null;
  openingLimit(): [number, Failure, number];
}
export type Backend = "store" | { etcd: Etcd } | "zookeeper";
export type BucketSettings = { count: number };
export interface BucketsMachine extends Resource {
  keys(now: Now): Array<string>;
  keyOf(now: Now, text: string): string;
}
export type Call = { operation: Operation; body: string };
export type CallerAction =
  | { type: "call"; id: number; call: SchedulerCall }
  | { type: "cancel"; id: number }
  | { type: "done"; call: number; outcome: OrderResult }
  | { type: "nudge" };
export type CallerInput =
  "tick" | { order: { call: number; order: CallerOrder } } | { answered: { id: number; answer: SchedulerAnswer } };
export type CallerMachine = Machine<CallerInput, CallerAction>;
export type CallerOrder =
  | { wake: ReadonlyArray<string> }
  | { schedule: { keys: ReadonlyArray<string>; when: When } }
  | { unschedule: ReadonlyArray<string> }
  | { remove: ReadonlyArray<string> }
  | { pause: ReadonlyArray<string> }
  | { resume: ReadonlyArray<string> }
  | { rewind: { key: string; cursor: string | null } }
  | { get: string }
  | { why: string }
  | "status"
  | { wakeRow: string };
export type Capacity = { read: number; write: number };
export type Change = { attribute: string; edit: Edit };
export type ClaimAction =
  | { type: "send"; write: Write; call: Call }
  | { type: "done"; token: string; cursor: string | null; wanted: boolean }
  | { type: "unclaimed" }
  | { type: "refused"; error: SaveError }
  | { type: "failed"; error: Failure };
export type ClaimInput =
  "tick" | { order: Order } | { written: Outcome } | { responded: { status: number; body: Uint8Array } };
export interface ClaimMachine extends Machine<ClaimInput, ClaimAction> {
  held(now: Now): boolean;
  wanted(now: Now): boolean;
}
export type ClaimSettings = { table: string; take: Terms };
export type Condition = { attribute: string; equals: Value | null };
export type ConformanceMachine = Rounds<null, null, string>;
export interface ConformanceModule {
  start(kind: "conformance", settings: Given<object>, seed?: bigint): ConformanceMachine;
  start(kind: "indexConformance", settings: Given<object>, seed?: bigint): ConformanceMachine;
}
export type ConnectionState = "suspended" | "reconnected" | "lost";
export type ContenderMachine = Machine<TurnInput, TurnAction>;
export type Counts = {
  acquired: number;
  lost: number;
  stalls: number;
  plans: number;
  requests: Requests;
  throttled: number;
  failed: number;
  renewals: Durations;
  handoffs: Durations;
  failures: FailureCounts;
  runs: RunCounts;
  runDurations: Histogram;
  runLateness: Histogram;
};
export type Deadlines = { until: Now; endsAt: Now };
export type Delivery = {
  stream: string;
  shard: string;
  records: ReadonlyArray<KinesisRecord>;
  lagMs: number;
  attempt: number;
  position: string | null;
  checkpoints: boolean;
  last: LastBatch | null;
};
export interface DirectoryMachine extends Machine<RoundsInput, RoundsAction<DirectoryReport, null, Failure>> {
  holderOf(now: Now, key: string): Holder | null;
  holderIn(now: Now, buckets: number, text: string): Holder | null;
}
export type DirectoryReport = "ready" | { warning: string };
export type Durations = { count: number; totalMs: number };
export interface DynamodbModule {
  start(kind: "table", settings: Given<TableSettings>, seed?: bigint): TableMachine;
  dynamodbRender(table: string, request: Request): Call;
  dynamodbReadReply(table: string, operation: Operation, status: number, body: Uint8Array): Reply;
  dynamodbWorkersTable(leaseTable: string): string;
  dynamodbSchedulerTable(leaseTable: string, name: string): string;
  dynamodbFailure(table: string, operation: Operation, code: string, detail: string): Failure;
}
export type Edit = { set: Value } | "remove" | "increment";
export type EndReason =
  | "released"
  | "finished"
  | "expired"
  | "taken"
  | "deleted"
  | "damaged"
  | "windUpTimeout"
  | "engineFailed"
  | "outOfStep"
  | "repeated";
export type Etcd = { endpoints: ReadonlyArray<string>; user: string | null; password: string };
export type Event =
  | { kind: "acquired"; key: string; token: string }
  | { kind: "windingUp"; key: string; reason: WindUpReason }
  | { kind: "released"; key: string; reason: EndReason }
  | { kind: "lost"; key: string; reason: EndReason }
  | { kind: "handlerFailed"; key: string; error: string }
  | { kind: "blocked"; key: string; parents: ReadonlyArray<string> }
  | { kind: "badRow"; problem: Problem }
  | { kind: "storeFailed"; error: Failure }
  | { kind: "throttled"; error: Failure }
  | { kind: "stalled"; lateMs: number }
  | { kind: "overloaded"; untaken: number }
  | { kind: "listingFailed"; error: string }
  | { kind: "kclLeader"; present: boolean }
  | { kind: "gaveUp"; key: string; attempts: number }
  | { kind: "warning"; key: string; text: string }
  | { kind: "lapsed"; cause: string }
  | { kind: "rejoined"; worker: string }
  | { kind: "draining"; on: boolean };
export type Failure = { kind: StoreErrorKind; message: string };
export type FailureCounts = { handler: number; listing: number; batch: number; read: number };
export type Grant = {
  hold: number;
  key: string;
  token: string;
  cursor: string | null;
  isShard: boolean;
  prepared: Prepared | null;
  until: Now;
};
export type Histogram = { buckets: ReadonlyArray<number>; totalMs: number };
export type Holder = { holder: string; address: string | null };
export type HttpCall = { url: string; body: string; authorization: string | null; stream: boolean };
export type Input =
  | "tick"
  | { replied: { id: number; reply: Reply } }
  | { listed: { id: number; keys: ReadonlyArray<Key> } }
  | { listingFailed: { id: number; message: string } }
  | { save: { hold: number; call: number; progress: Progress } }
  | { lapsed: { hold: number } }
  | { returned: { hold: number; error: string | null } }
  | { threw: { hold: number; kind: string; retryInMs?: number } }
  | { alive: { hold: number } }
  | { stop: { hurry: boolean } }
  | { reportLoad: { hold: number; load: number } }
  | { transact: { hold: number; cursor: string } }
  | { bare: { hold: number; cursor: string } }
  | { refused: { hold: number; isRetry: boolean } }
  | { disowned: { hold: number } }
  | { retract: { hold: number; position: Position } }
  | { drain: { on: boolean } }
  | { setMaxLeases: { most: number | null } }
  | { refreshKeys: Record<symbol, never> }
  | { setKeys: { keys: ReadonlyArray<Key> } };
export type Job =
  | "status"
  | "watch"
  | "doctor"
  | { rewind: { key: string | null; to: Target } }
  | { undo: { record: string } }
  | { evict: { key: string } }
  | { evictWorker: { worker: string } }
  | "rescue"
  | { holder: { key: string } }
  | { why: { key: string } }
  | { holderIn: { buckets: number; text: string } }
  | { rebucket: { buckets: number } }
  | { drain: { worker: string } }
  | { undrain: { worker: string } }
  | { pause: { key: string } }
  | { resume: { key: string } }
  | { remove: { key: string } }
  | { removeMany: { keys: ReadonlyArray<string> } }
  | { move: { key: string; to: string } };
export type JobMachine = Machine<RoundsInput, RoundsAction<null, Answer, LeasingError>>;
export type KclMode = "auto" | "member" | "leaderless";
export type KclSettings = { mode: KclMode; coordinatorTable: string | null; metricsTable: string | null };
export type Key = { key: string; parents: ReadonlyArray<string>; weight?: number };
export type KeyInfo = {
  key: string;
  state: SchedulerKeyState;
  nextAtMs: number | null;
  when: When | null;
  cursor: string | null;
  attempts: number;
  holder: string | null;
  lastRun: LastRun | null;
};
export type Keys = "existing" | { fixed: ReadonlyArray<Key> } | "polled" | { prefixed: ReadonlyArray<string> };
export type KinesisCall = { operation: KinesisOperation; body: string; arn: string | null };
export type KinesisError = { kind: KinesisErrorKind; message: string };
export type KinesisErrorKind = "unavailable" | "throttled" | "denied" | "missingStream" | "wrongStream" | "invalid";
export type KinesisOperation =
  | "DescribeStreamSummary"
  | "ListShards"
  | "GetShardIterator"
  | "GetRecords"
  | "DescribeStreamConsumer"
  | "RegisterStreamConsumer"
  | "SubscribeToShard"
  | "ListStreams"
  | "DescribeStream";
export type KinesisRecord = {
  sequenceNumber: string;
  subSequenceNumber: number;
  partitionKey: string;
  explicitHashKey?: string;
  arrivedAtMs: number;
  data: Uint8Array;
};
export type KinesisResponse =
  | { http: { status: number; body: Uint8Array; date: number | null } }
  | { unanswered: { code: string; detail: string } };
export type LastBatch = "shardEnd" | "windUp";
export type LastRun = { atMs: number; outcome: RunOutcome; error: string | null };
export type Leader = { value: string; token: string; services: ReadonlyArray<[string, string]> };
export type Lease = {
  key: string;
  counter: string;
  owner: string | null;
  checkpointOwner: string | null;
  ownerSwitches: string;
  checkpoint: Position;
  pendingCheckpoint: Position | null;
  pendingState: Uint8Array | null;
  cursor: string | null;
  pendingCursor: string | null;
  takesCursors: boolean;
  parents: ReadonlyArray<string>;
  children: ReadonlyArray<string>;
  hashRange: [] | [string, string];
  stream: string | null;
  shardId: string | null;
  throughputKbps: number | null;
  attributes: ReadonlyArray<Attribute>;
  concurrencyToken: string | null;
  lastCounterIncrementMs: number | null;
  handoffDeadlineMs: number | null;
  expiredOrUnassigned: boolean;
  markedForSteal: boolean;
};
export type LeasingError =
  | { kind: "dependency"; message: string }
  | { kind: "invalidState"; message: string }
  | { kind: "provisionedThroughput"; message: string }
  | { kind: "invalidArgument"; message: string };
export type Letters = { ready: string } | "needsLook" | { needsZone: ZoneQuery };
export type Level = "info" | "warn";
export type Link = { follows: string | null; cursor: string; isRetry: boolean; repeats: number; hasWritten: boolean };
export type Listed = { rows: ReadonlyArray<Row>; count: number; next: string | null; timeMs: number | null };
export type Listing = { lane: string; fromMs: number; untilMs: number; limit: number | null; after: string | null };
export interface MainModule {
  start(kind: "worker", settings: Given<Settings>, seed?: bigint): WorkerMachine;
  start(kind: "stream", settings: Given<StreamSettings>, seed?: bigint): StreamMachine;
  start(kind: "contender", settings: Given<TurnSettings>, seed?: bigint): ContenderMachine;
  start(kind: "directory", settings: Given<object>, seed?: bigint): DirectoryMachine;
  start(kind: "buckets", settings: Given<BucketSettings>, seed?: bigint): BucketsMachine;
  start(kind: "kclJob", settings: Given<Task>, seed?: bigint): JobMachine;
  start(kind: "kclTaker", settings: Given<TakerSettings>, seed?: bigint): TakerMachine;
  checkSettings(settings: Given<Settings>): Restart;
  checkStreams(settings: Given<StreamSettings>): void;
  checkLoad(load: number, hasHeartbeats: boolean): void;
  idleReadings(hasRun: boolean | null | undefined): [Snapshot, Array<Metric>];
  prometheus(workers: ReadonlyArray<[ReadonlyArray<number | null>, ReadonlyArray<[string, string]>]>): string;
  monitorReused(): string;
  noWorkerRows(method: string): string;
  describeWindUp(reason: WindUpReason, key: string): string;
  bucketKeys(count: number): Array<string>;
  bucketOf(count: number, text: string): string;
  parsePosition(text: string): [string, string];
  checkDelivered(position: string, delivered: string | null | undefined): void;
  checkRecordAttempts(most: number): void;
  recordFailed(index: number, attempt: number, most: number | null | undefined, isStopping: boolean): RecordFailure;
  isLeftOver(records: number, isLast: boolean, waitedMs: number): boolean;
  checkContender(settings: Given<TurnSettings>): void;
  parseSpan(text: string): number;
  turnCondition(): [string, string];
  zookeeperLingerMs(sessionTimeoutMs: number): number;
  apply(row: Row | null | undefined, write: Write): Outcome;
  checkScope(scope: string): void;
  workersTable(leaseTable: string): string;
  sqliteFormat(): SqliteFormat;
  sqliteInspect(path: string, applicationId: number, version: number, objects: number): boolean;
  sqliteSchedulerScope(scope: string, name: string): string;
  sqliteCreated(path: string): string;
  sqliteCheckVersion(version: string): void;
  sqliteIsBusy(code: string): boolean;
  sqliteFailure(path: string, code: string, detail: string): Failure;
  kclNew(key: string, stream: string | null | undefined): Lease;
  kclJudge(
    lease: Lease,
    durationMs: number,
    nowMs: number,
  ): [boolean, boolean, boolean, boolean, boolean, string | null];
  kclUpdate(lease: Lease, other: Lease): Lease;
  kclCopy(lease: Lease): Lease;
  kclEquals(lease: Lease, other: Lease): boolean;
  kclCheckHashRange(lease: Lease, other: Lease): void;
}
export interface MemoryStreamMachine extends Resource {
  put(now: Now, partitionKey: string, data: Uint8Array): string;
  openShards(now: Now): Array<string>;
  split(now: Now, shard: string): void;
  merge(now: Now, shard: string, neighbour: string): void;
  serve(now: Now, call: KinesisCall): KinesisResponse;
}
export type Metric = { name: string; help: string; isCounter: boolean; kind: string | null; value: number | null };
export type NextTimes = { times: ReadonlyArray<number> } | { needs: ZoneQuery };
export type Notice = { kind: NoticeKind; key: string; level: Level; message: string };
export type NoticeKind =
  | "shardAdded"
  | "shardRemoved"
  | "batchFailed"
  | "callFailed"
  | "recordsExpired"
  | "aggregateDamaged"
  | "aggregateSkipped"
  | "unordered"
  | "streamGone";
export type Now = { monotonic: number; wall: number };
export interface OperateModule {
  start(
    kind: "operator",
    settings: Given<{ job: Job; settings: object }>,
    seed?: bigint,
  ): Rounds<unknown, unknown, OperatorError>;
  statusOfRows(rows: ReadonlyArray<Row>): unknown;
  diagnosisOfRows(rows: ReadonlyArray<Row>): unknown;
}
export type Operation = "Scan" | "GetItem" | "UpdateItem" | "DeleteItem" | "DescribeTable" | "CreateTable" | "Query";
export type OperatorError = { invalid: string } | { refused: string } | { store: Failure } | "cancelled";
export type Order = "renew" | { checkpoint: string } | "finish" | "release";
export type OrderResult =
  | { found: number }
  | { key: KeyInfo | null }
  | { why: Why }
  | { status: SchedulerStatus }
  | { row: Row }
  | { refused: string }
  | { failed: Failure };
export type Outcome = { applied: Row | null } | { rejected: Row | null };
export type Page = { rows: { rows: ReadonlyArray<Row>; next: string | null } } | { dynamodb: Uint8Array };
export interface PagedPlannerMachine extends Resource {
  read(now: Now, page: Page): void;
  finish(now: Now): unknown;
}
export type Period = { fixed: { everyMs: number; offsetMs: number } } | { cron: string } | { named: string };
export interface PlanModule {
  start(
    kind: "pagedPlanner",
    settings: Given<[PlanSettings, number, string | null]>,
    seed?: bigint,
  ): PagedPlannerMachine;
  start(kind: "claim", settings: Given<ClaimSettings>, seed?: bigint): ClaimMachine;
  checkScanSize(bytes: number): void;
  nextPage(page: Page): string | null;
}
export type PlanSettings = {
  table: string;
  worker: string;
  keys: ReadonlyArray<string> | null;
  fleet: ReadonlyArray<string>;
  held: ReadonlyArray<string> | null;
  planner: Planner;
  leaseDurationMs: number | null;
  maxClockSkewMs: number | null;
  maxLeases: number | null;
};
export type Planner = "balanced" | "kcl";
export interface PlannerMachine extends Resource {
  plan(now: Now, scan: ReadonlyArray<Page>, memo: string | null | undefined): unknown;
}
export type Position = string;
export interface PostgresCall extends Resource {
  statement(now: Now): Statement;
  replies(now: Now, outcome: PostgresOutcome): Array<Reply>;
}
export type PostgresFault = { code: string; message: string };
export type PostgresLimits = {
  connectMs: number;
  hastyMs: number;
  answerMs: number;
  graceMs: number;
  warningMs: number;
  partingMs: number;
};
export interface PostgresModule {
  start(kind: "postgresCall", settings: Given<[PostgresPlace, Array<Request>]>, seed?: bigint): PostgresCall;
  postgresLimits(): [number, PostgresLimits];
  postgresTagged(text: string, tag: bigint): string;
  postgresCancel(tag: bigint): Statement;
  postgresWhatHeldUp(answer: string): string | null;
  postgresIsInTransaction(fault: PostgresFault): boolean;
  postgresIsAnswer(outcome: PostgresOutcome): boolean;
  postgresSchema(place: PostgresPlace, role: string): string;
  postgresGrants(place: PostgresPlace, role: string): string;
  postgresCheckScope(place: PostgresPlace): void;
  postgresListScopes(place: PostgresPlace): Statement | null;
  postgresOnlyScope(place: PostgresPlace, outcome: PostgresOutcome): string;
  postgresInspect(place: PostgresPlace): Statement;
  postgresInspected(place: PostgresPlace, outcome: PostgresOutcome, creates: boolean): Statement | null;
  postgresCreated(place: PostgresPlace, outcome: PostgresOutcome, existed: boolean, tries: number): string | null;
  postgresListPublications(place: PostgresPlace): Statement;
  postgresPublished(place: PostgresPlace, outcome: PostgresOutcome): string | null;
  postgresCheckpoint(
    place: PostgresPlace,
    key: string,
    token: bigint,
    isShard: boolean,
    link: Link | null | undefined,
  ): Statement;
  postgresFailTransaction(): Statement;
  postgresCheckpointFailed(key: string, fault: PostgresFault, isTurn: boolean | null | undefined): SaveError | null;
  postgresList(place: PostgresPlace, listing: Listing): Statement;
  postgresListed(place: PostgresPlace, outcome: PostgresOutcome): Listed;
  postgresBulk(place: PostgresPlace): [string, string];
  postgresFailure(place: PostgresPlace, fault: PostgresFault): Failure;
  postgresLookFromInside(place: PostgresPlace): Statement;
  postgresMail(place: PostgresPlace, letters: string): Statement;
  postgresMailFailed(fault: PostgresFault): string | null;
}
export type PostgresOutcome = string | PostgresFault;
export type PostgresPlace = [
  { schema?: string; table?: string; scope?: string; scheduler?: string; isBorrowed?: boolean },
  boolean,
];
export type Prepared = { cursor: string; state: Uint8Array | null };
export type Problem = { key: string; attribute: string; message: string };
export type Progress = { checkpoint: string } | { prepare: { cursor: string; state: Uint8Array | null } } | "finish";
export type RawDynamodbCall = { operation: Operation; table: string | null; suffix: string; members: string };
export type RecordFailure = { givesUp: boolean; checkpointAt: number | null };
export type Reopening = { pauseMs: number; warning: string | null };
export type Reply =
  { page: Page } | { found: Row } | "missing" | { written: Outcome } | { listed: Listed } | { failed: Failure };
export type Request =
  | { scan: { after: string | null } }
  | { get: { key: string } }
  | { write: Write }
  | { list: Listing }
  | { direct: RawDynamodbCall }
  | { workers: Request };
export type Requests = {
  scan: number;
  get: number;
  create: number;
  claim: number;
  renew: number;
  handoff: number;
  release: number;
  watch: number;
  heartbeat: number;
};
export type Restart = { windUpTimeoutMs: number; pauseMs: number };
export type Retry = { minMs: number | null; maxMs: number | null };
export type Role = "lock" | "candidate" | "observer";
export type RoundsAction<R, O, E> =
  | { type: "send"; id: number; request: Request }
  | { type: "cancel"; id: number }
  | { type: "report"; report: R }
  | { type: "done"; output: O }
  | { type: "failed"; error: E };
export type RoundsInput = "tick" | { replied: { id: number; reply: Reply } } | "resume" | "cancel";
export type Row = string;
export type RunCounts = { completed: number; failed: number; interrupted: number };
export type RunOutcome = "completed" | "failed" | "interrupted";
export type SaveError = { lost: EndReason | null; message: string };
export type SchedulerAction =
  | { type: "call"; id: number; call: SchedulerCall }
  | { type: "run"; grant: Grant; attempt: number; scheduledForMs: number }
  | { type: "tally"; tally: Tally }
  | Action;
export type SchedulerAnswer = { store: Reply } | { bulk: string } | { zone: ZoneOffsets | null } | "turn";
export type SchedulerCall = { store: Request } | { bulk: string } | { zone: ZoneQuery } | "turn";
export type SchedulerEntry = {
  key: string;
  atMs: number;
  attempts: number;
  holder: string | null;
  error: string | null;
};
export type SchedulerFinding = {
  kind: string;
  severity: "error" | "warning" | "note";
  message: string;
  remedy: string;
  keys: ReadonlyArray<string>;
};
export type SchedulerGroup = { count: number; keys: ReadonlyArray<SchedulerEntry> };
export type SchedulerInput =
  | "tick"
  | { worker: Input }
  | { answered: { id: number; answer: SchedulerAnswer } }
  | "nudged"
  | { runAgainAt: { hold: number; timeMs: number } }
  | { remove: { hold: number } };
export type SchedulerKeyState = "asleep" | "due" | "running" | "retrying" | "failed" | "paused";
export type SchedulerMachine = SchedulerQuestions & Machine<SchedulerInput, SchedulerAction>;
export interface SchedulerModule {
  start(kind: "schedulerWorker", settings: Given<SchedulerSettings>, seed?: bigint): SchedulerMachine;
  checkSchedulerSettings(settings: Given<SchedulerSettings>): Restart;
  checkTime(timeMs: number, wall: number): number;
  schedulerTimes(): [number, number];
  nextTimes(
    when: When,
    key: string,
    fromMs: number,
    count: number,
    zone: [ZoneQuery, ZoneOffsets] | null | undefined,
  ): NextTimes;
}
export interface SchedulerQuestions extends Resource {
  snapshot(now: Now): Snapshot;
  readings(now: Now): [Snapshot, Array<Metric>];
  heldKeys(now: Now): Array<string>;
  holderOf(now: Now, key: string): Holder | null;
}
export type SchedulerSettings = {
  worker: Settings;
  store: StoreKind;
  concurrency: number | null;
  timeoutMs: number | null;
  forMs: number | null;
  isQuiet: boolean;
};
export type SchedulerStatus = {
  timeMs: number;
  due: SchedulerGroup;
  running: SchedulerGroup;
  retrying: SchedulerGroup;
  failed: SchedulerGroup;
  paused: SchedulerGroup;
  next: SchedulerEntry | null;
  findings: ReadonlyArray<SchedulerFinding>;
};
export type Settings = {
  worker: string | null;
  keys: Keys;
  leaseDurationMs: number | null;
  maxLeases: number | null;
  maxAttempts: number | null;
  retry: Retry;
  progressTimeoutMs: number | null;
  stopOnError: boolean;
  storeErrorText: boolean;
  windUpTimeoutMs: number | null;
  leaveTimeoutMs: number | null;
  heartbeats: boolean;
  capacity: number | null;
  address: string | null;
  kcl: KclSettings;
};
export type Snapshot = {
  worker: string | null;
  healthy: boolean;
  ready: boolean;
  live: boolean;
  state: WorkerState;
  held: number;
  load: number;
  unowned: number;
  expired: number;
  blocked: number;
  workers: number;
  spillover: number;
  scanAgeMs: number | null;
  lagMs: number | null;
  failing: number;
  oldestDueMs: number | null;
  counts: Counts;
};
export type SqliteFormat = {
  defaultScope: string;
  pageRows: number;
  writesPerCommit: number;
  lockTimeoutMs: number;
  inspect: string;
  configure: string;
  create: string;
  scan: string;
  get: string;
  put: string;
  delete: string;
  createIndex: string;
  list: string;
  count: string;
};
export type Start = "oldest" | "latest" | { time: number };
export type Statement = { text: string; parameter: string | null };
export type Step<A> = { actions: ReadonlyArray<A>; wakeAt: number | null };
export type StoreErrorKind = "unavailable" | "throttled" | "denied" | "missingTable" | "invalid";
export type StoreKind = "plain" | "dynamodb" | "postgres";
export type StreamAction =
  | { type: "call"; id: number; call: KinesisCall }
  | { type: "pull"; id: number }
  | { type: "open"; hold: number; stream: string; shard: string }
  | { type: "close"; hold: number }
  | { type: "deliver"; hold: number; delivery: Delivery }
  | { type: "lag"; stream: string; shard: string; lagMs: number }
  | { type: "notice"; notice: Notice }
  | { type: "streamFailed"; error: KinesisError }
  | Action;
export type StreamInput =
  | "tick"
  | { worker: Input }
  | { responded: { id: number; response: KinesisResponse } }
  | { handled: { hold: number; error: string | null } };
export interface StreamMachine extends Machine<StreamInput, StreamAction> {
  snapshot(now: Now): Snapshot;
  readings(now: Now): [Snapshot, Array<Metric>];
  heldKeys(now: Now): Array<string>;
  holderOf(now: Now, key: string): Holder | null;
}
export type StreamSettings = {
  streams: ReadonlyArray<string>;
  multiStream: boolean;
  from: Start;
  manualCheckpoints: boolean;
  maxRecords: number | null;
  pollIntervalMs: number | null;
  maxBufferedBytes: number | null;
  minReadIntervalMs: number | null;
  checkpointIntervalMs: number | null;
  skipForeignParts: boolean;
  keepFinishedShards: boolean;
  weighByThroughput: boolean;
  fanOut: string | null;
  dynamodbStreams: boolean;
  idleIntervalMs: number | null;
  perShard: boolean;
  worker: Settings;
};
export type TableMachine = Machine<RoundsInput, RoundsAction<null, string | null, Failure>>;
export type TableSettings = {
  table: string;
  region: string | null;
  homeRegion: string | null;
  create: boolean | null;
  indexed: boolean | null;
};
export interface TakerMachine extends Machine<RoundsInput, RoundsAction<null, Answer, LeasingError>> {
  restart(now: Now): void;
  leases(now: Now): Lease[];
}
export type TakerSettings = {
  worker: string;
  leaseDurationMs: number | null;
  maxLeases: number | null;
  maxSteals: number | null;
  veryOldMultiplier: number | null;
  consistentReads: boolean;
};
export type Tally = { completed: number; failed: number; interrupted: number };
export type Target = "oldest" | "latest" | { time: number } | { checkpoint: string };
export type Task =
  | { createTable: Capacity | null }
  | { awaitTable: { pollMs: number; timeoutMs: number } }
  | { list: { consistent: boolean } }
  | { get: string }
  | { create: Lease }
  | { renew: Lease }
  | { take: { lease: Lease; owner: string } }
  | { evict: Lease }
  | { update: Lease }
  | { delete: string }
  | "deleteAll";
export type Terms = { key: string; validMs: number; workAfterMs: number; runnable: boolean };
export interface TestHoldMachine extends Resource {
  begin(now: Now): [Grant, Delivery | null];
  save(now: Now, progress: Progress): SaveError | null;
  checkpoints(now: Now): Array<string>;
  lose(now: Now): EndReason;
  ended(now: Now): [EndReason, string] | null;
}
export interface TestingModule {
  start(kind: "testHold", settings: Given<[string, string | null]>, seed?: bigint): TestHoldMachine;
  start(kind: "testRun", settings: Given<[string, string | null]>, seed?: bigint): TestHoldMachine;
  start(kind: "testBatch", settings: Given<[[string, Uint8Array][], number]>, seed?: bigint): TestHoldMachine;
  start(kind: "memoryStream", settings: Given<number>, seed?: bigint): MemoryStreamMachine;
}
export type TurnAction =
  | { type: "send"; id: number; request: TurnRequest }
  | { type: "cancel"; id: number }
  | { type: "period"; name: string }
  | { type: "won"; token: string; key: string; holder: string; window: Deadlines }
  | { type: "extend"; window: Deadlines }
  | { type: "connection"; state: ConnectionState }
  | { type: "end"; reason: EndReason; message: string }
  | { type: "published"; call: number; error: SaveError | null }
  | { type: "observed"; leader: Leader | null }
  | { type: "warn"; message: string }
  | { type: "settled"; outcome: TurnOutcome; memo: string };
export type TurnInput =
  | "tick"
  | { replied: { id: number; reply: TurnReply } }
  | { publish: { call: number; service: string | null; text: string } }
  | { succeeded: { call: number; unaware: boolean } }
  | "stop";
export type TurnOutcome =
  | { type: "done" }
  | { type: "alreadyDone" }
  | { type: "lost"; reason: EndReason; message: string }
  | { type: "timedOut"; undecided: boolean; message: string }
  | { type: "busy"; message: string }
  | { type: "failed"; error: Failure };
export type TurnReply =
  | { store: Reply }
  | { http: { status: number; body: Uint8Array } }
  | { zookeeper: Partial<ZookeeperAnswer> }
  | { zone: ZoneOffsets }
  | { heard: string }
  | { failed: Failure };
export type TurnRequest =
  { store: Request } | { http: HttpCall } | { zookeeper: ZookeeperCall } | { zone: ZoneQuery } | { listen: string };
export type TurnSettings = {
  name: string;
  role: Role;
  permits: number | null;
  canListen: boolean;
  backend: Backend;
  worker: string | null;
  value: string | null;
  services: ReadonlyArray<[string, string]>;
  period: Period | null;
  timeZone: string | null;
  localTimeZone: string | null;
  waitMs: number | null;
  leaseDurationMs: number | null;
  renewIntervalMs: number | null;
  retryDelayMs: number | null;
  renewTimeoutMs: number | null;
  requestTimeoutMs: number | null;
  observeTimeoutMs: number | null;
  maxClockSkewMs: number | null;
  memo: string;
};
export type Value =
  | { text: string }
  | { number: string }
  | { bytes: Uint8Array }
  | { textSet: ReadonlyArray<string> }
  | { bool: boolean }
  | "null";
export interface WakeModule {
  start(kind: "schedulerCaller", settings: Given<StoreKind>, seed?: bigint): CallerMachine;
  checkSchedulerName(name: string): void;
  checkOrder(order: CallerOrder, wall: number): void;
  letters(
    keys: ReadonlyArray<string>,
    when: When | null | undefined,
    wall: number,
    hasMailed: boolean,
    storeTime: number | null | undefined,
    zone: [ZoneQuery, ZoneOffsets] | null | undefined,
  ): Letters;
  parseInterval(text: string): number;
  schedulerPatienceMs(): number;
  noSchedulerRows(method: string): string;
}
export type When = { atMs: number } | { everyMs: number } | { cron: { pattern: string; timeZone: string | null } };
export interface WholePlanModule {
  start(kind: "planner", settings: Given<PlanSettings>, seed?: bigint): PlannerMachine;
}
export type Why = {
  key: string;
  reason: WhyReason;
  advice: string;
  listed: boolean | null;
  holder: string | null;
  heldSinceMs: number | null;
  progressAtMs: number | null;
  succeededAtMs: number | null;
  nextAtMs: number | null;
  failures: number;
  lastError: string | null;
  retryAtMs: number | null;
  waitsFor: ReadonlyArray<string>;
  checkpoint: string | null;
  timeMs: number;
};
export type WhyReason =
  | "missing"
  | "damaged"
  | "finished"
  | "paused"
  | "blocked"
  | "running"
  | "handoff"
  | "expired"
  | "retrying"
  | "givenUp"
  | "resting"
  | "noWorker"
  | "draining"
  | "capped"
  | "unlisted"
  | "untaken"
  | "asleep"
  | "scheduled"
  | "due";
export type WindUpReason = "handoff" | "stopping" | "removed" | "shed" | "timedOut" | "paused";
export interface WorkerMachine extends Machine<Input, Action> {
  snapshot(now: Now): Snapshot;
  readings(now: Now): [Snapshot, Array<Metric>];
  heldKeys(now: Now): Array<string>;
  holderOf(now: Now, key: string): Holder | null;
}
export type WorkerState =
  "starting" | "working" | "leaving" | "draining" | "cutOff" | "stalled" | "failing" | "stopped";
export type Write = { key: string; expect: ReadonlyArray<Condition>; patch: ReadonlyArray<Change>; delete: boolean };
export type ZoneOffsets = ReadonlyArray<[number, number]>;
export type ZoneQuery = { name: string; fromMs: number; untilMs: number };
export type ZookeeperAnswer = {
  code: number;
  names: ReadonlyArray<string>;
  data: string;
  czxid: string;
  sessionTimeoutMs: number;
};
export type ZookeeperCall = {
  operation: ZookeeperOperation;
  path: string;
  data: string;
  watch: boolean;
  sessionTimeoutMs: number;
};
export type ZookeeperOperation =
  "connect" | "close" | "createParent" | "create" | "enqueue" | "get" | "exists" | "list" | "check" | "set" | "delete";
