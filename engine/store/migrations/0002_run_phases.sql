-- A run's phase is one value, in place of the fields that it was worked out from.

UPDATE runs SET status = json_remove(
    json_set(status, '$.phase', json(CASE
        WHEN finished_ms IS NOT NULL THEN json_object('is', 'ended', 'outcome', state)
        WHEN status ->> '$.ending.state' IS NOT NULL THEN json_object(
            'is', 'cleaning-up', 'outcome', status ->> '$.ending.state', 'deadline', status ->> '$.ending.deadline')
        WHEN status ->> '$.approval.awaited' THEN json_object('is', 'awaiting-approval')
        WHEN status ->> '$.started_at' IS NULL THEN json_object('is', 'queued')
        WHEN spec ->> '$.dry_run' THEN json_object('is', 'rehearsing')
        ELSE json_object('is', 'working')
    END)),
    '$.ending', '$.approval.awaited');
