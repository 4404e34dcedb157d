-- A finding was one job's. It becomes its cluster's, with a sighting for each job that has reported it.

ALTER TABLE findings RENAME TO job_findings;
DROP INDEX findings_open;

CREATE TABLE findings (
    id INTEGER PRIMARY KEY,
    cluster TEXT NOT NULL,
    code TEXT NOT NULL,
    subject TEXT NOT NULL,
    severity TEXT NOT NULL,
    -- Higher is more severe.
    rank INTEGER NOT NULL,
    -- Arrays of names.
    jobs TEXT NOT NULL,
    policies TEXT NOT NULL,
    resolved_ms INTEGER,
    data TEXT NOT NULL
) STRICT;
CREATE UNIQUE INDEX findings_open ON findings (cluster, code, subject) WHERE resolved_ms IS NULL;
CREATE INDEX findings_resolved ON findings (cluster, resolved_ms) WHERE resolved_ms IS NOT NULL;

WITH owned AS (
    -- Ad-hoc runs had `POLICY@CLUSTER` as their job.
    SELECT *,
           substr(job, -length(cluster) - 1) = '@' || cluster AS ad_hoc,
           CASE severity WHEN 'info' THEN 0 WHEN 'critical' THEN 2 ELSE 1 END AS rank,
           strftime('%Y-%m-%dT%H:%M:%fZ', last_ms / 1000.0, 'unixepoch') AS last_seen_at
    FROM job_findings
), attributed AS (
    SELECT *,
           iif(ad_hoc, substr(job, 1, length(job) - length(cluster) - 1),
               coalesce((SELECT policy FROM runs WHERE runs.id = owned.run), '')) AS policy
    FROM owned
), merged AS (
    SELECT cluster, code, subject, resolved_ms, min(first_ms) AS first_ms, max(rank) AS rank,
           json_group_array(job) FILTER (WHERE NOT ad_hoc) AS jobs,
           json_group_array(DISTINCT policy) FILTER (WHERE resolved_ms IS NULL) AS policies,
           json_group_array(json_object(
               'reporter', json_object(
                   'job', iif(ad_hoc, NULL, job), 'as_configured', json(iif(ad_hoc, 'false', 'true')), 'policy', policy,
                   -- Its settings are not known, so it is like no other reporter.
                   'scope', 'unknown-' || id),
               'observation', json_object('severity', severity, 'message', message, 'remedy', remedy),
               'run', CAST(run AS TEXT), 'seen_at', last_seen_at,
               'held_by', CAST(run AS TEXT), 'held_at', last_seen_at)) AS sightings
    FROM attributed
    GROUP BY cluster, code, subject, resolved_ms
)
INSERT INTO findings (cluster, code, subject, severity, rank, jobs, policies, resolved_ms, data)
SELECT cluster, code, subject, '["info", "warning", "critical"]' ->> rank, rank, jobs, policies, resolved_ms,
       json_object(
           'cluster', cluster,
           'cluster_id', (SELECT data ->> 'id' FROM clusters WHERE name = merged.cluster),
           'key', json_object('code', code, 'subject', subject),
           'first_seen_at', strftime('%Y-%m-%dT%H:%M:%fZ', first_ms / 1000.0, 'unixepoch'),
           'sightings', json(iif(resolved_ms IS NULL, sightings, '[]')),
           'withdrawn', json(iif(resolved_ms IS NULL, '[]', sightings)),
           'resolved_at', strftime('%Y-%m-%dT%H:%M:%fZ', resolved_ms / 1000.0, 'unixepoch'))
FROM merged;

DROP TABLE job_findings;
