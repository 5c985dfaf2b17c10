//! The destination of a command's writes: Kafka if brokers are configured, otherwise the gateway.

use std::collections::BTreeMap;
use std::time::Duration;

use annal_client::GatewayClient;
use annal_kafka::KafkaArgs;
use annal_publisher::{PreparedRecord, Publisher, TickSchedule};
use annal_shared::retention::{Directive, HoldRequest, RetentionReport, RetentionState};
use annal_shared::wire::ErasureResponse;
use annal_shared::{Erasure, ErasureTarget, Positions, Role, Time, ValidationError};
use anyhow::{Result, bail, ensure};

use crate::http::create_gateway_client;
use crate::settings::HttpArgs;

const DELIVERY_TIMEOUT: Duration = Duration::from_secs(30);
/// Bounds the memory of the batches that await an acknowledgement from Kafka.
const MAX_CONCURRENT_KAFKA_BATCHES: usize = 4;

/// The result of publishing a batch of entries.
#[derive(Default)]
pub struct PublishOutcome {
    pub positions: Positions,
    /// The records that were not published, such as those older than a floor, by their index in the call.
    pub errors_by_index: BTreeMap<usize, ValidationError>,
}

/// The client through which a command publishes entries and erasures.
pub enum PublishTarget {
    Kafka(Publisher),
    Gateway(GatewayClient),
}

impl PublishTarget {
    /// Connects to Kafka for the topic of `role` if brokers are configured and `--data` is not set. Otherwise creates
    /// a gateway client.
    pub async fn open(http_args: &HttpArgs, kafka_args: &KafkaArgs, role: Role) -> Result<Self> {
        match kafka_args.get_settings()?.filter(|_| http_args.data.is_none()) {
            Some(kafka_settings) => {
                Ok(Self::Kafka(Publisher::connect_for_role(&kafka_settings, role, DELIVERY_TIMEOUT).await?))
            }
            None => create_gateway_client(http_args).map(Self::Gateway),
        }
    }

    /// The number of concurrent `publish_entries` calls for which the log still preserves the order of records.
    pub fn get_max_concurrency(&self) -> usize {
        match self {
            Self::Kafka(_) => MAX_CONCURRENT_KAFKA_BATCHES,
            Self::Gateway(_) => 1,
        }
    }

    /// Publishes, in order, every record that is not refused.
    pub async fn publish_entries(&self, records: &[&PreparedRecord]) -> Result<PublishOutcome> {
        let mut outcome = PublishOutcome::default();
        match self {
            Self::Kafka(publisher) => {
                let mut accepted_records = Vec::with_capacity(records.len());
                for (index, &record) in records.iter().enumerate() {
                    match record.check_floor(publisher.floors()) {
                        Ok(()) => accepted_records.push(record),
                        Err(error) => _ = outcome.errors_by_index.insert(index, error),
                    }
                }
                outcome.positions = publisher.append_records(Role::Entries, accepted_records).await?;
            }
            Self::Gateway(gateway) => {
                let entries: Vec<_> = records.iter().map(|record| record.value()).collect();
                let receipt = gateway.publish_entries(&entries).await?;
                outcome.positions = receipt.at_least;
                outcome.errors_by_index = receipt.refused;
            }
        }
        Ok(outcome)
    }

    /// Publishes `erasure`. The gateway assigns another ID, and records the token's holder instead of its `actor_id`.
    pub async fn publish_erasure(&self, erasure: &Erasure) -> Result<ErasureResponse> {
        let publisher = match self {
            Self::Kafka(publisher) => publisher,
            Self::Gateway(gateway) => return post_erasure(gateway, erasure).await,
        };
        let at_least =
            publisher.append_records(Role::Erasures, &[PreparedRecord::from_erasure(erasure)]).await?;
        let floors = publisher.floors();
        ensure!(
            !floors.is_complete() || !floors.read_state(|state| state.is_ineffective(erasure.id)),
            "nothing was changed: the floor's grace period ended, or the hold or rule was removed, just before"
        );
        Ok(ErasureResponse { id: erasure.id, at_least, deferred_by: floors.list_deferring_holds(erasure) })
    }

    /// Returns the retention state that affects `account`, if this target reads the erasure topic.
    pub fn build_retention_report(&self, account: &str) -> Option<RetentionReport> {
        let Self::Kafka(publisher) = self else { return None };
        let floors = publisher.floors();
        floors.is_complete().then(|| floors.read_state(|state| state.build_report(account)))
    }

    /// Ends the grace periods that have elapsed. A gateway does that itself.
    pub async fn publish_due_tick(&self) -> Result<()> {
        let Self::Kafka(publisher) = self else { return Ok(()) };
        let next_grace_end = publisher.floors().read_state(RetentionState::get_next_grace_end);
        if let Some(tick) = TickSchedule::new(Duration::ZERO).create_due_tick(next_grace_end) {
            publisher.append_records(Role::Erasures, &[tick]).await?;
        }
        Ok(())
    }
}

/// Posts `erasure` to the route for its target.
async fn post_erasure(gateway: &GatewayClient, erasure: &Erasure) -> Result<ErasureResponse> {
    let Erasure { account, reason, .. } = erasure;
    let ErasureTarget::Directive(directive) = &erasure.target else {
        return Ok(gateway.publish_erasure(account, &erasure.to_request()).await?);
    };
    let format_bound = |bound: Option<Time>| bound.map(|time| time.to_string());
    let response = match *directive {
        Directive::CancelFloor { id } => gateway.cancel_floor(account, id, reason).await,
        Directive::PlaceHold { since, until } => {
            let request = HoldRequest {
                reason: reason.clone(),
                since: format_bound(since),
                until: format_bound(until),
            };
            gateway.place_hold(account, &request).await
        }
        Directive::ReleaseHold { id } => gateway.release_hold(account, id, reason).await,
        Directive::SetRule { keep } => gateway.set_retention_rule(account, keep, reason).await,
        Directive::UnsetRule {} => gateway.unset_retention_rule(account, reason).await,
        Directive::Tick {} => bail!("a gateway has no route for ticks"),
    };
    Ok(response?)
}
