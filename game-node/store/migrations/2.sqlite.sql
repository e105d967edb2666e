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

-- Letters that have been taken, and that could not be deleted just then.
CREATE TABLE outrigger_taken (
    id BIGINT PRIMARY KEY
);

-- A key with a row here has its value in pieces, and whatever its entry holds is out of date.
CREATE TABLE outrigger_overflow (
    store BLOB NOT NULL,
    key BLOB NOT NULL,
    writer BIGINT NOT NULL,
    digest BLOB NOT NULL,
    PRIMARY KEY (store, key)
);
CREATE INDEX outrigger_overflow_by_value ON outrigger_overflow (writer, digest);

-- The writer is a lease's fence, and the digest is the SHA-256 of all the pieces in order.
CREATE TABLE outrigger_pieces (
    writer BIGINT NOT NULL,
    digest BLOB NOT NULL,
    number BIGINT NOT NULL,
    bytes BLOB NOT NULL,
    PRIMARY KEY (writer, digest, number)
);
