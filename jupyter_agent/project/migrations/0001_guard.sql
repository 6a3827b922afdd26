-- Names this database, so that records in the user's own folder find it after the project moves.
CREATE TABLE identity (id TEXT NOT NULL);
INSERT INTO identity VALUES (lower(hex(randomblob(16))));

-- Approvals and questions that wait for a person.
CREATE TABLE requests (
    id TEXT PRIMARY KEY,
    body TEXT NOT NULL,
    signature TEXT NOT NULL,
    expires REAL NOT NULL,
    state TEXT NOT NULL,  -- open, shown or answered; a closed one is deleted
    answer TEXT,
    answer_signature TEXT
);
CREATE INDEX requests_by_state ON requests (state);

CREATE TABLE audit (
    chain TEXT NOT NULL,
    number INTEGER NOT NULL,
    entry TEXT NOT NULL,
    mac TEXT NOT NULL,
    PRIMARY KEY (chain, number)
);
