//! Remembers the altered trees that reads have found. The querier cannot write to the database, so it retains them
//! until the creator's background check has examined the same data.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use annal_server::Problem;
use annal_shared::proof::TreeMismatch;
use annal_shared::{ALL_ACCOUNTS, Time};
use annal_store::{StoreError, proof, with_pooled_connection};
use parking_lot::Mutex;

use crate::reads::convert_store_error;
use crate::state::Querier;

/// Further accounts are not remembered, and each of their proofs still checks its own leaves.
const MAX_ACCOUNT_COUNT: usize = 4096;
const EXPIRY_INTERVAL: Duration = Duration::from_secs(1);

struct Observation {
    mismatch: TreeMismatch,
    /// The database's epoch and clock at the time of the read.
    epoch: Option<String>,
    found_at: Time,
}

/// The latest mismatch of each account.
#[derive(Default)]
pub(crate) struct ObservedMismatches(Mutex<BTreeMap<String, Observation>>);

impl ObservedMismatches {
    /// Fails if `account` or `*` has a mismatch.
    pub(super) fn require_none(&self, account: &str) -> Result<(), Problem> {
        let observations = self.0.lock();
        match observations.get(account).or_else(|| observations.get(ALL_ACCOUNTS)) {
            Some(observation) => {
                Err(convert_store_error(StoreError::TreeMismatch(Box::new(observation.mismatch.clone()))))
            }
            None => Ok(()),
        }
    }

    /// Adds the mismatches of the accounts that `mismatches` lacks.
    pub fn append_to(&self, mismatches: &mut Vec<TreeMismatch>) {
        for Observation { mismatch, .. } in self.0.lock().values() {
            if mismatches.iter().all(|listed_mismatch| listed_mismatch.account != mismatch.account) {
                mismatches.push(mismatch.clone());
            }
        }
    }
}

impl Querier {
    /// Runs `read_future`, and remembers a mismatch that it reports.
    pub(super) async fn observe_mismatch<T>(
        &self,
        read_future: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T, StoreError> {
        let result = Box::pin(read_future).await;
        if let Err(StoreError::TreeMismatch(mismatch)) = &result
            && let Some(state) = self.tracker.get_serving_state()
        {
            let observation = Observation {
                mismatch: (**mismatch).clone(),
                epoch: state.epoch.clone(),
                found_at: state.now,
            };
            let mut observations = self.observed_mismatches.0.lock();
            if observations.len() < MAX_ACCOUNT_COUNT {
                observations.entry(mismatch.account.clone()).or_insert(observation);
            }
        }
        result
    }
}

/// Forgets each mismatch once the database is restored, or a pass of the background check has started after it and
/// completed. That pass has recorded the mismatch in the database, unless it was repaired.
pub(crate) async fn run_expiry_loop(querier: Arc<Querier>) {
    let observations = &querier.observed_mismatches.0;
    loop {
        let mismatch_count = observations.lock().len();
        metrics::gauge!("annal_tree_mismatches", "source" => "read").set(mismatch_count as f64);
        tokio::time::sleep(EXPIRY_INTERVAL).await;
        let Some(state) = querier.tracker.get_serving_state().filter(|_| mismatch_count > 0) else {
            continue;
        };
        let read_future =
            with_pooled_connection!(querier.pool, |connection| proof::read_checked_at(connection).await);
        if let Ok(checked_at) = querier.run_internal_read(read_future).await {
            observations.lock().retain(|_, observation| {
                observation.epoch == state.epoch && checked_at <= Some(observation.found_at)
            });
        }
    }
}
