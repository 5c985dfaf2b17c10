//! Measures Debezium's JDBC sink under the most favourable conditions, and a direct load of its
//! table.

mod connect;
mod table;

use std::path::PathBuf;
use std::time::Duration;

use annal_kafka::KafkaSettings;
use anyhow::{Context, Result, anyhow, ensure};
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use serde_json::{Value, json};
use sqlx::types::Uuid;
use sqlx::{Executor, PgConnection};

use super::meter::ResourceMeter;
use super::results::Measurement;
use super::state::ComparisonBenchmark;
use crate::measure::RunResources;
use crate::workload::RecordRoute;
use connect::ConnectWorker;
pub use table::measure_insert_select;

/// After this many entries, the JVM's CPU time per entry is nearly stable.
const WARM_UP_ENTRIES: u64 = 800_000;
const ACCOUNTS_PER_QUERY: usize = 200;

/// Returns the name of the topic that the JDBC sink consumes.
pub fn get_sink_topic(resources: &RunResources) -> String {
    format!("{}.peer", resources.name)
}

/// The JDBC sink, with its jars downloaded and its topic filled.
pub struct JdbcSink<'a> {
    benchmark: &'a ComparisonBenchmark<'a>,
    jar_directory: PathBuf,
}

impl<'a> JdbcSink<'a> {
    /// Fetches the jars, and publishes the workload to the JDBC sink's topic in the format of its table's rows.
    pub async fn prepare(benchmark: &'a ComparisonBenchmark<'a>) -> Result<Self> {
        let servers = &benchmark.args.servers;
        let topic = get_sink_topic(benchmark.resources);
        ensure!(
            servers.kafka_config.is_none(),
            "the peer cannot read --kafka-config; use a broker without TLS or SASL, or omit the peer from --sides"
        );
        let jar_directory = connect::fetch_jars(&benchmark.resources.programs.directory).await?;

        let admin_client: AdminClient<_> =
            KafkaSettings::new(&servers.kafka_brokers)?.build_admin_config().create()?;
        // A replication factor of -1 selects the broker's default.
        let new_topic = NewTopic::new(&topic, benchmark.args.partitions, TopicReplication::Fixed(-1));
        for creation_result in admin_client.create_topics([&new_topic], &AdminOptions::new()).await? {
            creation_result
                .map_err(|(topic, error_code)| anyhow!("cannot create the topic {topic}: {error_code}"))?;
        }
        let workload = benchmark.workload.clone();
        let rows = workload.generate_in_log_order(benchmark.entry_count()).map(move |entry_spec| {
            let id = Uuid::from_u128(entry_spec.id.0).to_string();
            let body = workload.generate_json(&entry_spec);
            let row = json!({"account": entry_spec.account.to_string(), "id": id, "body": String::from_utf8_lossy(&body)});
            (RecordRoute::Account(entry_spec.account), serde_json::to_vec(&row).expect("writing to a Vec cannot fail"))
        });
        benchmark.resources.cluster.publish_records(&topic, rows).await?;
        Ok(Self { benchmark, jar_directory })
    }

    /// Times a warm JVM from its first insert until the last row is committed. Also returns that insert's SQL.
    pub async fn measure_drain(&self, has_text_index: bool) -> Result<(Measurement, String)> {
        let benchmark = self.benchmark;
        let entry_count = benchmark.entry_count();
        let worker = ConnectWorker::start(benchmark, &self.jar_directory).await?;
        self.warm_up_jvm(&worker).await?;

        let mut connection = table::create_table(benchmark, has_text_index).await?;
        // The lock blocks the first insert, so that the sink's startup is excluded from the measurement.
        let mut lock_connection = benchmark.open_connection().await?;
        lock_connection.execute("BEGIN; LOCK entries IN SHARE MODE").await?;
        let connector_url = worker.create_connector(&self.build_connector_config()?).await?;
        // The only client session that waits for a lock is the sink's first insert.
        let blocked_query_sql = "SELECT query FROM pg_stat_activity \
            WHERE datname = current_database() AND wait_event_type = 'Lock' AND backend_type = 'client backend'";
        let find_first_insert =
            async || Ok(sqlx::query_scalar(blocked_query_sql).fetch_optional(&mut connection).await?);
        let statement: String = worker.wait_until(Duration::from_millis(20), find_first_insert).await?;
        // The sink silently falls back to one row per statement if a field's type is unsupported.
        ensure!(
            statement.to_uppercase().contains("UNNEST"),
            "the peer does not insert by UNNEST: {statement}"
        );

        let meter = ResourceMeter::start(&mut connection).await?;
        let initial_cpu_time = worker.read_usage()?.cpu_time;
        lock_connection.execute("COMMIT").await?;
        self.wait_for_last_rows(&worker, &mut connection).await?;
        let measurement = meter.measure_writes(&mut connection, entry_count).await?;
        let measurement = measurement.with_usage(&worker.read_usage()?, initial_cpu_time, entry_count);
        worker.delete_connector(&connector_url).await?;
        Ok((table::verify_table_and_add_size(benchmark, &mut connection, measurement).await?, statement))
    }

