//! The forwarder inside `annal dev`.

use std::net::Ipv4Addr;
use std::path::Path;
use std::sync::Arc;

use annal_client::Refusal;
use annal_gateway::RecordSink;
use annal_server::spawn_supervised_task;
use annal_shared::Positions;
use anyhow::{Context, Result};
use axum::Router;
use axum::http::StatusCode;
use axum::serve::ListenerExt;
use futures_util::{StreamExt, TryStreamExt};
use tokio::net::TcpListener;

use crate::cipher::{DESTINATION_KEY_FILE, SecretCipher, ensure_destination_key};
use crate::context::{Deployment, ForwarderContext};
use crate::feed::{FeedClient, TokenSource};
use crate::service::{Forwarder, NetworkArgs};
use crate::state::StateStore;
use crate::state::records::Definition;

const STATE_DIRECTORY: &str = "destinations";
const CONCURRENT_CURSOR_CHECKS: usize = 32;

/// The settings of the forwarder in `annal dev`.
pub struct EmbeddedSettings<'a> {
    pub stack: &'a str,
    /// The directory for the key and the state.
    pub data_directory: &'a Path,
    /// The querier's routes, with token verification.
    pub querier_routes: Router,
    /// A token that can read every account.
    pub token: String,
    pub network_args: NetworkArgs,
}

impl Forwarder {
    /// Opens a forwarder that owns every destination, and records changes in `sink`. It must be called before any
    /// entry is published.
    pub async fn open_embedded(settings: EmbeddedSettings<'_>, sink: impl RecordSink) -> Result<Self> {
        let key_path = settings.data_directory.join(DESTINATION_KEY_FILE);
        ensure_destination_key(&key_path)?;
        // A private listener is independent of the public one's certificate and connection limit.
        let listener =
            TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.context("cannot listen on loopback")?;
        let querier_url = format!("http://{}", listener.local_addr()?);
        let listener = listener.tap_io(|stream| _ = stream.set_nodelay(true));
        spawn_supervised_task(
            "forwarder's querier",
            axum::serve(listener, settings.querier_routes).into_future(),
        );
        let forwarder = Self::new(
            Deployment::Embedded { stack: settings.stack.to_owned() },
            StateStore::open_directory(&settings.data_directory.join(STATE_DIRECTORY))?,
            FeedClient::new(querier_url.parse()?, TokenSource::Fixed(settings.token))?,
            sink,
            SecretCipher::from_key_files(&[key_path])?,
            settings.network_args,
        );
        let configurations: Vec<_> =
            forwarder.context.state.replica.read_view().list_configurations().collect();
        futures_util::stream::iter(configurations)
            .map(|configuration| rewind_cursor_past_log_end(&forwarder.context, configuration.definition))
            .buffer_unordered(CONCURRENT_CURSOR_CHECKS)
            .try_collect::<()>()
            .await
            .context("cannot check the destinations' cursors")?;
        Ok(forwarder)
    }
}

/// Restarts a destination whose cursor is past the end of the log. In `annal dev` the database is the log, so an older
/// copy of it assigns the same offsets again, and the cursor would skip their new entries.
async fn rewind_cursor_past_log_end(context: &ForwarderContext, definition: Arc<Definition>) -> Result<()> {
    let is_past_log_end = async |cursor: Option<&str>| {
        let Some(cursor) = cursor else { return false };
        let check_result =
            context.feed.check_feed(&definition.account, &[("cursor", cursor), ("wait", "0")]).await;
        let refusal = check_result.err().and_then(|error| error.downcast::<Refusal>().ok());
        refusal.is_some_and(|refusal| refusal.status == StatusCode::SERVICE_UNAVAILABLE)
    };
    let mut progress = context.state.replica.read_view().get_progress(&definition);
    let replay_cursor =
        progress.replay.as_ref().filter(|replay| !replay.is_complete).map(|replay| replay.cursor.as_str());
    if is_past_log_end(replay_cursor).await {
        progress.replay = None;
    } else if !is_past_log_end(progress.cursor.as_deref()).await {
        return Ok(());
    }
    tracing::warn!(destination = %definition.id, "the database is older than the destination's cursor; sending again");
    progress.cursor = definition.start_cursor.clone();
    if is_past_log_end(progress.cursor.as_deref()).await {
        // The database predates the destination, so none of its entries is due.
        progress.cursor =
            Some(context.feed.fetch_end_cursor(&definition.account, &Positions::default()).await?);
    }
    context.state.write_record(definition.id, &progress).await
}
