-- Holds every role but the tables' owner to the changes that G4 and G5 need. A grant can only say
-- "may update"; these say which updates.

-- A temporary table must not be able to stand in for a real one inside a guard.
SELECT set_config('search_path', format('%I, pg_temp', current_schema()), true);

-- A writer plans each of its statements anew, which here would be once for every row.
CREATE FUNCTION guard_content() RETURNS trigger LANGUAGE plpgsql
    SET search_path FROM CURRENT SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    allowed boolean := false;
BEGIN
    IF pg_has_role((SELECT relowner FROM pg_class WHERE oid = TG_RELID), 'USAGE') THEN
        RETURN coalesce(NEW, OLD);
    END IF;

    CASE TG_TABLE_NAME || ' ' || TG_OP
    WHEN 'entries DELETE', 'unserved DELETE', 'arrivals DELETE' THEN
        -- Their triggers leave out what a floor hides.
        allowed := false;
    WHEN 'entries UPDATE' THEN
        IF (NEW.received_at, NEW.log_topic, NEW.log_partition, NEW.log_offset)
            = (OLD.received_at, OLD.log_topic, OLD.log_partition, OLD.log_offset)
        THEN
            -- A redaction that is on record takes more of it.
            allowed := NEW.redaction > coalesce(OLD.redaction, 0) AND length(NEW.body) <= length(OLD.body)
                AND EXISTS (SELECT FROM redactions
                    WHERE (account, id, redaction) = (OLD.account, OLD.id, NEW.redaction));
        ELSE
            -- A record that is no later takes its place, and it is kept as a copy.
            allowed := NEW.received_at <= OLD.received_at AND EXISTS (SELECT FROM unserved
                WHERE (log_topic, log_partition, log_offset) = (OLD.log_topic, OLD.log_partition, OLD.log_offset)
                    AND id = OLD.id AND (body = OLD.body OR is_erased(unserved)));
        END IF;
    WHEN 'links DELETE', 'links UPDATE' THEN
        -- A run keeps within its bounds, and loses only entries that have gone or have lost its value.
        allowed := (TG_OP = 'DELETE' OR (NEW.low >= OLD.low AND NEW.high <= OLD.high)) AND NOT EXISTS (
            SELECT FROM (
                SELECT ids_in(OLD) EXCEPT SELECT kept FROM ids_in(NEW) AS kept WHERE kept BETWEEN NEW.low AND NEW.high
            ) AS lost (id), LATERAL (
                SELECT hashes FROM entries WHERE (account, id) = ((OLD.key >> 32)::integer, lost.id) OFFSET 0
            ) AS entry, generate_series(1, length(hashes), 4) AS start
            WHERE substr(hashes, start, 4) = substr(int8send(OLD.key), 5));
    WHEN 'unserved UPDATE' THEN
        allowed := is_erased(OLD)
            OR (NEW.body = OLD.body AND ARRAY[OLD.reason, NEW.reason] <@ ARRAY['duplicate', 'id_conflict']);
    WHEN 'accounts UPDATE' THEN
        -- A floor only rises, and only to where an erasure on record puts it.
        allowed := NEW.floor_at = OLD.floor_at OR (NEW.floor_at > OLD.floor_at AND EXISTS (
            SELECT FROM floors WHERE floor_at = NEW.floor_at AND account IN (0, OLD.key)));
    END CASE;

    IF allowed THEN
        RETURN coalesce(NEW, OLD);
    END IF;
    RAISE insufficient_privilege USING MESSAGE = format(
        '%s is append-only: this %s is neither an erasure on record nor an earlier record taking its place',
        TG_TABLE_NAME, TG_OP);
END $$;

CREATE FUNCTION is_erased(held unserved) RETURNS boolean LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    RETURN EXISTS (SELECT FROM redactions WHERE (account, id) = (held.account, held.id))
        OR EXISTS (SELECT FROM purges JOIN topics ON topics.name = purges.topic
            WHERE (topics.key, log_partition, log_offset) = (held.log_topic, held.log_partition, held.log_offset));
END $$;

CREATE TRIGGER guard BEFORE UPDATE ON entries FOR EACH ROW EXECUTE FUNCTION guard_content();
CREATE TRIGGER guard BEFORE UPDATE ON unserved FOR EACH ROW EXECUTE FUNCTION guard_content();
CREATE TRIGGER guard BEFORE UPDATE ON links FOR EACH ROW EXECUTE FUNCTION guard_content();
CREATE TRIGGER guard BEFORE UPDATE OF floor_at ON accounts FOR EACH ROW EXECUTE FUNCTION guard_content();

CREATE FUNCTION millis_of(id uuid) RETURNS bigint LANGUAGE sql IMMUTABLE
    RETURN ('x' || encode(substr(uuid_send(id), 1, 6), 'hex'))::bit(48)::bigint;
CREATE FUNCTION is_hidden(account integer, millis bigint) RETURNS boolean LANGUAGE sql STABLE
    SET plan_cache_mode = force_generic_plan
    RETURN EXISTS (SELECT FROM accounts WHERE key = account AND millis < floor_at);

-- A sweep deletes by the thousand. A BEFORE trigger would lock each row first, and one for the whole statement would
-- rest on transition tables, which several releases of PostgreSQL fill wrongly for a MERGE.
CREATE TRIGGER guard_deletion AFTER DELETE ON entries FOR EACH ROW
    WHEN (NOT is_hidden(OLD.account, millis_of(OLD.id))) EXECUTE FUNCTION guard_content();
CREATE TRIGGER guard_deletion AFTER DELETE ON unserved FOR EACH ROW
    WHEN (NOT is_hidden(OLD.account, OLD.aged_at)) EXECUTE FUNCTION guard_content();
CREATE TRIGGER guard_deletion AFTER DELETE ON links FOR EACH ROW
    WHEN (NOT is_hidden((OLD.key >> 32)::integer, millis_of(OLD.high))) EXECUTE FUNCTION guard_content();
CREATE TRIGGER guard_deletion AFTER DELETE ON arrivals FOR EACH ROW
    WHEN (NOT is_hidden(OLD.account, OLD.newest_at)) EXECUTE FUNCTION guard_content();
