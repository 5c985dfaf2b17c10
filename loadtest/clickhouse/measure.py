"""Loads a file of entries into ClickHouse, times queries, and prints the results as JSON.

`annal-loadtest clickhouse` writes the request file, and runs this program once for each column type of `details`.
"""

import argparse
import json
import os
import resource
import statistics
import sys
import time
from pathlib import Path
from typing import TypedDict

from chdb.session import Session

# The minimum number of timed passes over a case's queries. Annal's side uses the same value.
MIN_PASS_COUNT = 3

CREATE_TABLE = """
CREATE TABLE entries (
    account LowCardinality(String),
    id FixedString(26),
    type LowCardinality(String),
    outcome LowCardinality(String),
    actor Tuple(type LowCardinality(String), id LowCardinality(String), name LowCardinality(String)),
    subject Tuple(type LowCardinality(String), id String),
    related Array(Tuple(type LowCardinality(String), id LowCardinality(String))),
    context Tuple(ip LowCardinality(String), user_agent LowCardinality(String)),
    correlation_id String,
    source LowCardinality(String),
    source_id String,
    summary String,
    details {details_type},
    INDEX timeline_index {timeline_keys} TYPE text(tokenizer = array),
    INDEX word_index {searched_text} TYPE text(tokenizer = splitByNonAlpha)
)
ENGINE = MergeTree ORDER BY (account, id)
SETTINGS default_compression_codec = 'ZSTD(1)'
"""

# The `type:id` of each timeline that an entry is on.
TIMELINE_KEYS = """arrayPushBack(
    arrayMap(reference -> concat(reference.1, ':', reference.2), related), concat(subject.type, ':', subject.id))"""

# The values that Annal searches, except for the entry's ID, which is in the primary key.
SEARCHED_TEXT = """lower(concatWithSeparator(' ',
    type, outcome, actor.type, actor.id, actor.name, subject.type, subject.id,
    arrayStringConcat(related.type, ' '), arrayStringConcat(related.id, ' '), context.ip, context.user_agent,
    correlation_id, source, source_id, summary, {details_text}))"""

# Each of these settings made the load or the queries faster than ClickHouse's default did.
SESSION_SETTINGS = {
    "max_insert_threads": os.process_cpu_count(),
    # Each insert thread needs blocks of its own.
    "min_insert_block_size_bytes": 64 << 20,
    "use_columns_cache": 1,
    "use_uncompressed_cache": 1,
    "query_plan_optimize_lazy_materialization": 0,
}
# The embedded server's default is 0, which disables that cache.
UNCOMPRESSED_CACHE_BYTES = 1 << 30


class QueryCase(TypedDict):
    name: str
    queries: list[dict[str, str]]


class Request(TypedDict):
    entries_path: str
    entry_count: int
    account: str
    page_entries: int
    top_address_count: int
    query_seconds: float
    cases: list[QueryCase]


def quote_string(value: str) -> str:
    return "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"


