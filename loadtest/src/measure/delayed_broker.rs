//! A Kafka broker behind a proxy that adds latency. The broker must be new, because it has to advertise
//! the proxy's address.

use std::time::Duration;

use anyhow::Result;
use tempfile::TempDir;

use crate::chaos::proxy::{LinkState, Proxy, ProxyListeners};
use crate::chaos::services::ServiceSet;

/// The broker that `--broker-delay` starts.
pub struct DelayedBroker {
    services: ServiceSet,
    _directory: TempDir,
}

impl DelayedBroker {
    /// Starts nothing, so that `tear_down` can follow a failed `start_with_proxy`.
    pub fn new() -> Result<Self> {
        let directory = TempDir::with_prefix_in("annal-loadtest.", "/var/tmp")?;
        Ok(Self { services: ServiceSet::new(None, directory.path().join("log"))?, _directory: directory })
    }

    /// Starts the broker. Returns its direct address, and a proxy that adds `round_trip_time` of latency.
    pub async fn start_with_proxy(&self, round_trip_time: Duration) -> Result<(String, Proxy)> {
        let listeners = ProxyListeners::bind(1).await?;
        let settings = [
            ("ANNAL_SERVICES_BROKERS", "1".to_owned()),
            ("ANNAL_SERVICES_PROXY_PORTS", listeners.get_addresses()?[0].port().to_string()),
        ];
        let exports = self.services.start_server("kafka", &settings).await?;
        let proxy =
            listeners.forward_to_targets(&[exports.get("ANNAL_SERVICES_PROXY_TARGETS")?.parse()?])?;
        proxy.control.lock().await.set_state(LinkState::Delayed(round_trip_time / 2));
        Ok((exports.get("ANNAL_KAFKA_BROKERS")?.to_owned(), proxy))
    }

    pub async fn tear_down(self) -> Result<()> {
        self.services.run_script(&["down"]).await
    }
}
