"""Reads every log entry and audit record with PagerDuty's Python client, and prints their IDs.

Usage: page.py PORT CERTIFICATE TOKEN. The host is always loopback.
"""

import json
import ssl
import sys
from datetime import UTC, datetime

from pagerduty import RestApiV2Client

port, certificate, token = sys.argv[1:]
client = RestApiV2Client(
    token,
    base_url=f"https://127.0.0.1:{int(port)}",
    verify=ssl.create_default_context(cafile=certificate),
    trust_env=False,
)

# `iter_all` stops at 10,000 results. `iter_history` bisects the range until each part has fewer.
since = datetime(2020, 1, 1, tzinfo=UTC)
until = datetime(2026, 1, 1, tzinfo=UTC)
log_entries = list(client.iter_history("/log_entries", since, until))
records = list(client.iter_cursor("/audit/records"))

# `rget` requests the `self` URL of its argument, and rejects a URL outside the base URL.
assert client.rget(log_entries[0]) == log_entries[0]
last_page = client.jget("/log_entries", params={"offset": 10_000, "total": True})
assert isinstance(last_page, dict)
assert (last_page["total"], len(last_page["log_entries"])) == (len(log_entries), 25)

json.dump(
    {
        "log_entries": [entry["id"] for entry in log_entries],
        "records": [record["id"] for record in records],
    },
    sys.stdout,
)