class Benchmark:
    """The table `entries`, whose column `details` has the type `details_type`."""

    def __init__(self, session: Session, request: Request, details_type: str) -> None:
        self.session = session
        self.request = request
        self.details_type = details_type
        is_json = details_type == "JSON"
        details_text = "arrayStringConcat(JSONAllValues(details), ' ')" if is_json else "details"
        self.searched_text = SEARCHED_TEXT.format(details_text=details_text)

    def run_sql(self, sql: str, output_format: str = "TSVRaw") -> str:
        return str(self.session.query(sql, output_format).bytes().decode())

    def measure_load(self) -> dict[str, float]:
        """Creates and fills the table, and merges it into one part."""
        for name, value in SESSION_SETTINGS.items():
            self.run_sql(f"SET {name} = {value}")
        self.run_sql(
            CREATE_TABLE.format(
                details_type=self.details_type, timeline_keys=TIMELINE_KEYS, searched_text=self.searched_text
            )
        )
        # Background merges would take CPU from the load.
        self.run_sql("SYSTEM STOP MERGES entries")
        entry_count = self.request["entry_count"]
        initial_cpu_seconds = time.process_time()
        started_at = time.perf_counter()
        self.run_sql(f"INSERT INTO entries FROM INFILE {quote_string(self.request['entries_path'])} FORMAT JSONEachRow")
        loaded_at = time.perf_counter()
        cpu_micros = (time.process_time() - initial_cpu_seconds) * 1e6 / entry_count
        self.run_sql("SYSTEM START MERGES entries")
        self.run_sql("OPTIMIZE TABLE entries FINAL")
        compaction_seconds = time.perf_counter() - loaded_at
        parts = self.run_sql(
            "SELECT sum(rows), sum(bytes_on_disk) FROM system.parts WHERE table = 'entries' AND active"
        )
        row_count, disk_bytes = map(int, parts.split())
        if row_count != entry_count:
            sys.exit(f"ClickHouse has {row_count} rows, expected {entry_count}")
        entries_per_second = entry_count / (loaded_at - started_at)
        return {
            "readable_per_second": entries_per_second,
            "searchable_per_second": entries_per_second,
            "process_cpu_micros": cpu_micros,
            # No other process takes part in the load.
            "machine_cpu_micros": cpu_micros,
            "peak_mib": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
            "compaction_seconds": compaction_seconds,
            "disk_bytes": disk_bytes / entry_count,
        }

    def build_path_condition(self, path: str, value: str) -> str:
        if self.details_type == "JSON":
            return f"details.{path}.:String = {quote_string(value)}"
        keys = ", ".join(map(quote_string, path.split(".")))
        # The text index selects the candidates, so that fewer rows are parsed.
        return f"{self.build_word_condition(value)} AND JSONExtractString(details, {keys}) = {quote_string(value)}"

    def build_word_condition(self, words: str) -> str:
        return f"hasAllTokens({self.searched_text}, {quote_string(words.lower())})"

    def build_sql(self, query: dict[str, str]) -> str:
        account_rows = f"FROM entries WHERE account = {quote_string(self.request['account'])}"
        page_order = f"ORDER BY account DESC, id DESC LIMIT {self.request['page_entries']}"
        match query:
            case {"kind": "count_by_actor"}:
                return f"SELECT concat(actor.type, ':', actor.id), count() {account_rows} GROUP BY actor.type, actor.id"
            case {"kind": "top_addresses"}:
                top_order = f"ORDER BY count() DESC, context.ip LIMIT {self.request['top_address_count']}"
                return f"SELECT context.ip, count() {account_rows} GROUP BY context.ip {top_order}"
            case {"kind": "path_count", "path": path, "value": value}:
                return f"SELECT count() {account_rows} AND {self.build_path_condition(path, value)}"
            case {"kind": "path_page", "path": path, "value": value}:
                condition = self.build_path_condition(path, value)
            case {"kind": "timeline_page", "reference_type": reference_type, "reference_id": reference_id}:
                condition = f"hasAllTokens({TIMELINE_KEYS}, [{quote_string(f'{reference_type}:{reference_id}')}])"
            case {"kind": "search_page", "word": word}:
                condition = self.build_word_condition(word)
            case _:
                raise ValueError(f"unknown query {query}")
        return f"SELECT * {account_rows} AND {condition} {page_order}"

    def measure_case(self, case: QueryCase) -> tuple[float, list[str]]:
        """Returns the median latency in milliseconds, and the answers of an untimed first pass."""
        statements = [self.build_sql(query) for query in case["queries"]]
        is_page = case["queries"][0]["kind"].endswith("_page")
        output_format = "JSONEachRow" if is_page else "TSVRaw"
        answers = []
        for sql in statements:
            lines = self.run_sql(sql, output_format).splitlines()
            if is_page:
                answers.append(",".join(json.loads(line)["id"] for line in lines))
            else:
                answers.append(",".join(sorted(line.replace("\t", " ") for line in lines)))
        samples: list[float] = []
        deadline = time.perf_counter() + self.request["query_seconds"]
        while len(samples) < MIN_PASS_COUNT * len(statements) or time.perf_counter() < deadline:
            for sql in statements:
                sent_at = time.perf_counter()
                self.run_sql(sql, output_format)
                samples.append(time.perf_counter() - sent_at)
        return statistics.median(samples) * 1000, answers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("request_path", type=Path)
    parser.add_argument("data_directory")
    parser.add_argument("details_type", choices=["JSON", "String"])
    arguments = parser.parse_args()
    request: Request = json.loads(arguments.request_path.read_text())
    with Session(f"{arguments.data_directory}?uncompressed_cache_size={UNCOMPRESSED_CACHE_BYTES}") as session:
        benchmark = Benchmark(session, request, arguments.details_type)
        metrics = benchmark.measure_load()
        answers = {}
        for case in request["cases"]:
            metrics[case["name"]], answers[case["name"]] = benchmark.measure_case(case)
        version = benchmark.run_sql("SELECT version()").strip()
    description = f"ClickHouse {version}, with details as {arguments.details_type}"
    json.dump({"description": description, "metrics": metrics, "answers": answers}, sys.stdout)


if __name__ == "__main__":
    main()
