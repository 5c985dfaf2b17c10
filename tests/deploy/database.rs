//! The chart's settings for connecting to PostgreSQL.

use serde_json::{Value, json};

use super::chart::{Release, build_all_features_values, get_component};
use super::{as_items, as_text};

fn get_variable<'a>(container: &'a Value, name: &str) -> Option<&'a Value> {
    as_items(&container["env"]).iter().find(|variable| variable["name"] == name)
}

fn get_item_by_name<'a>(named_items: &'a Value, name: &str) -> &'a Value {
    as_items(named_items)
        .iter()
        .find(|named_item| named_item["name"] == name)
        .unwrap_or_else(|| panic!("no item is named `{name}` in {named_items}"))
}

#[tokio::test]
#[ignore = "needs helm; run scripts/test"]
async fn every_ssl_mode_renders_a_url_that_the_programs_accept() {
    for (ssl_mode, ca_secret, expected_query) in [
        ("verify-full", "", "sslmode=verify-full"),
        ("verify-full", "ca", "sslmode=verify-full&sslrootcert="),
        ("require", "", "sslmode=require"),
        ("require", "ca", "sslmode=verify-ca&sslrootcert="),
        ("disable", "", "sslmode=disable"),
        ("disable", "ca", "sslmode=disable"),
    ] {
        let values = json!({
            "database": {"sslMode": ssl_mode, "caSecret": ca_secret},
            "seed": {"host": "other", "secret": "reader", "caSecret": ca_secret},
        });
        let release = Release::render("east", &[], &values).await;
        let containers = release.list_pods().into_iter().flat_map(|pod| {
            as_items(&pod["spec"]["initContainers"]).iter().chain(as_items(&pod["spec"]["containers"]))
        });
        let urls: Vec<_> =
            containers.filter_map(|container| get_variable(container, "ANNAL_DATABASE_URL")).collect();
        assert_eq!(urls.len(), 5);
        for url in urls.into_iter().map(|variable| as_text(&variable["value"])) {
            annal_store::Database::from_postgres_url(url).expect(url);
            assert_eq!(url.split(['?', '/']).nth(4), Some(expected_query), "{url}");
        }
    }
}

#[tokio::test]
#[ignore = "needs helm; run scripts/test"]
async fn every_pod_may_connect_to_dns_on_the_standard_and_openshift_ports() {
    let release = Release::render("east", &[], &build_all_features_values()).await;
    assert_eq!(release.list_objects("NetworkPolicy").len(), 7);
    for policy in release.list_objects("NetworkPolicy") {
        let ports = as_items(&policy["spec"]["egress"][0]["ports"]);
        for port in [53, 5353] {
            assert!(ports.contains(&json!({"port": port})), "expected TCP port {port} in {policy}");
            assert!(
                ports.contains(&json!({"port": port, "protocol": "UDP"})),
                "expected UDP port {port} in {policy}"
            );
        }
    }
}

#[tokio::test]
#[ignore = "needs helm; run scripts/test"]
async fn each_pod_mounts_only_its_own_roles_password_as_a_file() {
    let release = Release::render("east", &[], &build_all_features_values()).await;
    for (component, role) in
        [("creator", "creator"), ("querier", "querier"), ("setup", "app"), ("seed", "app")]
    {
        let pod_spec = &release.get_pod(component)["spec"];
        let secret = &get_item_by_name(&pod_spec["volumes"], "database-password")["secret"];
        assert_eq!(as_text(&secret["secretName"]), format!("annal-east-db-{role}"));
        assert!(get_variable(&pod_spec["containers"][0], "ANNAL_DATABASE_PASSWORD_FILE").is_some());
        assert!(get_variable(&pod_spec["containers"][0], "PGPASSWORD").is_none());
    }
    assert!(!release.get_pod("gateway").to_string().contains("database-password"));
}

#[tokio::test]
#[ignore = "needs helm; run scripts/test"]
async fn password_sidecar_starts_first_and_shares_the_password_file() {
    let mut values = build_all_features_values();
    values["database"]["passwordSidecar"] = json!({"image": "tokens", "command": ["refresh"], "env": [{"name": "AWS_REGION", "value": "eu-west-1"}]});
    let release = Release::render("east", &[], &values).await;
    for (component, host) in
        [("creator", "primary"), ("querier", "standby"), ("setup", "primary"), ("seed", "primary")]
    {
        let pod_spec = &release.get_pod(component)["spec"];
        let sidecar = &pod_spec["initContainers"][0];
        let main_container = &pod_spec["containers"][0];
        assert_eq!((as_text(&sidecar["image"]), as_text(&sidecar["restartPolicy"])), ("tokens", "Always"));
        assert_eq!(get_variable(sidecar, "PGHOST").unwrap()["value"], host);
        assert!(get_variable(sidecar, "AWS_REGION").is_some());
        for name in ["PGUSER", "ANNAL_DATABASE_PASSWORD_FILE"] {
            assert_eq!(
                get_variable(sidecar, name).expect(name),
                get_variable(main_container, name).expect(name)
            );
        }
        let get_mount =
            |container: &Value| get_item_by_name(&container["volumeMounts"], "database-password").clone();
        assert_eq!(get_mount(sidecar), get_mount(main_container));
        assert_eq!(
            get_item_by_name(&pod_spec["volumes"], "database-password")["emptyDir"]["medium"],
            "Memory"
        );
    }
    let pods_with_sidecar = release.list_pods().into_iter().filter(|pod| pod.to_string().contains("refresh"));
    assert_eq!(pods_with_sidecar.map(get_component).count(), 4);
}
