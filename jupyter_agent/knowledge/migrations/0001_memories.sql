-- A project is known by its path, and after a move by the identity of its state.db.
CREATE TABLE projects (
    id INTEGER PRIMARY KEY,
    root TEXT NOT NULL UNIQUE,
    identity TEXT NOT NULL
);

CREATE TABLE memories (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    project INTEGER REFERENCES projects,  -- NULL: everywhere
    kind TEXT NOT NULL,
    content TEXT NOT NULL,
    fingerprint TEXT NOT NULL,  -- equal for duplicates
    importance INTEGER NOT NULL,
    tags TEXT NOT NULL,  -- a JSON list
    metadata TEXT NOT NULL,  -- a JSON object
    saw_data INTEGER NOT NULL,  -- written by a model that could see cells of tables
    updated REAL NOT NULL
);
CREATE INDEX memories_by_fingerprint ON memories (fingerprint);

-- Its rowid is a memory's number. The words arrive already split, since Chinese has no spaces.
CREATE VIRTUAL TABLE search USING fts5(
    words,
    tokenize = "porter unicode61 remove_diacritics 2 categories 'L* N* M*' tokenchars '_'"
);
