-- A server's hold on all its locks. Its number is never used again. Times are Unix milliseconds.
CREATE TABLE outrigger_leases (
    fence INTEGER PRIMARY KEY AUTOINCREMENT,
    expires BIGINT NOT NULL
);

-- All three are UTF-8, kept as bytes since text may hold a NUL. A value is JSON, or NULL if there is
-- none. A key is locked while its fence has a lease.
CREATE TABLE outrigger_entries (
    store BLOB NOT NULL,
    key BLOB NOT NULL,
    value BLOB,
    fence BIGINT,
    PRIMARY KEY (store, key)
);

-- Leases go by the database's clock, so nodes' clocks do not matter.
CREATE VIEW outrigger_clock AS SELECT CAST(unixepoch('subsec') * 1000 AS INTEGER) AS now;
