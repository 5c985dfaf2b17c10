-- Computes the time to acknowledge by team, from the export `entries.parquet`.

WITH milestones AS (
    SELECT
        account, subject_id, id, created_at, type, related,
        -- Each `resolve` ends one occurrence of an incident, so a later `trigger` starts the next.
        count(*) FILTER (type = 'resolve') OVER (
            PARTITION BY account, subject_id
            ORDER BY id
            ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
        ) AS occurrence_index
    FROM 'entries.parquet'
    WHERE subject_type = 'incident'
        AND type IN ('trigger', 'acknowledge', 'resolve')
        -- `outcome <> 'failure'` would also exclude the entries that have no outcome.
        AND outcome IS DISTINCT FROM 'failure'
),

first_triggers AS (
    SELECT DISTINCT ON (account, subject_id, occurrence_index) *
    FROM milestones
    WHERE type = 'trigger'
    ORDER BY id
),

occurrences AS (
    SELECT
        list_distinct([reference.id FOR reference IN first_trigger.related IF reference.type = 'team']) AS teams,
        (
            SELECT epoch_ms(min(acknowledgement.created_at)) - epoch_ms(first_trigger.created_at)
            FROM milestones AS acknowledgement
            WHERE acknowledgement.type = 'acknowledge'
                AND acknowledgement.account = first_trigger.account
                AND acknowledgement.subject_id = first_trigger.subject_id
                AND acknowledgement.occurrence_index = first_trigger.occurrence_index
                -- IDs have no reliable order within a millisecond, so times are compared.
                AND acknowledgement.created_at >= first_trigger.created_at
        ) / 1000 AS seconds_to_acknowledge
    FROM first_triggers AS first_trigger
)

SELECT
    team,
    count(*) AS triggered,
    count(seconds_to_acknowledge) AS acknowledged,
    round(avg(seconds_to_acknowledge), 1) AS mean_seconds,
    round(median(seconds_to_acknowledge), 1) AS median_seconds,
    round(max(seconds_to_acknowledge), 1) AS max_seconds
FROM (
    -- An occurrence counts for each of its teams, or for the team NULL if it has none.
    SELECT unnest(CASE WHEN len(teams) > 0 THEN teams ELSE [NULL] END) AS team, seconds_to_acknowledge
    FROM occurrences
)
GROUP BY team
ORDER BY team NULLS LAST;
