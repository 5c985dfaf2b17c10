//! Simulates the kubelet: runs a pod's containers as processes, with their Secrets, volumes, variables and probes.

use std::collections::BTreeMap;
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{as_items, as_text};
use crate::harness::{Program, Server, wait_until};

/// The Secrets, address substitutions and volume directories with which pods run as local processes.
pub struct SimulatedNode {
    /// The keys and values of each Secret, by Secret name.
    secrets: BTreeMap<String, BTreeMap<String, String>>,
    /// A substitute for DNS: each pair is an address in a pod's settings and its local replacement.
    address_replacements: Vec<(String, String)>,
    directory: TempDir,
}

impl SimulatedNode {
    pub fn new() -> Self {
        Self {
            secrets: BTreeMap::new(),
            address_replacements: Vec::new(),
            directory: TempDir::new().unwrap(),
        }
    }

    pub fn add_secret(&mut self, name: &str, files: &[(&str, &str)]) {
        let files = files.iter().map(|(key, value)| ((*key).to_owned(), (*value).to_owned()));
        self.secrets.insert(name.to_owned(), files.collect());
    }

    /// Adds a Secret that the chart has rendered.
    pub fn add_rendered_secret(&mut self, secret: &Value) {
        let decode_file = |(name, encoded_content): (&String, &Value)| {
            (
                name.clone(),
                String::from_utf8(BASE64_STANDARD.decode(as_text(encoded_content)).unwrap()).unwrap(),
            )
        };
        let files = secret["data"].as_object().unwrap().iter().map(decode_file);
        self.secrets.insert(as_text(&secret["metadata"]["name"]).to_owned(), files.collect());
    }

    /// Replaces `cluster_address` with `local_address` in the variables, arguments and files of every container.
    pub fn add_address(&mut self, cluster_address: &str, local_address: &str) {
        self.address_replacements.push((cluster_address.to_owned(), local_address.to_owned()));
    }

    /// Runs each container of a Job's pod to completion, in order.
    pub async fn run_job(&self, pod: &Value) {
        let volume_directory = self.create_volume_directory();
        for container in
            as_items(&pod["spec"]["initContainers"]).iter().chain(as_items(&pod["spec"]["containers"]))
        {
            self.build_container_program(pod, container, &volume_directory).run().await.assert_success();
        }
    }

    /// Starts a server on free loopback ports, after checking that each container port has a matching listen variable.
    pub fn start_server(&self, pod: &Value) -> Server {
        let container = &pod["spec"]["containers"][0];
        for port in as_items(&container["ports"]) {
            let name = if port["name"] == "api" { "ANNAL_LISTEN" } else { "ANNAL_ADMIN_LISTEN" };
            let setting = json!({"name": name, "value": format!("0.0.0.0:{}", port["containerPort"])});
            assert!(
                as_items(&container["env"]).contains(&setting),
                "{name} does not match the container port {port}"
            );
        }
        self.build_container_program(pod, container, &self.create_volume_directory()).start()
    }

    fn create_volume_directory(&self) -> PathBuf {
        TempDir::new_in(&self.directory).unwrap().keep()
    }

    fn get_secret(&self, name: &Value) -> &BTreeMap<String, String> {
        self.secrets.get(as_text(name)).unwrap_or_else(|| panic!("there is no Secret {name}"))
    }

    /// Returns the name and content of each file that `volume` mounts from a Secret or an annotation of `pod`.
    fn list_volume_files(&self, pod: &Value, volume: &Value) -> BTreeMap<String, String> {
        let mut files = BTreeMap::new();
        for source in as_items(&volume["projected"]["sources"]).iter().chain([volume]) {
            if let Some(secret_source) = source.get("secret") {
                let secret =
                    self.get_secret(secret_source.get("secretName").unwrap_or(&secret_source["name"]));
                let select_file = |volume_item: &Value| {
                    (as_text(&volume_item["path"]).into(), secret[as_text(&volume_item["key"])].clone())
                };
                match secret_source.get("items") {
                    Some(volume_items) => files.extend(as_items(volume_items).iter().map(select_file)),
                    None => files.extend(secret.clone()),
                }
            }
            for volume_item in as_items(&source["downwardAPI"]["items"]) {
                let annotation = as_text(&volume_item["fieldRef"]["fieldPath"]).split('\'').nth(1).unwrap();
                files.insert(
                    as_text(&volume_item["path"]).into(),
                    as_text(&pod["metadata"]["annotations"][annotation]).into(),
                );
            }
        }
        files
    }

