-- Runs that have not ended. One that has is known by its folder alone.
CREATE TABLE queue (
    position INTEGER PRIMARY KEY AUTOINCREMENT,
    run_id TEXT NOT NULL UNIQUE,
    node_id TEXT NOT NULL,
    root TEXT NOT NULL,
    owner TEXT NOT NULL,  -- the root, signed with the user's key
    work TEXT NOT NULL,  -- equal for runs that would do the same
    cpus REAL NOT NULL,  -- of this machine, so 0 on a cluster
    memory INTEGER NOT NULL,
    status TEXT NOT NULL DEFAULT 'queued',  -- or running
    supervised_by TEXT NOT NULL DEFAULT '',
    claimed REAL,
    container TEXT NOT NULL DEFAULT '',
    held TEXT NOT NULL DEFAULT ''  -- why a claimed run is not getting on
);
CREATE INDEX queue_by_status ON queue (owner, status, cpus > 0, position);
CREATE INDEX queue_by_node ON queue (node_id);

CREATE TABLE hashes (path BLOB PRIMARY KEY, stamp TEXT NOT NULL, sha256 TEXT NOT NULL);
