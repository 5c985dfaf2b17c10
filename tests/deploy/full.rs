//! The chart on a real kube-apiserver (without nodes, so no pod runs), and with a Kafka that requires mutual TLS.

use std::net::TcpListener;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::chart::{Release, build_all_features_values, build_helm_command};
use super::programs::run_stack_and_shadow;
use super::{as_items, generate_certificate};
use crate::harness::*;

/// An etcd and a kube-apiserver on loopback, with the namespace `annal` and the HTTPRoute definition.
struct KubernetesCluster {
    _servers: [Server; 2],
    directory: TempDir,
}

impl KubernetesCluster {
    async fn start() -> Self {
        let directory = TempDir::new().unwrap();
        generate_certificate(directory.path()).await;
        let sockets = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [client_port, peer_port, api_port] = sockets.map(|socket| socket.local_addr().unwrap().port());
        let token = rand::random::<u128>().to_string();
        std::fs::write(directory.path().join("tokens"), format!("{token},tester,1,system:masters\n"))
            .unwrap();
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": "annal"}}],
            "users": [{"name": "test", "user": {"token": token}}],
            "clusters": [{
                "name": "test",
                "cluster": {"server": format!("https://127.0.0.1:{api_port}"), "certificate-authority": "tls.crt"},
            }],
        });
        std::fs::write(directory.path().join("config"), config.to_string()).unwrap();
        let etcd_command = format!(
            "etcd --listen-client-urls=http://127.0.0.1:{client_port} --advertise-client-urls=http://127.0.0.1:{client_port} \
             --listen-peer-urls=http://127.0.0.1:{peer_port}"
        );
        let apiserver_command = format!(
            "kube-apiserver --etcd-servers=http://127.0.0.1:{client_port} --secure-port={api_port} --bind-address=127.0.0.1 \
             --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --service-cluster-ip-range=10.96.0.0/24 \
             --tls-cert-file=tls.crt --tls-private-key-file=tls.key --token-auth-file=tokens --authorization-mode=RBAC \
             --service-account-issuer=test --service-account-key-file=tls.crt --service-account-signing-key-file=tls.key"
        );
        let servers = [etcd_command, apiserver_command].map(|command_line| {
            let mut arguments = command_line.split(' ');
            Program::new(arguments.next().unwrap()).args(arguments).current_dir(&directory).start()
        });
        let cluster = Self { _servers: servers, directory };
        wait_until("the API server", async || {
            (cluster.build_kubectl_command("get --raw=/readyz").run().await.exit_code == Some(0))
                .then_some(())
        })
        .await;
        cluster.build_kubectl_command("create namespace annal").run().await.assert_success();
        cluster
            .build_kubectl_command("label namespace annal pod-security.kubernetes.io/warn=restricted")
            .run()
            .await
            .assert_success();
        let module_directory = std::env::var("GATEWAY_API_MODULE")
            .expect("GATEWAY_API_MODULE is not set; run scripts/test --full");
        let definition_path =
            format!("{module_directory}/config/crd/standard/gateway.networking.k8s.io_httproutes.yaml");
        cluster
            .build_kubectl_command("create --filename")
            .args([definition_path])
            .run()
            .await
            .assert_success();
        wait_until("the kind HTTPRoute", async || {
            (cluster.build_kubectl_command("get httproutes").run().await.exit_code == Some(0)).then_some(())
        })
        .await;
        cluster
    }

    fn set_kubeconfig(&self, program: Program) -> Program {
        program.env("KUBECONFIG", self.directory.path().join("config")).env("HOME", self.directory.path())
    }

    fn build_kubectl_command(&self, command_line: &str) -> Program {
        self.set_kubeconfig(Program::new("kubectl").args(command_line.split(' ')))
    }

    /// Builds a server-side dry run, which fails on an unknown field or a violation of the restricted security profile.
    fn build_dry_run(&self, objects: &[Value]) -> Program {
        // The Prometheus Operator's definitions are not installed.
        let supported_objects: Vec<_> = objects
            .iter()
            .filter(|kubernetes_object| kubernetes_object["apiVersion"] != "monitoring.coreos.com/v1")
            .collect();
        self.build_kubectl_command(
            "create --dry-run=server --validate=strict --warnings-as-errors --filename=-",
        )
        .stdin(json!({"apiVersion": "v1", "kind": "List", "items": supported_objects}).to_string())
    }

    /// Builds `helm upgrade --install` without hooks, which would wait indefinitely for pods.
    fn build_install_command(&self, release: &str, examples: &[&str], values: &Value) -> Program {
        let options =
            ["--install", "--no-hooks", "--set=monitoring.podMonitor=false,monitoring.alerts=false"];
        self.set_kubeconfig(build_helm_command("upgrade", release, examples, values).args(options))
    }
}

