-- The strings that Annal searches: the summary, the references' names, the IP address and the details.
CREATE INDEX ON entries USING gin (to_tsvector('simple',
    jsonb_path_query_array(body, '$.summary') || jsonb_path_query_array(body, '$.*.name')
    || jsonb_path_query_array(body, '$.context.ip') || jsonb_path_query_array(body, '$.details')));
