//! `annal dev`: runs an entire stack in one process, on SQLite.

mod banner;
mod data_directory;
mod forwarder;
mod sink;

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use annal_creator::tiering::TieringSettings;
use annal_creator::tree_check::{TreeCheckSettings, start_embedded_tree_check};
use annal_forwarder::NetworkArgs;
use annal_querier::{AccessLog, AccessLogArgs, BrowserArgs};
use annal_server::{
    AdminArgs, ListenerArgs, MaskArgs, build_api_router, install_shutdown_handler, write_private_file,
};
use annal_store::Database;
use annal_store::objects::ObjectStoreArgs;
use anyhow::{Context, Result};

use self::banner::{format_banner, format_viewer_hint};
pub(super) use self::data_directory::open_stopped_database;
use self::data_directory::{DATABASE_FILE, lock_data_directory, prepare_checkpoint_key, prepare_keys};
use self::forwarder::open_forwarder;
use self::sink::EmbeddedSink;
use crate::http::URL_FILE;
use crate::settings::DEFAULT_DATA_DIRECTORY;
use crate::{demo, output};

const STACK_NAME: &str = "dev";

/// Runs the gateway, the creator, the querier and the forwarder in one process, on SQLite
#[derive(clap::Args)]
#[command(after_help = "Example:\n  annal dev --demo")]
// It runs without a load balancer, so it needs no shutdown delay.
#[command(mut_arg("shutdown_delay", |arg| arg.default_value("0s")))]
pub struct DevArgs {
    /// The directory for the entries, the keys and a token with every scope
    #[arg(long, value_name = "DIR", default_value = DEFAULT_DATA_DIRECTORY)]
    data: PathBuf,
    /// The address to listen on, as host:port
    #[arg(long, env = "ANNAL_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:8080")]
    listen: String,
    /// Add a week of synthetic incidents and audit entries, and then generate more continuously
    #[arg(long)]
    demo: bool,
    #[command(flatten)]
    object_store: ObjectStoreArgs,
    #[command(flatten)]
    tiering_settings: TieringSettings,
    #[command(flatten)]
    network_args: NetworkArgs,
    #[command(flatten)]
    tree_check_settings: TreeCheckSettings,
    #[command(flatten)]
    admin_args: AdminArgs,
    #[command(flatten)]
    mask: MaskArgs,
    #[command(flatten)]
    browser: BrowserArgs,
    #[command(flatten)]
    listener_args: ListenerArgs,
    #[command(flatten)]
    access_log_args: AccessLogArgs,
}

impl DevArgs {
    pub async fn run(self) -> Result<()> {
        let shutdown = install_shutdown_handler()?;
        let (data_directory, _lock) = lock_data_directory(&self.data)?;
        let listener = self.listener_args.bind_listener(&self.listen).await?;
        let (signing_key, verifier) = prepare_keys(&data_directory)?;
        self.admin_args.start_listener(STACK_NAME).await?;

        let database = Database::from_sqlite_path(&data_directory.join(DATABASE_FILE));
        let database = self.object_store.configure_database(database)?;
        let sink = EmbeddedSink::open(&database, self.tiering_settings)
            .await
            .with_context(|| format!("cannot open {}/{DATABASE_FILE}", data_directory.display()))?;
        start_embedded_tree_check(database.clone(), self.tree_check_settings);
        let settings = annal_querier::QuerierSettings {
            database,
            stack: STACK_NAME.to_owned(),
            max_connections: 4,
            lag_threshold: Duration::from_secs(10),
            public_url: None,
            checkpoint_signer: Some(prepare_checkpoint_key(&data_directory)?),
            access_log: AccessLog::start_recording(
                self.access_log_args,
                STACK_NAME,
                sink.build_access_record_publisher(),
            ),
        };
        let querier_routes = annal_querier::build_router(&settings, shutdown.clone()).await?;
        let feed_routes = build_api_router(querier_routes.clone(), verifier.clone());
        let forwarder = open_forwarder(
            STACK_NAME,
            &data_directory,
            feed_routes,
            &signing_key,
            self.network_args,
            sink.clone(),
        )
        .await?;
        let routes = querier_routes
            .merge(forwarder.build_routes())
            .merge(annal_gateway::build_routes(sink.clone(), self.mask.to_mask()));

        let mut demo_incident = None;
        if self.demo {
            let mask = self.mask.to_mask();
            demo_incident = Some(demo::publish_history(&sink, &mask).await?);
            annal_server::spawn_supervised_task("demo", async {
                if let Err(error) = demo::publish_continuously(sink, mask).await {
                    tracing::warn!(%error, "the demo has stopped");
                }
            });
        }
        let url = format_url(listener.scheme(), listener.address());
        write_private_file(&data_directory.join(URL_FILE), &url)?;
        let viewer_hint = format_viewer_hint(&url, &data_directory, self.demo.then_some(&signing_key))?;
        // The server must continue even if standard output is closed.
        let _ = output::write_line(format_banner(&url, &data_directory, &viewer_hint, demo_incident));
        let routes = self.browser.add_viewer(build_api_router(routes, verifier));
        let serve_future = listener.serve_until_shutdown(routes, shutdown.clone());
        let (serve_result, ()) = tokio::join!(serve_future, forwarder.run_until_shutdown(&shutdown));
        serve_result?;
        settings.access_log.flush_records().await;
        Ok(())
    }
}

/// Formats the server's base URL. An unspecified IP address, such as 0.0.0.0, is replaced with 127.0.0.1.
fn format_url(scheme: &str, mut address: SocketAddr) -> String {
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    format!("{scheme}://{address}")
}