#[tokio::test]
#[ignore = "needs helm and kube-apiserver; run scripts/test --full"]
async fn api_server_accepts_the_chart_and_two_releases_cannot_share_a_database() {
    let cluster = KubernetesCluster::start().await;
    let no_values = json!({});
    let longest_release_name = format!("annal-{}", "x".repeat(31));
    for (release, examples, values) in [
        ("annal", &[][..], &no_values),
        ("plain", &[], &json!({"kafka": {"security": "plaintext"}, "networkPolicy": {"enabled": false}})),
        (&longest_release_name, &[], &build_all_features_values()),
        ("east", &["common", "east", "shift"], &no_values),
        ("west", &["common", "west"], &no_values),
        ("next", &["common", "next"], &no_values),
    ] {
        cluster
            .build_dry_run(&Release::render(release, examples, values).await.0)
            .run()
            .await
            .assert_success();
    }
    let east_release = Release::render("east", &["common", "east"], &no_values).await;
    let mut route = east_release.get_object("HTTPRoute", "api").clone();
    let mut querier = east_release.get_object("Deployment", "querier").clone();
    route["spec"]["rules"][0]["timeout"] = "1s".into();
    querier["spec"]["template"]["spec"]["securityContext"]["runAsNonRoot"] = false.into();
    cluster.build_dry_run(&[route]).run().await.assert_output(1, &["unknown field"]);
    cluster.build_dry_run(&[querier]).run().await.assert_output(1, &["PodSecurity"]);

    cluster.build_install_command("east", &["common", "east"], &no_values).run().await.assert_success();
    let production_database_values = json!({"database": {"host": "annal-east-db-rw"}});
    cluster
        .build_install_command("next", &["common", "next"], &production_database_values)
        .run()
        .await
        .assert_output(1, &["belongs to the release east"]);
    cluster.build_install_command("next", &["common", "next"], &no_values).run().await.assert_success();
    cluster
        .build_install_command("east", &["common", "east", "shift"], &no_values)
        .run()
        .await
        .assert_success();
    let route = cluster
        .build_kubectl_command("get httproute annal-east-api --output=json")
        .run()
        .await
        .assert_success();
    let route: Value = serde_json::from_str(&route).unwrap();
    let weights: Vec<_> = as_items(&route["spec"]["rules"][0]["backendRefs"])
        .iter()
        .map(|backend| &backend["weight"])
        .collect();
    assert_eq!(weights, [99, 1]);
}

#[tokio::test]
#[ignore = "needs Kafka, PostgreSQL and helm; run scripts/test --full"]
async fn programs_connect_to_kafka_with_the_certificates_that_the_chart_mounts() {
    let kafka_service = Service::start_kafka().await;
    let broker_directory = TempDir::new().unwrap();
    let user_directory = TempDir::new().unwrap();
    let mut key_pairs = Vec::new();
    for directory in [&broker_directory, &user_directory] {
        generate_certificate(directory.path()).await;
        key_pairs.push(
            ["tls.key", "tls.crt"].map(|name| std::fs::read_to_string(directory.path().join(name)).unwrap()),
        );
    }
    std::fs::write(broker_directory.path().join("store"), key_pairs[0].concat()).unwrap();
    kafka_service.run_command("stop").await;
    let tls_address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let properties_path = kafka_service.get_path("server.properties");
    let properties = (std::fs::read_to_string(&properties_path).unwrap())
        .replace("listeners=PLAINTEXT", &format!("listeners=SSL://{tls_address},PLAINTEXT"))
        .replace("protocol.map=", "protocol.map=SSL:SSL,");
    let mutual_tls_properties = format!(
        "ssl.client.auth=required\nssl.keystore.type=PEM\nssl.keystore.location={}/store\n\
         ssl.truststore.type=PEM\nssl.truststore.location={}/tls.crt\n",
        broker_directory.path().display(),
        user_directory.path().display()
    );
    std::fs::write(properties_path, properties + &mutual_tls_properties).unwrap();
    kafka_service.run_command("start").await;

    let log = TestLog::create_on_brokers(&kafka_service.address, 2).await;
    let [_, broker_certificate] = &key_pairs[0];
    let [user_key, user_certificate] = &key_pairs[1];
    let kafka_secret_files = [
        ("ca.crt", broker_certificate.as_str()),
        ("user.key", user_key.as_str()),
        ("user.crt", user_certificate.as_str()),
    ];
    run_stack_and_shadow(
        &log,
        json!({"brokers": tls_address.to_string(), "topic": log.topic}),
        &kafka_secret_files,
    )
    .await;
}
