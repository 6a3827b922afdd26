CREATE TABLE conversations (
    id TEXT PRIMARY KEY,
    owner TEXT NOT NULL,
    updated REAL NOT NULL,
    format_version INTEGER NOT NULL  -- of the JSON in the four tables below
);

CREATE TABLE turns (
    conversation_id TEXT NOT NULL,
    number INTEGER NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (conversation_id, number)
);

-- Apart from their turn, so that a late step costs no more to store than an early one.
CREATE TABLE steps (
    conversation_id TEXT NOT NULL,
    turn INTEGER NOT NULL,
    number INTEGER NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (conversation_id, turn, number)
);

-- What was sent to a model. A conversation has more than one after a compaction or a sub-agent.
CREATE TABLE histories (
    conversation_id TEXT NOT NULL,
    number INTEGER NOT NULL,
    head TEXT NOT NULL,
    progress TEXT NOT NULL,
    PRIMARY KEY (conversation_id, number)
);

CREATE TABLE messages (
    conversation_id TEXT NOT NULL,
    history INTEGER NOT NULL,
    number INTEGER NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (conversation_id, history, number)
);

CREATE TRIGGER conversation_deleted AFTER DELETE ON conversations BEGIN
    DELETE FROM turns WHERE conversation_id = OLD.id;
    DELETE FROM steps WHERE conversation_id = OLD.id;
    DELETE FROM histories WHERE conversation_id = OLD.id;
    DELETE FROM messages WHERE conversation_id = OLD.id;
END;
