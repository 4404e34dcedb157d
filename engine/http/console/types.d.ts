// The console's own types, and short names for the API's. scripts/lint.d/console generates openapi.d.ts.

type Maybe<T> = T | null | undefined;
type Json = string | number | boolean | null | Json[] | JsonObject;
interface JsonObject {
  [key: string]: Json;
}
type Child = Node | string | number | boolean | null | undefined | Child[];
type Tone = "good" | "warn" | "bad" | "busy" | "plain";

type Schemas = import("./openapi.js").components["schemas"];
type Action = Schemas["Action"];
type Broker = Schemas["BrokerView"];
type BrokerChange = Schemas["BrokerChange"];
type BrokerDetail = Schemas["BrokerDetail"];
type Client = Schemas["ClientView"];
type Cluster = Schemas["Cluster"];
type ControllerChange = Schemas["ControllerChange"];
type Diagnosis = Schemas["Diagnosis"];
type Figure = Schemas["Figure"];
type Finding = Schemas["Finding"];
type FindingGroup = Schemas["FindingGroup"];
type Group = Schemas["GroupView"];
type GroupPartition = Schemas["GroupPartition"];
type Job = Schemas["JobView"];
type Lease = Schemas["LeaseView"];
type Load = Schemas["Load"];
type LogDir = Schemas["LogDirView"];
type LogLine = Schemas["Event"];
type Me = Schemas["Me"];
type Move = Schemas["Move"];
type Partition = Schemas["PartitionView"];
type PartitionCounts = Schemas["PartitionCounts"];
type PartitionState = Schemas["PartitionState"];
type Policy = Schemas["Policy"];
type Preview = Schemas["Preview"];
type Quota = Schemas["QuotaView"];
type Region = Schemas["RegionView"];
type Run = Schemas["RunView"];
type RunState = Schemas["RunState"];
type RunSummary = Schemas["RunSummary"];
type Series = Schemas["SeriesView"];
type Share = Schemas["TopicShare"];
type Topic = Schemas["TopicView"];

type ClusterPath = `/clusters/${string}`;
type RunPath = `/runs/${string}`;

/** What a page is drawn from. */
interface Context {
  me: Me;
  cluster: Cluster;
  base: ClusterPath;
  argument: string;
}
interface Page {
  title: string;
  body: Child;
  refreshMs?: number;
  /** Which its dialogs name. By default, the chosen one. */
  cluster?: string;
}

/** Of the `capacity` policy. To the API, a report is any JSON. */
interface CapacityReport {
  notes: string[];
  broker_capacity_bytes_per_sec: Maybe<number>;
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
  growth_bytes_per_sec_per_day: Maybe<number>;
  days_until_disk_full: Maybe<number>;
  brokers_to_add: Maybe<number>;
}
