//! The chart's settings for connecting to Kafka.

use serde_json::{Value, json};

use super::chart::{Release, build_all_features_values};
use super::{as_items, as_text};

const KAFKA_PROGRAMS: [&str; 4] = ["creator", "gateway", "setup", "prune"];

fn get_item_by_name<'a>(named_items: &'a Value, name: &str) -> &'a Value {
    as_items(named_items)
        .iter()
        .find(|named_item| named_item["name"] == name)
        .unwrap_or_else(|| panic!("no item is named `{name}` in {named_items}"))
}

#[tokio::test]
#[ignore = "needs helm; run scripts/test"]
async fn each_pod_mounts_only_its_own_kafka_token() {
    let mut values = build_all_features_values();
    values["kafka"]["security"] = json!("token");
    let release = Release::render("east", &[], &values).await;
    for program in KAFKA_PROGRAMS {
        let pod = release.get_pod(program);
        let secret = &get_item_by_name(&pod["spec"]["volumes"], "kafka-token")["secret"];
        assert_eq!(as_text(&secret["secretName"]), format!("annal-{program}"));
        let variable = get_item_by_name(&pod["spec"]["containers"][0]["env"], "ANNAL_KAFKA_TOKEN_FILE");
        assert_eq!(variable["value"], "/etc/annal/kafka-token/token");
        let properties = as_text(&pod["metadata"]["annotations"]["annal/kafka-properties"]);
        assert!(properties.starts_with("security.protocol=sasl_ssl"), "expected sasl_ssl in {properties}");
        assert!(!pod.to_string().contains("user.key"));
    }
    assert!(!release.get_pod("querier").to_string().contains("kafka-token"));
}

#[tokio::test]
#[ignore = "needs helm; run scripts/test"]
async fn kafka_token_sidecar_shares_the_token_file_and_replaces_the_secrets() {
    let mut values = build_all_features_values();
    values["kafka"]["security"] = json!("token");
    values["kafka"]["tokenSidecar"] =
        json!({"image": "tokens", "env": [{"name": "AWS_REGION", "value": "x"}]});
    let release = Release::render("east", &[], &values).await;
    for program in KAFKA_PROGRAMS {
        let pod_spec = &release.get_pod(program)["spec"];
        let sidecar = get_item_by_name(&pod_spec["initContainers"], "kafka-token");
        assert_eq!(sidecar["restartPolicy"], "Always");
        assert_eq!(get_item_by_name(&sidecar["env"], "ANNAL_PROGRAM")["value"], program);
        assert_eq!(get_item_by_name(&sidecar["env"], "AWS_REGION")["value"], "x");
        for (list_key, name) in [("env", "ANNAL_KAFKA_TOKEN_FILE"), ("volumeMounts", "kafka-token")] {
            assert_eq!(
                get_item_by_name(&sidecar[list_key], name),
                get_item_by_name(&pod_spec["containers"][0][list_key], name)
            );
        }
        assert_eq!(get_item_by_name(&pod_spec["volumes"], "kafka-token")["emptyDir"]["medium"], "Memory");
        assert!(!pod_spec["volumes"].to_string().contains(&format!("\"annal-{program}\"")));
    }
    assert!(!release.get_pod("querier").to_string().contains("kafka-token"));
}

#[tokio::test]
#[ignore = "needs helm; run scripts/test"]
async fn setup_receives_a_replica_count_only_when_one_is_set() {
    for (values, expected_argument) in
        [(json!({}), None), (json!({"setup": {"replicas": 2}}), Some("--replicas=2"))]
    {
        let release = Release::render("east", &[], &values).await;
        let arguments = as_items(&release.get_pod("setup")["spec"]["containers"][0]["args"]);
        assert_eq!(
            arguments.iter().map(as_text).find(|argument| argument.starts_with("--replicas")),
            expected_argument
        );
    }
}