    /// Writes the volumes of `container` under `volume_directory`, and builds its command with local paths.
    fn build_container_program(
        &self,
        pod: &Value,
        container: &Value,
        volume_directory: &std::path::Path,
    ) -> Program {
        let mounts = as_items(&container["volumeMounts"]);
        let mut replacements = self.address_replacements.clone();
        replacements.extend(mounts.iter().map(|mount| {
            (
                format!("{}/", as_text(&mount["mountPath"])),
                format!("{}/{}/", volume_directory.display(), as_text(&mount["name"])),
            )
        }));
        let substitute_local_values = |value: &str| {
            replacements.iter().fold(value.to_owned(), |value, (original_text, replacement_text)| {
                value.replace(original_text, replacement_text)
            })
        };
        for mount in mounts {
            let volume =
                as_items(&pod["spec"]["volumes"]).iter().find(|volume| volume["name"] == mount["name"]);
            let directory = volume_directory.join(as_text(&mount["name"]));
            std::fs::create_dir_all(&directory).unwrap();
            for (name, content) in self.list_volume_files(pod, volume.unwrap()) {
                std::fs::write(directory.join(name), substitute_local_values(&content)).unwrap();
            }
        }

        let mut variables = BTreeMap::new();
        for variable_source in as_items(&container["envFrom"]) {
            let secret = self.get_secret(&variable_source["secretRef"]["name"]);
            variables.extend(secret.iter().map(|(name, value)| (name.as_str(), value.clone())));
        }
        for variable in as_items(&container["env"]) {
            let value = match variable.pointer("/valueFrom/secretKeyRef") {
                Some(key_reference) => {
                    self.get_secret(&key_reference["name"])[as_text(&key_reference["key"])].clone()
                }
                None => substitute_local_values(&expand_variables(as_text(&variable["value"]), &variables)),
            };
            variables.insert(as_text(&variable["name"]), value);
        }
        let arguments = as_items(&container["command"]).iter().chain(as_items(&container["args"]));
        let mut arguments = arguments
            .map(|argument| substitute_local_values(&expand_variables(as_text(argument), &variables)));
        let program = Program::new(&arguments.next().unwrap()).args(arguments);
        variables.iter().fold(program, |program, (name, value)| program.env(name, value))
    }
}

/// Expands variables as Kubernetes does: `$(NAME)` becomes the variable's value, and `$$` becomes `$`.
fn expand_variables(argument: &str, variables: &BTreeMap<&str, String>) -> String {
    let expand_part = |argument_part: &str| {
        variables.iter().fold(argument_part.to_owned(), |argument_part, (name, value)| {
            argument_part.replace(&format!("$({name})"), value)
        })
    };
    argument.split("$$").map(expand_part).collect::<Vec<_>>().join("$")
}

/// Waits until `server` passes its pod's probes. An HTTPS probe trusts only `certificate`.
pub async fn wait_for_probes(pod: &Value, server: &Server, certificate: &std::path::Path) {
    for probe in ["livenessProbe", "readinessProbe"] {
        let http_get = &pod["spec"]["containers"][0][probe]["httpGet"];
        let log_line: Value =
            serde_json::from_str(&server.wait_for_log_line(&["listening", as_text(&http_get["port"])]).await)
                .unwrap();
        let scheme = http_get["scheme"].as_str().unwrap_or("HTTP");
        let url = format!("{scheme}://{}{}", as_text(&log_line["address"]), as_text(&http_get["path"]));
        wait_until(&format!("the {probe} {url}"), async || {
            let curl = Program::new("curl").args(["--fail", &url, "--cacert"]).args([certificate]);
            (curl.run().await.exit_code == Some(0)).then_some(())
        })
        .await;
    }
}
