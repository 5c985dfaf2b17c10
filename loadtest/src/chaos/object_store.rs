//! Connects a stack to the run's S3 server, and checks that the stack's reads depend on its objects.

use std::net::SocketAddr;

use anyhow::{Context, Result, bail, ensure};
use rustix::process::Signal;

use super::constants::STEP_TIMEOUT;
use super::proxy::{LinkState, Proxy, ProxyListeners};
use super::run::ChaosRun;
use super::services::ExportedVariables;
use super::stack::Stack;
use crate::findings::Finding;
use crate::programs::Programs;
use crate::wait::retry_until_success;
use crate::workload::Account;

/// The value of `ANNAL_OBJECT_STORE_AFTER`. It is short enough for most segments to move during the faults.
const OBJECT_STORE_AFTER: &str = "5s";
/// The value of `ANNAL_CACHE_MIB`. With the default, a querier would download each object only once.
const CACHE_MIB: u32 = 16;

/// Starts a proxy to the S3 server that `s3_exports` describes. Returns it, and a copy of `programs` that uses the
/// prefix `stack_name` through it.
pub async fn connect_to_object_store(
    stack_name: &str,
    s3_exports: &ExportedVariables,
    programs: &Programs,
) -> Result<(Proxy, Programs)> {
    let endpoint = s3_exports.get("AWS_ENDPOINT")?;
    let server_address: SocketAddr = endpoint
        .trim_start_matches("http://")
        .parse()
        .with_context(|| format!("AWS_ENDPOINT is {endpoint}, expected http://127.0.0.1:PORT"))?;
    let proxy = ProxyListeners::bind(1).await?.forward_to_targets(&[server_address])?;
    let bucket_name = s3_exports.get("ANNAL_TEST_BUCKET")?;
    let mut programs = programs
        .with_setting("AWS_ENDPOINT", format!("http://{}", proxy.addresses))
        .with_setting("ANNAL_OBJECT_STORE_URL", format!("s3://{bucket_name}/{stack_name}"))
        .with_setting("ANNAL_OBJECT_STORE_AFTER", OBJECT_STORE_AFTER)
        .with_setting("ANNAL_CACHE_MIB", CACHE_MIB);
    for name in ["AWS_ALLOW_HTTP", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_REGION"] {
        programs = programs.with_setting(name, s3_exports.get(name)?);
    }
    Ok((proxy, programs))
}

/// Returns whether `error` is a 503 response that names the object store as its cause.
pub fn is_object_store_failure(error: &anyhow::Error) -> bool {
    let message = error.to_string();
    message.contains("returned 503") && message.contains("object store")
}

impl ChaosRun<'_> {
    /// Waits until most of the entries of `stack` are in objects, and then checks that a read fails without them.
    pub async fn verify_objects_are_used(&self, stack: &Stack) -> Result<()> {
        let Some(proxy) = &stack.object_store_proxy else { return Ok(()) };
        let description = format!("{} to move most entries to the object store", stack.name);
        let layout = retry_until_success(&description, STEP_TIMEOUT, async || {
            stack.programs.run_compact().await?;
            let layout = stack.load_layout().await?;
            ensure!(
                layout.object_entry_count > layout.entry_count / 2,
                "{} of {} entries are in objects",
                layout.object_entry_count,
                layout.entry_count
            );
            Ok(layout)
        })
        .await?;
        self.log_event(format_args!(
            "{} has {} of {} entries in objects",
            stack.name, layout.object_entry_count, layout.entry_count
        ));

        let proxy_control = proxy.control.lock().await;
        proxy_control.set_state(LinkState::Disconnected);
        let result = self.verify_read_fails_without_objects(stack).await;
        proxy_control.set_state(LinkState::Healthy);
        result
    }

    async fn verify_read_fails_without_objects(&self, stack: &Stack) -> Result<()> {
        let querier = &stack.querier;
        // A restart empties the querier's cache.
        let mut process_state = querier.server.state.clone();
        process_state.mark_unchanged();
        querier.server.send_signal(Signal::KILL).await?;
        process_state.changed().await?;

        let path = format!("accounts/{}/entries", Account(1));
        let query = [("order", "asc"), ("limit", "1000")];
        let description = format!("{} to report that the object store is unreachable", querier.server.name);
        let response = retry_until_success(&description, STEP_TIMEOUT, async || {
            match self.environment.http_client.send_get(&querier.api_client, &path, &query).await {
                Ok(response) => Ok(Some(response)),
                Err(error) if is_object_store_failure(&error) => Ok(None),
                Err(error) => bail!(error),
            }
        })
        .await?;
        if let Some(response) = response {
            let detail = format!(
                "{} {path} returned {} while the object store was unreachable, expected 503",
                querier.server.name, response.status
            );
            self.findings.borrow_mut().add_finding(Finding::Difference, detail);
        }
        Ok(())
    }
}
