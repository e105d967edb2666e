-- A fleet's staff keys of this name are revoked if they were made up to this Unix millisecond.
CREATE TABLE outrigger_revocations (
    fleet BLOB NOT NULL,
    name BLOB NOT NULL,
    until_ms BIGINT NOT NULL,
    PRIMARY KEY (fleet, name)
);

-- The letters that backends have sent, each by a hash of its address and its id. One is new only within the
-- transaction that sends it.
CREATE TABLE outrigger_receipts (
    id BLOB PRIMARY KEY,
    expires BIGINT NOT NULL,
    is_new BIGINT NOT NULL
);
CREATE INDEX outrigger_receipts_by_expiry ON outrigger_receipts (expires);
