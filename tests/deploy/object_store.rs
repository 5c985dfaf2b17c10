//! The chart's object store: which programs receive its URL, which credentials they get, and what they may connect to.

use serde_json::{Value, json};

use super::chart::{Release, build_helm_command, get_component};
use super::{as_items, as_text};

/// Renders a release that has every program, with `object_store_values` as its `objectStore`.
async fn render_release(object_store_values: Value) -> Release {
    let values = json!({
        "objectStore": object_store_values,
        "seed": {"host": "other", "secret": "other-querier", "objectStoreUrl": "s3://logs/other"},
        "prune": {"keepDays": 365},
        "verify": {"schedule": "43 4 * * 0"},
    });
    Release::render("east", &[], &values).await
}

/// Returns the name, the object store URL and the `envFrom` Secret of each container that has either, sorted by name.
fn list_container_settings(release: &Release) -> Value {
    let mut settings = Vec::new();
    for pod in release.list_pods() {
        let pod_spec = &pod["spec"];
        for container in as_items(&pod_spec["initContainers"]).iter().chain(as_items(&pod_spec["containers"]))
        {
            let mut variables = as_items(&container["env"]).iter();
            let url_variable = variables.find(|variable| variable["name"] == "ANNAL_OBJECT_STORE_URL");
            let secret_name = container.pointer("/envFrom/0/secretRef/name");
            if url_variable.is_some() || secret_name.is_some() {
                let url = url_variable.map(|variable| &variable["value"]);
                settings.push(json!([container["name"], url, secret_name]));
            }
        }
    }
    settings.sort_by_key(Value::to_string);
    settings.into()
}

/// Returns the components whose network policy allows egress to `port`, sorted by name.
fn list_components_with_egress(release: &Release, port: u16) -> Vec<&str> {
    let allows_port = |policy: &&Value| {
        as_items(&policy["spec"]["egress"])
            .iter()
            .any(|rule| as_items(&rule["ports"]).contains(&json!({"port": port})))
    };
    let mut components: Vec<_> =
        release.list_objects("NetworkPolicy").into_iter().filter(allows_port).map(get_component).collect();
    components.sort_unstable();
    components
}

#[tokio::test]
#[ignore = "needs helm; run scripts/test"]
async fn only_programs_that_read_entries_get_the_store_and_only_the_creator_may_write() {
    let release = render_release(json!({
        "url": "s3://logs/east",
        "s3": {"endpoint": "https://s3.example.com:9000"},
        "writer": {"secret": "writer"},
        "reader": {"secret": "reader"},
        "egress": [{"ports": [{"port": 988}]}],
    }))
    .await;
    assert_eq!(
        list_container_settings(&release),
        json!([
            ["creator", "s3://logs/east", "writer"],
            ["querier", "s3://logs/east", "reader"],
            ["snapshot", "s3://logs/other", "reader"],
            ["verify", "s3://logs/east", "reader"],
        ])
    );
    for port in [9000, 988] {
        assert_eq!(list_components_with_egress(&release, port), ["creator", "querier", "seed", "verify"]);
    }
    assert_eq!(list_components_with_egress(&release, 443), [""; 0]);
    assert!(!release.get_pod("creator").to_string().contains("AWS_ALLOW_HTTP"));
    assert!(release.list_objects("ServiceAccount").is_empty());
}

#[tokio::test]
#[ignore = "needs helm; run scripts/test"]
async fn stack_without_a_store_can_be_seeded_from_a_stack_with_one() {
    let release = render_release(json!({"reader": {"secret": "reader"}})).await;
    assert_eq!(list_container_settings(&release), json!([["snapshot", "s3://logs/other", "reader"]]));
    assert_eq!(list_components_with_egress(&release, 443), ["seed"]);
}

#[tokio::test]
#[ignore = "needs helm; run scripts/test"]
async fn each_program_runs_as_a_service_account_with_its_role() {
    let writer = json!({"serviceAccountAnnotations": {"role": "writer"}});
    let reader = json!({"serviceAccountAnnotations": {"role": "reader"}});
    for (reader, reader_role) in [(reader, "reader"), (json!({}), "writer")] {
        let release = render_release(json!({"url": "gs://logs", "writer": writer, "reader": reader})).await;
        for (component, expected_role) in
            [("creator", "writer"), ("querier", reader_role), ("verify", reader_role), ("seed", reader_role)]
        {
            let metadata = &release.get_object("ServiceAccount", component)["metadata"];
            assert_eq!(release.get_pod(component)["spec"]["serviceAccountName"], metadata["name"]);
            assert_eq!(as_text(&metadata["annotations"]["role"]), expected_role, "{component}");
            assert_eq!(metadata["annotations"]["helm.sh/hook"] == "pre-install", component == "seed");
        }
        assert_eq!(release.list_objects("ServiceAccount").len(), 4);
        assert_eq!(list_components_with_egress(&release, 443), ["creator", "querier", "seed", "verify"]);
    }
}

#[tokio::test]
#[ignore = "needs helm; run scripts/test"]
async fn invalid_storage_values_are_rejected() {
    let annotated_writer = json!({"writer": {"serviceAccountAnnotations": {"role": "writer"}}});
    for (values, expected_error) in [
        // A pod's own file system would lose the objects.
        (json!({"objectStore": {"url": "file:///objects"}}), "url"),
        (json!({"objectStore": {"url": "s3://key:secret@logs"}}), "url"),
        (json!({"objectStore": {"after": "7"}}), "after"),
        (json!({"objectStore": annotated_writer, "pods": {"serviceAccountName": "annal"}}), "annotate that"),
        (json!({"querier": {"cacheMiB": 1024}}), "needs at least 1124Mi"),
    ] {
        build_helm_command("template", "east", &[], &values).run().await.assert_output(1, &[expected_error]);
    }
}
