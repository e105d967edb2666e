-- The nodes that run services, each under a lease of its own. The version is the game's, and the
-- willingness is 0 if it has gone. Only the most willing share out the partitions.
CREATE TABLE outrigger_hosts (
    fence BIGINT PRIMARY KEY,
    version BLOB NOT NULL,
    willingness BIGINT NOT NULL
);

-- A service's key belongs to one of these, and so to the host whose lease has that fence, if any does. One
-- that has a version is left to the hosts that run it.
CREATE TABLE outrigger_partitions (
    part BIGINT PRIMARY KEY,
    fence BIGINT NOT NULL DEFAULT 0,
    version BLOB
);
WITH RECURSIVE counted (part) AS (VALUES (0) UNION ALL SELECT part + 1 FROM counted WHERE part < 255)
INSERT INTO outrigger_partitions (part) SELECT part FROM counted;

-- The data is JSON. The service with no name has the time of each schedule's last run.
CREATE TABLE outrigger_services (
    service BLOB NOT NULL,
    key BLOB NOT NULL,
    data BLOB NOT NULL,
    PRIMARY KEY (service, key)
);

-- Calls that have yet to be run. The arguments are a JSON list, and the time is in Unix microseconds.
CREATE TABLE outrigger_timers (
    id BLOB PRIMARY KEY,
    part BIGINT NOT NULL,
    service BLOB NOT NULL,
    key BLOB NOT NULL,
    method BLOB NOT NULL,
    arguments BLOB NOT NULL,
    due BIGINT NOT NULL,
    tries BIGINT NOT NULL,
    is_saved_call BIGINT NOT NULL
);
CREATE INDEX outrigger_timers_by_due ON outrigger_timers (due);
CREATE INDEX outrigger_timers_by_key ON outrigger_timers (service, key);

-- The answers of calls that have taken effect, each an `Outcome` of `exchange.proto`. One is deleted once
-- it has expired, and its root is no timer's id.
CREATE TABLE outrigger_answers (
    id BLOB PRIMARY KEY,
    root BLOB NOT NULL,
    expires BIGINT NOT NULL,
    answer BLOB NOT NULL
);
CREATE INDEX outrigger_answers_by_expiry ON outrigger_answers (expires);

-- A leaderboard's sign is -1 if its highest score ranks first, and else 1. One with no name has been
-- deleted, and its rows are being removed.
CREATE TABLE outrigger_boards (
    id INTEGER PRIMARY KEY,
    name BLOB UNIQUE,
    sign BIGINT NOT NULL,
    last_seq BIGINT NOT NULL
);

-- Rows rank by their place, which is the score times the board's sign, and then by `seq`, which counts
-- the board's changes. The data is JSON. Change them only through Outrigger, which keeps the bands true.
CREATE TABLE outrigger_scores (
    key BLOB NOT NULL,
    board BIGINT NOT NULL,
    place REAL NOT NULL,
    seq BIGINT NOT NULL,
    data BLOB,
    PRIMARY KEY (key, board)
);
CREATE INDEX outrigger_scores_by_rank ON outrigger_scores (board, place, seq);

-- How many rows there are from this place and `seq` up to the next band's. A board's first has the `seq` 0.
CREATE TABLE outrigger_bands (
    id INTEGER PRIMARY KEY,
    board BIGINT NOT NULL,
    place REAL NOT NULL,
    seq BIGINT NOT NULL,
    size BIGINT NOT NULL,
    UNIQUE (board, place, seq)
);
