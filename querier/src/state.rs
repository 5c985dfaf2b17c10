//! The querier's settings, and the state that its handlers share.

use std::sync::Arc;
use std::time::Duration;

use annal_server::CheckpointSigner;
use annal_store::retention::RetentionStateReader;
use annal_store::{Database, Pool};
use axum::extract::State;
use tokio_util::sync::CancellationToken;

use crate::access_log::AccessLog;
use crate::feed_cache::FeedCache;
use crate::limits::QuerierLimits;
use crate::proofs::ObservedMismatches;
use crate::tracker::ProgressTracker;

/// The configuration of one querier.
#[derive(Clone)]
pub struct QuerierSettings {
    pub database: Database,
    /// The stack's name, for the status and the metrics.
    pub stack: String,
    /// The maximum number of pooled database connections.
    pub max_connections: usize,
    /// The lag at which `/freshz` fails.
    pub lag_threshold: Duration,
    /// The public base URL of this API. `None` derives it from each request's `Host` header.
    pub public_url: Option<url::Url>,
    /// Without it, the routes that sign respond with 501.
    pub checkpoint_signer: Option<CheckpointSigner>,
    pub access_log: AccessLog,
}

/// The state that all request handlers and background tasks share.
pub(crate) struct Querier {
    pub settings: QuerierSettings,
    pub pool: Pool,
    pub tracker: Arc<ProgressTracker>,
    pub limits: QuerierLimits,
    pub feed_cache: FeedCache,
    /// Loaded by the first request of the retention route.
    pub retention_state_reader: tokio::sync::Mutex<RetentionStateReader>,
    pub observed_mismatches: ObservedMismatches,
    pub shutdown: CancellationToken,
}

/// The extractor through which a handler receives the [`Querier`].
pub(crate) type QuerierState = State<Arc<Querier>>;
