//! Every publishing path must apply the mask, and must report any entry that it does not deliver.

mod counters;
mod floors;
mod masking;

use crate::harness::TestLog;

/// Returns the values of the entry topic's records, one per line.
async fn read_entry_topic(log: &TestLog) -> String {
    log.build_kcat_command().args(["-C", "-e", "-q"]).run().await.assert_success()
}
