// The parts of the API's answers that the console reads. /openapi.json has them in full.

type Maybe<T> = T | null | undefined;
type Json = string | number | boolean | null | Json[] | JsonObject;
interface JsonObject {
  [key: string]: Json;
}
type Child = Node | string | number | boolean | null | undefined | Child[];
type Tone = "good" | "warn" | "bad" | "busy" | "plain";

interface List<T> {
  items: T[];
  next: string | null;
  total?: number;
  sampled_at?: string;
}
interface Figure {
  value: number;
  measured: boolean;
}
interface Me {
  name: string;
  role: string;
  jobs: Maybe<string[]>;
  authenticated: boolean;
  version: string;
}

/** What a page is drawn from. */
interface Context {
  me: Me;
  cluster: Cluster;
  base: string;
  argument: string;
}
interface Page {
  title: string;
  body: Child;
  refreshMs?: number;
}

interface Cluster {
  name: string;
  health: string;
  error: Maybe<string>;
  problems: string[];
  failed_log_dirs: FailedLogDir[];
  sampled_at: Maybe<string>;
  simulated: boolean;
  frozen: Maybe<string>;
  controller: Maybe<number>;
  leases: number;
  pending_leases: number;
  brokers: Maybe<number>;
  live_brokers: Maybe<number>;
  topics: Maybe<number>;
  partitions: Maybe<number>;
  offline_partitions: Maybe<number>;
  under_replicated_partitions: Maybe<number>;
  moving_partitions: Maybe<number>;
  not_preferred_partitions: Maybe<number>;
  log_bytes: Maybe<number>;
  bytes_in_per_sec: Maybe<Figure>;
  messages_in_per_sec: Maybe<Figure>;
}
interface Broker {
  id: number;
  rack: Maybe<string>;
  address: Maybe<string>;
  alive: boolean;
  down_since: Maybe<string>;
  controller: boolean;
  marks: string[];
  regions: string[];
  leaders: number;
  preferred_leaders: number;
  replicas: number;
  out_of_sync_replicas: number;
  log_bytes: Maybe<number>;
  fullest_disk_percent: Maybe<number>;
  log_dirs: LogDir[];
  bytes_in_per_sec: Maybe<Figure>;
  bytes_out_per_sec: Maybe<Figure>;
}
interface LogDir {
  path: string;
  failed: boolean;
  cordoned: boolean;
  volume: Maybe<number>;
  used_bytes: Maybe<number>;
  total_bytes: Maybe<number>;
  log_bytes: Maybe<number>;
}
interface FailedLogDir {
  broker: number;
  path: string;
}
interface BrokerDetail extends Broker {
  topics: Share[];
  topics_total: number;
  out_of_sync: Partition[];
}
interface Share {
  topic: string;
  leaders: number;
  replicas: number;
  log_bytes: Maybe<number>;
  log_percent: Maybe<number>;
  bytes_in_per_sec: Maybe<Figure>;
  bytes_in_percent: Maybe<number>;
}
interface Topic {
  name: string;
  internal: boolean;
  partitions: number;
  replication_factor: number;
  spread_percent: number;
  skew_percent: number;
  leader_skew_percent: number;
  under_replicated_percent: number;
  preferred_percent: number;
  offline_partitions: number;
  under_replicated_partitions: number;
  moving_partitions: number;
  size_bytes: Maybe<number>;
  bytes_in_per_sec: Maybe<Figure>;
}
interface Partition {
  topic: string;
  partition: number;
  leader: Maybe<number>;
  replicas: number[];
  isr: number[];
  adding: number[];
  removing: number[];
  size_bytes: Maybe<number>;
  start_offset: Maybe<number>;
  end_offset: Maybe<number>;
  bytes_in_per_sec: Maybe<Figure>;
}
interface Group {
  id: string;
  protocol: string;
  state: string;
  members: Maybe<number>;
  lag: Maybe<number>;
  lost: Maybe<number>;
  topics: { topic: string }[];
}
interface Region {
  name: string;
  brokers: number[];
  live_brokers: number;
  capacity_bytes_per_sec: number;
  capacity_is_default: boolean;
  bytes_in_per_sec: Maybe<Figure>;
}
interface Quota {
  subject: string;
  key: string;
  value: number;
  throttled: Maybe<boolean>;
}
interface Client {
  subject: string;
  request: string;
  bytes_per_sec: Maybe<number>;
  throttle_ms: number;
  brokers: number[];
}
interface ControllerChange {
  at: string;
  controller: Maybe<number>;
  previous: Maybe<number>;
  epoch: number;
}
interface Series {
  subject: string;
  start: string;
  step_ms: number;
  values: (number | null)[];
  measured: boolean;
}
interface Finding {
  code: string;
  subject: string;
  severity: string;
  message: string;
  remedy: string;
  job: string;
  run: string;
  first_seen_at: string;
}
interface Lease {
  kind: string;
  resource: string;
  key: string;
  value: Maybe<string>;
  original: Maybe<string>;
  state: string;
  note: Maybe<string>;
  run: Maybe<string>;
  expires_at: Maybe<string>;
}

