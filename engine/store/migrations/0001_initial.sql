-- Columns are what is searched or constrained. The rest of each record is JSON, in the shape of engine/records.
-- Times are milliseconds since 1970.

CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL) STRICT, WITHOUT ROWID;
INSERT INTO meta VALUES ('instance', lower(hex(randomblob(8))));

CREATE TABLE clusters (name TEXT PRIMARY KEY, data TEXT NOT NULL) STRICT, WITHOUT ROWID;

CREATE TABLE runs (
    -- Never reused, even after pruning.
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    job TEXT,
    cluster TEXT NOT NULL,
    policy TEXT NOT NULL,
    state TEXT NOT NULL,
    finished_ms INTEGER,
    slot_ms INTEGER,
    idempotency_key TEXT,
    spec TEXT NOT NULL,
    status TEXT NOT NULL
) STRICT;
CREATE UNIQUE INDEX runs_by_slot ON runs (job, slot_ms) WHERE slot_ms IS NOT NULL;
CREATE UNIQUE INDEX runs_by_idempotency_key ON runs (idempotency_key) WHERE idempotency_key IS NOT NULL;
CREATE INDEX runs_by_finish ON runs (finished_ms);
CREATE INDEX runs_by_state ON runs (state);
CREATE INDEX runs_by_job ON runs (job);
CREATE INDEX runs_by_job_and_state ON runs (job, state);
CREATE INDEX runs_by_job_and_cluster ON runs (job, cluster);
CREATE INDEX runs_by_job_and_policy ON runs (job, policy);
CREATE INDEX runs_by_policy ON runs (policy);
CREATE INDEX runs_by_policy_and_state ON runs (policy, state);
CREATE INDEX runs_by_policy_and_cluster ON runs (policy, cluster);
CREATE INDEX runs_by_cluster ON runs (cluster);
CREATE INDEX runs_by_cluster_and_state ON runs (cluster, state);

-- What is too large to rewrite at every step: a run's settings, state and report ('part'), and its files.
CREATE TABLE run_values (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    kind TEXT NOT NULL,
    key TEXT NOT NULL,
    data BLOB NOT NULL,
    PRIMARY KEY (run, kind, key)
) STRICT;

CREATE TABLE job_values (job TEXT NOT NULL, key TEXT NOT NULL, data BLOB NOT NULL, PRIMARY KEY (job, key)) STRICT;

CREATE TABLE components (digest TEXT PRIMARY KEY, data BLOB NOT NULL) STRICT;

CREATE TABLE actions (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    seq INTEGER NOT NULL,
    settled INTEGER NOT NULL,
    data TEXT NOT NULL,
    PRIMARY KEY (run, seq)
) STRICT, WITHOUT ROWID;
CREATE INDEX actions_unsettled ON actions (run) WHERE NOT settled;

CREATE TABLE events (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    seq INTEGER NOT NULL,
    data TEXT NOT NULL,
    PRIMARY KEY (run, seq)
) STRICT, WITHOUT ROWID;

CREATE TABLE moves (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    -- The action that started it.
    seq INTEGER NOT NULL,
    in_flight INTEGER NOT NULL,
    data TEXT NOT NULL,
    PRIMARY KEY (run, seq)
) STRICT, WITHOUT ROWID;
CREATE INDEX moves_in_flight ON moves (run) WHERE in_flight;

CREATE TABLE leases (
    cluster TEXT NOT NULL,
    setting TEXT NOT NULL,
    run INTEGER,
    data TEXT NOT NULL,
    PRIMARY KEY (cluster, setting)
) STRICT, WITHOUT ROWID;

CREATE TABLE findings (
    id INTEGER PRIMARY KEY,
    cluster TEXT NOT NULL,
    job TEXT NOT NULL,
    code TEXT NOT NULL,
    subject TEXT NOT NULL,
    severity TEXT NOT NULL,
    message TEXT NOT NULL,
    remedy TEXT NOT NULL,
    run INTEGER NOT NULL,
    first_ms INTEGER NOT NULL,
    last_ms INTEGER NOT NULL,
    resolved_ms INTEGER
) STRICT;
CREATE UNIQUE INDEX findings_open ON findings (cluster, job, code, subject) WHERE resolved_ms IS NULL;

-- Each job's schedule has been dealt with up to this instant.
CREATE TABLE slots (job TEXT PRIMARY KEY, schedule TEXT NOT NULL, until_ms INTEGER NOT NULL) STRICT, WITHOUT ROWID;

-- What webhooks have yet to be told.
CREATE TABLE notices (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    webhook TEXT NOT NULL,
    attempts INTEGER NOT NULL DEFAULT 0,
    due_ms INTEGER NOT NULL,
    data TEXT NOT NULL
) STRICT;

CREATE TABLE samples (
    cluster TEXT NOT NULL,
    series TEXT NOT NULL,
    start_ms INTEGER NOT NULL,
    data BLOB NOT NULL,
    PRIMARY KEY (cluster, series, start_ms)
) STRICT;
