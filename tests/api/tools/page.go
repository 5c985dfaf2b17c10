// Reads every log entry and audit record with go-pagerduty, and prints their IDs.
//
// Usage: page PORT TOKEN. The host is always loopback.
package main

import (
	"context"
	"encoding/json"
	"log"
	"os"

	"github.com/PagerDuty/go-pagerduty"
)

// requireValue returns value, or exits the process if err is not nil.
func requireValue[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	// NewOAuthClient would ignore the endpoint option, and call PagerDuty.
	client := pagerduty.NewClient(os.Args[2], pagerduty.WithAPIEndpoint("https://127.0.0.1:"+os.Args[1]))
	ctx := context.Background()
	ids := map[string][]string{}

	for options := (pagerduty.ListLogEntriesOptions{Limit: 100}); ; options.Offset += options.Limit {
		page := requireValue(client.ListLogEntriesWithContext(ctx, options))
		for _, entry := range page.LogEntries {
			ids["log_entries"] = append(ids["log_entries"], entry.ID)
		}
		if !page.More {
			break
		}
	}
	firstID := ids["log_entries"][0]
	if fetchedEntry := requireValue(client.GetLogEntryWithContext(ctx, firstID, pagerduty.GetLogEntryOptions{})); fetchedEntry.ID != firstID {
		log.Fatalf("expected log entry %s, got %s", firstID, fetchedEntry.ID)
	}

	// ListAuditRecordsPaginated panics at the null cursor of the last page.
	for options := (pagerduty.ListAuditRecordsOptions{Limit: 100}); ; {
		page := requireValue(client.ListAuditRecords(ctx, options))
		for _, record := range page.Records {
			ids["records"] = append(ids["records"], record.ID)
		}
		if page.NextCursor == nil {
			break
		}
		options.Cursor = *page.NextCursor
	}
	requireValue(os.Stdout.Write(requireValue(json.Marshal(ids))))
}
