//! Helpers that render the Helm chart and look up its objects.

use serde_json::{Value, json};

use super::{get_repository_path, parse_yaml};
use crate::harness::Program;

/// Builds `helm SUBCOMMAND` for `release`, with the values files named in `examples` and then `values`.
/// `KUBECONFIG` is empty, so the command reaches no cluster.
pub fn build_helm_command(subcommand: &str, release: &str, examples: &[&str], values: &Value) -> Program {
    let values_paths =
        examples.iter().map(|name| get_repository_path(&format!("examples/kubernetes/{name}.values.yaml")));
    Program::new("helm")
        .env("KUBECONFIG", "/dev/null")
        .args([subcommand, release, &get_repository_path("helm"), "--namespace=annal"])
        .args(values_paths.chain(["-".to_owned()]).map(|path| format!("--values={path}")))
        .stdin(values.to_string())
}

/// Returns values that enable every feature that is disabled by default.
pub fn build_all_features_values() -> Value {
    let autoscaling = json!({"enabled": true});
    json!({
        "image": {"tag": "1.2", "pullSecrets": [{"name": "registry"}]},
        "kafka": {"brokers": "one:9093,two:9094", "security": "properties", "caSecret": "kafka-ca"},
        "database": {"host": "primary", "readHost": "standby", "caSecret": "database-ca"},
        "objectStore": {"url": "s3://logs/east", "s3": {"endpoint": "http://s3:8333"}, "writer": {"secret": "objects"}},
        "tokens": {"keys": [{"file": "public.key"}, {"file": "web.key", "readOnly": true}], "deniedFile": "denied"},
        "tls": {"secret": "certificate"},
        "accessLog": {"trustedProxies": ["10.0.0.0/8"]},
        "tracing": {"endpoint": "http://collector:4318"},
        "creator": {"autoscaling": autoscaling, "env": [{"name": "ANNAL_LOG", "value": "debug"}]},
        "querier": {"autoscaling": autoscaling, "publicUrl": "https://example.com", "allowedOrigins": ["https://example.com"]},
        "gateway": {"autoscaling": autoscaling, "mask": ["password"]},
        "seed": {"host": "other", "secret": "reader", "volume": {"persistentVolumeClaim": {"claimName": "seed"}}},
        "prune": {"keepDays": 365, "accounts": [{"account": "Ünïcode: \"$(USER)\"", "keepDays": 30}]},
        "route": {"enabled": true, "parentRefs": [{"name": "front"}], "hostnames": ["annal.example.com"]},
        "networkPolicy": {"egress": [{"ports": [{"port": 443}]}]},
        "monitoring": {"podMonitor": true, "alerts": true, "dashboard": true, "labels": {"release": "prometheus"}},
        "pods": {
            "labels": {"team": "audit"},
            "annotations": {"note": "true"},
            "serviceAccountName": "annal",
            "tolerations": [{"key": "dedicated", "operator": "Exists"}],
            "zoneSpread": "DoNotSchedule",
            "user": null,
        },
    })
}

/// The Kubernetes objects that the chart renders for one release.
pub struct Release(pub Vec<Value>);

impl Release {
    pub async fn render(release: &str, examples: &[&str], values: &Value) -> Self {
        Self(
            parse_yaml(
                build_helm_command("template", release, examples, values).run().await.assert_success(),
            )
            .await,
        )
    }

    pub fn list_objects(&self, kind: &str) -> Vec<&Value> {
        self.0.iter().filter(|kubernetes_object| kubernetes_object["kind"] == kind).collect()
    }

    #[track_caller]
    pub fn get_object(&self, kind: &str, component: &str) -> &Value {
        let matching_object = self
            .list_objects(kind)
            .into_iter()
            .find(|kubernetes_object| get_component(kubernetes_object) == component);
        matching_object.unwrap_or_else(|| panic!("the release has no {kind} for {component}"))
    }

    /// Returns the pod templates of the release's Deployments, Jobs and CronJobs.
    pub fn list_pods(&self) -> Vec<&Value> {
        let pointers = ["/spec/template", "/spec/jobTemplate/spec/template"];
        self.0
            .iter()
            .filter_map(|kubernetes_object| {
                pointers.iter().find_map(|pointer| kubernetes_object.pointer(pointer))
            })
            .collect()
    }

    #[track_caller]
    pub fn get_pod(&self, component: &str) -> &Value {
        self.list_pods()
            .into_iter()
            .find(|pod| get_component(pod) == component)
            .unwrap_or_else(|| panic!("the release has no pod for {component}"))
    }
}

/// Returns the `app.kubernetes.io/component` label of `kubernetes_object`.
pub fn get_component(kubernetes_object: &Value) -> &str {
    super::as_text(&kubernetes_object["metadata"]["labels"]["app.kubernetes.io/component"])
}
