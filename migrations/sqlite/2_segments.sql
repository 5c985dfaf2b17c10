
-- Entries are stored in segments. The PostgreSQL migration has the comments.

ALTER TABLE entries RENAME TO version_1_entries;
DROP TABLE links;
DROP TABLE arrivals;
DROP TABLE index_progress;
DROP TABLE index_marks;
DROP TABLE segments;
DROP TABLE segment_pages;
DROP TABLE segment_values;
ALTER TABLE progress RENAME COLUMN last_hash TO last_record_hash;

CREATE TABLE segments (
    key INTEGER PRIMARY KEY, cost_bytes INTEGER NOT NULL, oldest_at INTEGER NOT NULL, last_received_at INTEGER NOT NULL,
    min_id BLOB NOT NULL, max_id BLOB NOT NULL, first_account INTEGER NOT NULL, last_account INTEGER NOT NULL,
    page_count INTEGER NOT NULL, level INTEGER NOT NULL, change_count INTEGER NOT NULL DEFAULT 0
);

CREATE TABLE segment_parts (
    segment INTEGER NOT NULL, min_offset INTEGER NOT NULL, max_offset INTEGER NOT NULL,
    min_id BLOB NOT NULL, max_id BLOB NOT NULL, first_ordinal INTEGER NOT NULL, entry_count INTEGER NOT NULL,
    account INTEGER NOT NULL, log_topic INTEGER NOT NULL, log_partition INTEGER NOT NULL,
    is_in_object_store BOOLEAN NOT NULL DEFAULT false, patches BLOB,
    PRIMARY KEY (segment, first_ordinal)
);
CREATE INDEX segment_parts_of_account ON segment_parts (account, max_id, min_id);

CREATE TABLE segment_offsets (
    segment INTEGER NOT NULL, min_offset INTEGER NOT NULL, max_offset INTEGER NOT NULL,
    log_topic INTEGER NOT NULL, log_partition INTEGER NOT NULL,
    PRIMARY KEY (segment, log_topic, log_partition)
);

CREATE TABLE segment_pages (
    segment INTEGER NOT NULL, page_index INTEGER NOT NULL, bytes BLOB NOT NULL,
    PRIMARY KEY (segment, page_index)
);

CREATE TABLE unused_segments (key INTEGER PRIMARY KEY, merge_queue INTEGER NOT NULL);

-- Older segments move to an object store. The PostgreSQL migration has the comments.

ALTER TABLE segments ADD object_name TEXT;
ALTER TABLE segments ADD is_in_object_store BOOLEAN NOT NULL DEFAULT false;

CREATE TABLE emptied_lineages (object_name TEXT PRIMARY KEY);

CREATE TABLE object_storage (
    storage_id TEXT PRIMARY KEY, manifest_name TEXT NOT NULL DEFAULT '', manifest_token INTEGER NOT NULL DEFAULT 0,
    previous_manifest_token INTEGER NOT NULL DEFAULT 0
);
INSERT INTO object_storage (storage_id) VALUES (lower(hex(randomblob(16))));
