-- The PostgreSQL migration explains why a column of this view has a new name.
DROP VIEW current_epoch;
CREATE VIEW current_epoch AS SELECT 'embedded' AS id, true AS has_applied_erasures, true AS caught_up;