    /// Runs the sink on up to `WARM_UP_ENTRIES` entries, so that JIT compilation precedes the measurement.
    async fn warm_up_jvm(&self, worker: &ConnectWorker) -> Result<()> {
        let has_text_index = false;
        let mut connection = table::create_table(self.benchmark, has_text_index).await?;
        let connector_url = worker.create_connector(&self.build_connector_config()?).await?;
        let warm_up_row_count = self.benchmark.entry_count().min(WARM_UP_ENTRIES) as i64;
        let check_warmed_up = async || {
            let row_count: i64 =
                sqlx::query_scalar("SELECT count(*) FROM entries").fetch_one(&mut connection).await?;
            Ok((row_count >= warm_up_row_count).then_some(()))
        };
        worker.wait_until(Duration::from_secs(1), check_warmed_up).await?;
        worker.delete_connector(&connector_url).await
    }

    /// Waits for each account's last row, which implies its earlier rows because they are inserted in order.
    /// Counting all rows would slow the sink.
    async fn wait_for_last_rows(&self, worker: &ConnectWorker, connection: &mut PgConnection) -> Result<()> {
        // `OFFSET 0` forces an index lookup for each row, and the query stops at the first missing row.
        let all_stored_sql = "SELECT NOT EXISTS (SELECT FROM unnest($1::text[], $2::uuid[]) AS last (account, id) \
            WHERE NOT EXISTS (SELECT FROM entries e WHERE (e.account, e.id) = (last.account, last.id) OFFSET 0))";
        connection.execute("SET enable_seqscan = off; SET jit = off").await?;
        for last_entries in self.benchmark.published_entries.last_entries.chunks(ACCOUNTS_PER_QUERY) {
            let (accounts, ids): (Vec<_>, Vec<_>) =
                last_entries.iter().map(|(account, id)| (account.to_string(), Uuid::from_u128(id.0))).unzip();
            let check_rows_stored = async || {
                let query = sqlx::query_scalar::<_, bool>(all_stored_sql).bind(&accounts).bind(&ids);
                Ok(query.fetch_one(&mut *connection).await?.then_some(()))
            };
            worker.wait_until(Duration::from_millis(100), check_rows_stored).await?;
        }
        connection.execute("RESET enable_seqscan").await?;
        Ok(())
    }

    fn build_connector_config(&self) -> Result<Value> {
        let ComparisonBenchmark { args, resources, .. } = self.benchmark;
        let url = &args.servers.database_url;
        let host = url.host_str().context("the peer needs a host in --database-url")?;
        // The sink derives the casts in its UNNEST statement from these schema names.
        let schema = json!({"type": "struct", "name": "entry", "fields": [
            {"field": "account", "type": "string"},
            {"field": "id", "type": "string", "name": "io.debezium.data.Uuid"},
            {"field": "body", "type": "string", "name": "io.debezium.data.Json"},
        ]});
        Ok(json!({
            "connector.class": "io.debezium.connector.jdbc.JdbcSinkConnector",
            "topics": get_sink_topic(resources),
            "tasks.max": args.peer_tasks.to_string(),
            "batch.size": args.peer_batch.to_string(),
            "consumer.override.max.poll.records": args.peer_batch.to_string(),
            "insert.mode": "insert",
            "dialect.postgres.unnest.insert.enabled": "true",
            "collection.name.format": "entries",
            "connection.url": format!("jdbc:postgresql://{host}:{}/{}", url.port().unwrap_or(5432), resources.name),
            // Connect's REST API shows these settings to anyone on the machine.
            "connection.username": "${env:PEER_USER}",
            "connection.password": "${env:PEER_PASSWORD}",
            "value.converter": "org.apache.kafka.connect.json.JsonConverter",
            "value.converter.schemas.enable": "true",
            // The schema is set here, so that records need not include it.
            "value.converter.schema.content": schema.to_string(),
        }))
    }
}
