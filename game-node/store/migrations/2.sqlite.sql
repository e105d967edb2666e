-- A node renews all its servers' leases by moving this one time on.
CREATE TABLE outrigger_nodes (
    node BIGINT PRIMARY KEY,
    expires BIGINT NOT NULL
);

-- A lease that has a node lapses with that node, and its own time is set far ahead.
ALTER TABLE outrigger_leases ADD COLUMN node BIGINT;
CREATE INDEX outrigger_leases_by_node ON outrigger_leases (node);

-- The numbers of the lease's last locking and last commit, and whether that commit took effect.
ALTER TABLE outrigger_leases ADD COLUMN last_lock BIGINT NOT NULL DEFAULT 0;
ALTER TABLE outrigger_leases ADD COLUMN last_commit BIGINT NOT NULL DEFAULT 0;
ALTER TABLE outrigger_leases ADD COLUMN accepted BIGINT NOT NULL DEFAULT 0;

-- Letters that no session has taken yet. The sender is a lease's fence, and the message is JSON.
CREATE TABLE outrigger_mail (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    store BLOB NOT NULL,
    key BLOB NOT NULL,
    sender BIGINT NOT NULL,
    message BLOB NOT NULL
);
CREATE INDEX outrigger_mail_by_key ON outrigger_mail (store, key);