interface RunSummary {
  id: string;
  state: string;
  reason: Maybe<string>;
  job: Maybe<string>;
  cluster: string;
  policy: string;
  continued_as: Maybe<{ policy: string }>;
  trigger: string;
  requested_by: Maybe<string>;
  approved_by: Maybe<string>;
  dry_run: boolean;
  rollback_of: Maybe<string>;
  created_at: string;
  started_at: Maybe<string>;
  finished_at: Maybe<string>;
  error: Maybe<{ kind: string; message: string }>;
  /** A policy wrote it, so it can be anything. */
  progress: Json;
}
interface Run extends RunSummary {
  settings: Json;
  report: Json;
  preview: Maybe<Preview>;
  copied: { at: string; bytes_done: number }[];
  action_count: number;
  log: LogLine[];
  throttle_bounds: { min_bytes_per_sec: Maybe<number>; max_bytes_per_sec: Maybe<number> };
}
interface Load {
  replicas: number;
  leaders: number;
  size_bytes: number;
}
interface BrokerChange {
  id: number;
  rack: Maybe<string>;
  bytes_in: number;
  bytes_out: number;
  before: Load;
  after: Load;
}
interface Preview {
  duration_secs: number;
  bytes_to_copy: number;
  moves_of_unknown_size: number;
  action_counts: Record<string, number>;
  brokers: BrokerChange[];
  irreversible: string[];
  changes: Action[];
  error: Maybe<{ message: string }>;
}
interface Action {
  seq: number;
  at: string;
  kind: string;
  subject: string;
  before: Json;
  after: Json;
  reason: Maybe<string>;
  outcome: string;
  error: Maybe<string>;
  target: { setting?: { resource: { broker?: number }; key: string } };
}
interface Move {
  topic: string;
  partition: number;
  original: number[];
  target: number[];
  between_dirs?: { broker: number; from: string; to: string };
  size_bytes: Maybe<number>;
  state: string;
  started_at: string;
  finished_at: Maybe<string>;
}
interface LogLine {
  seq: number;
  at: string;
  level: string;
  from_policy: boolean;
  message: string;
}
interface Job {
  name: string;
  policy: string;
  cluster: string;
  schedule: Maybe<string>;
  timezone: string;
  windows: string;
  window_open: boolean;
  next_starts: string[];
  settings: JsonObject;
  trigger_settings: string[];
  needs_approval: boolean;
  recent_runs: RunSummary[];
}
interface Policy {
  name: string;
  builtin: boolean;
  quarantined: Maybe<string>;
  compiling: boolean;
  description: Maybe<{
    version: string;
    description: string;
    settings: Json;
    grants: string[];
    files: string[];
  }>;
}

/** Of the `capacity` policy. */
interface CapacityReport {
  notes: string[];
  regions: Room[];
  logical_clusters: Room[];
  reservations: Reservation[];
}
interface Reservation {
  topic: string;
  region: Maybe<string>;
  peak_bytes_per_sec: number;
  arrived_bytes_per_sec: Maybe<number>;
  remaining_bytes_per_sec: number;
}
interface Room {
  name: string;
  capacity_bytes_per_sec: number;
  reserved_bytes_per_sec: number;
  peak_bytes_per_sec: Maybe<number>;
  actual_bytes_per_sec: Maybe<number>;
  estimated_bytes_per_sec: Maybe<number>;
  used_percent: Maybe<number>;
  headroom_bytes_per_sec: Maybe<number>;
  headroom_one_broker_lost_bytes_per_sec: Maybe<number>;
  headroom_one_rack_lost_bytes_per_sec: Maybe<number>;
  growth_bytes_per_sec_per_day: Maybe<number>;
  days_until_traffic_full: Maybe<number>;
  days_until_disk_full: Maybe<number>;
  brokers_to_add: Maybe<number>;
}
