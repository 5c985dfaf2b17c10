// Reads every log entry with pdjs, and prints their IDs. pdjs cannot page through audit records.
//
// Usage: node page.js PORT TOKEN. The host is always loopback.

import { api } from "@pagerduty/pdjs";

const [port, token] = process.argv.slice(2);
const client = api({ token, server: `127.0.0.1:${Number(port)}` });

/** @type {string[]} */
const ids = [];
/** @type {import("@pagerduty/pdjs/build/src/api.js").APIResponse | undefined} */
let page = await client.get("/log_entries?limit=100");
while (page) {
	for (const entry of page.data.log_entries) ids.push(entry.id);
	page = await page.next?.();
}
console.log(JSON.stringify({ log_entries: ids }));
