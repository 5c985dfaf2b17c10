//! One stack of a chaos run: a PostgreSQL primary, two creators behind proxies, and a querier.

use anyhow::Result;
use serde::de::IgnoredAny;
use tokio::sync::Mutex;
use url::Url;

use super::constants::{PARTITION_COUNT, STEP_TIMEOUT};
use super::object_store::connect_to_object_store;
use super::plan::BackupKind;
use super::proofs::add_checkpoint_key;
use super::proxy::{Proxy, ProxyListeners};
use super::services::{ExportedVariables, ServiceSet};
use crate::api::ServerApiClient;
use crate::database::DatabaseServer;
use crate::programs::Programs;
use crate::server::SupervisedServer;
use crate::wait::retry_until_success;
use crate::workload::Account;

pub const DATABASE_NAME: &str = "stack";
const CREATORS_PER_STACK: usize = 2;

/// A stack's PostgreSQL primary, and the kinds of backup that have been created from it.
pub struct Primary {
    pub services: ServiceSet,
    pub server: DatabaseServer,
    pub available_backups: Vec<BackupKind>,
}

/// A creator process. Each fault that targets it holds `fault_lock` for its duration.
pub struct Creator {
    pub server: SupervisedServer,
    pub fault_lock: Mutex<()>,
}

/// A querier process, and a client for its API.
pub struct Querier {
    pub server: SupervisedServer,
    pub api_client: ServerApiClient,
}

/// One stack's servers, and the proxies between its creators and PostgreSQL and Kafka.
pub struct Stack {
    pub name: &'static str,
    pub primary: Mutex<Primary>,
    /// The primary's own address.
    pub database_url: Url,
    pub database_proxy: Proxy,
    pub kafka_proxy: Proxy,
    /// All of the stack's programs use this proxy. It is `None` in a run without an object store.
    pub object_store_proxy: Option<Proxy>,
    pub creators: Vec<Creator>,
    pub querier: Querier,
    /// Configured to connect to the primary directly.
    pub programs: Programs,
}

impl Stack {
    pub async fn start(
        name: &'static str,
        services: &ServiceSet,
        kafka_proxy: Proxy,
        s3_exports: Option<&ExportedVariables>,
        programs: &Programs,
    ) -> Result<Self> {
        let server = DatabaseServer(services.start_postgres().await?);
        server.create_database(DATABASE_NAME).await?;
        let database_url = server.get_database_url(DATABASE_NAME);
        let programs =
            programs.with_setting("ANNAL_STACK", name).with_setting("ANNAL_DATABASE_URL", &database_url);
        let programs = add_checkpoint_key(&programs, name).await?;
        let (object_store_proxy, programs) = match s3_exports {
            Some(s3_exports) => {
                let (proxy, programs) = connect_to_object_store(name, s3_exports, &programs).await?;
                (Some(proxy), programs)
            }
            None => (None, programs),
        };
        programs.run_setup(PARTITION_COUNT).await?;

        let database_proxy =
            ProxyListeners::bind(1).await?.forward_to_targets(&database_url.socket_addrs(|| None)?)?;
        let creator_programs = programs
            .with_setting("ANNAL_DATABASE_URL", format_proxied_url(&database_proxy))
            .with_setting("ANNAL_KAFKA_BROKERS", &kafka_proxy.addresses);
        let creators = (1..=CREATORS_PER_STACK).map(|creator_number| {
            let server = SupervisedServer::start(
                &creator_programs,
                "annal-creator",
                &format!("{name}-creator-{creator_number}"),
            )?;
            Ok(Creator { server, fault_lock: Mutex::new(()) })
        });
        Ok(Self {
            name,
            primary: Mutex::new(Primary {
                services: services.clone(),
                server,
                available_backups: Vec::new(),
            }),
            database_url,
            database_proxy,
            kafka_proxy,
            object_store_proxy,
            creators: creators.collect::<Result<_>>()?,
            querier: Querier::start(&programs, &format!("{name}-querier"))?,
            programs,
        })
    }

    pub fn iter_servers(&self) -> impl Iterator<Item = &SupervisedServer> {
        self.creators.iter().map(|creator| &creator.server).chain([&self.querier.server])
    }
}

/// Returns the URL of a stack's database through `proxy`.
pub fn format_proxied_url(proxy: &Proxy) -> String {
    format!("postgres://postgres@{}/{DATABASE_NAME}", proxy.addresses)
}

impl Querier {
    pub fn start(programs: &Programs, name: &str) -> Result<Self> {
        let server = SupervisedServer::start(programs, "annal-querier", name)?;
        Ok(Self { api_client: ServerApiClient::new(&server, programs)?, server })
    }

    pub async fn wait_until_serving(&self) -> Result<()> {
        let path = format!("accounts/{}/entries", Account(1));
        let description = format!("{} to serve entries", self.server.name);
        let first_read = retry_until_success(&description, STEP_TIMEOUT, || {
            self.api_client.get_json::<IgnoredAny>(&path, &[])
        });
        self.server.run_while_alive(first_read).await.map(drop)
    }
}
