//! A Kafka broker that requires TLS, a SCRAM login, and an ACL for every operation.

use std::ffi::CString;
use std::path::{Path, PathBuf};
use std::process::Command;

use rdkafka::bindings as ffi;
use rdkafka::producer::{BaseProducer, Producer};
use tempfile::TempDir;

use super::authority::CertificateAuthority;
use crate::harness::{Program, WAIT_TIMEOUT, build_kafka_config};

const SERVICES_SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/services");

/// A running broker, which is stopped on drop.
pub struct SecureBroker {
    directory: TempDir,
    pub authority: CertificateAuthority,
    /// The address of the listener that requires no login and allows every operation.
    pub plaintext_address: String,
    /// The address of the listener that requires TLS and SASL.
    pub secure_address: String,
}

/// The topic or consumer group that an ACL applies to, by name.
#[derive(Clone, Copy)]
pub enum AclResource<'a> {
    Topic(&'a str),
    Group(&'a str),
}

pub fn get_user_password(user: &str) -> String {
    format!("{user}-hunter2")
}

impl SecureBroker {
    /// Starts a broker with a SCRAM login for each of `users`, and no ACLs.
    pub async fn start(users: &[&str]) -> Self {
        let directory = TempDir::new().unwrap();
        let authority = CertificateAuthority::new().await;
        let issued_certificate = authority.issue_certificate("broker", "IP:127.0.0.1").await;
        let keystore_path = directory.path().join("pem");
        std::fs::write(
            &keystore_path,
            [issued_certificate.key, issued_certificate.certificate]
                .map(|file| std::fs::read(file).unwrap())
                .concat(),
        )
        .unwrap();
        let credentials: Vec<_> =
            users.iter().map(|user| format!("{user}:{}", get_user_password(user))).collect();
        let script = Program::new(SERVICES_SCRIPT)
            .args(["up", "kafka"])
            .env("ANNAL_SERVICES_DIR", directory.path())
            .env("ANNAL_SERVICES_KEYSTORE", keystore_path)
            .env("ANNAL_SERVICES_USERS", credentials.join(" "));
        let mut broker =
            Self { directory, authority, plaintext_address: String::new(), secure_address: String::new() };
        let export_statements = script.run().await.assert_success();
        [broker.plaintext_address, broker.secure_address] =
            ["ANNAL_KAFKA_BROKERS=", "ANNAL_SERVICES_SECURE_BROKERS="]
                .map(|name| export_statements.split_once(name).unwrap().1.lines().next().unwrap().to_owned());
        broker
    }

    /// Appends `property_line` to `server.properties` and restarts the broker.
    pub async fn restart_with_property(&self, property_line: &str) {
        let path = self.directory.path().join("kafka/1/server.properties");
        std::fs::write(&path, format!("{}{property_line}\n", std::fs::read_to_string(&path).unwrap()))
            .unwrap();
        for command in ["stop", "start"] {
            let script = Program::new(SERVICES_SCRIPT).env("ANNAL_SERVICES_DIR", self.directory.path());
            script.args([command, "kafka"]).run().await.assert_success();
        }
    }

    /// Writes a file for `ANNAL_KAFKA_CONFIG` that logs in as `user`, and returns its path.
    pub fn write_login_config(&self, user: &str) -> PathBuf {
        self.write_custom_login_config(user, &get_user_password(user), &self.authority.get_certificate_path())
    }

    /// Like `write_login_config`, with an explicit `password` and the CA certificate at `ca_path`.
    pub fn write_custom_login_config(&self, user: &str, password: &str, ca_path: &Path) -> PathBuf {
        let path = self.directory.path().join(format!("{:x}.properties", rand::random::<u64>()));
        let properties = format!(
            "security.protocol=SASL_SSL\nssl.ca.location={}\nsasl.mechanism=SCRAM-SHA-512\n\
             sasl.username={user}\nsasl.password={password}\n",
            ca_path.display()
        );
        std::fs::write(&path, properties).unwrap();
        path
    }

    /// Adds an ACL through the C API: rdkafka has no safe wrapper, and Kafka's CLI starts a JVM for each ACL.
    #[allow(unsafe_code)]
    pub fn add_acl(&self, user: &str, operation: &str, resource: AclResource) {
        use ffi::rd_kafka_AclOperation_t::*;
        use ffi::rd_kafka_ResourceType_t::{RD_KAFKA_RESOURCE_GROUP, RD_KAFKA_RESOURCE_TOPIC};
        let operation = match operation {
            "Create" => RD_KAFKA_ACL_OPERATION_CREATE,
            "Describe" => RD_KAFKA_ACL_OPERATION_DESCRIBE,
            "DescribeConfigs" => RD_KAFKA_ACL_OPERATION_DESCRIBE_CONFIGS,
            "Read" => RD_KAFKA_ACL_OPERATION_READ,
            "Write" => RD_KAFKA_ACL_OPERATION_WRITE,
            unsupported_operation => panic!("`{unsupported_operation}` is not a supported ACL operation"),
        };
        let (resource_type, resource_name) = match resource {
            AclResource::Topic(resource_name) => (RD_KAFKA_RESOURCE_TOPIC, resource_name),
            AclResource::Group(resource_name) => (RD_KAFKA_RESOURCE_GROUP, resource_name),
        };
        let resource_name = CString::new(resource_name).unwrap();
        let principal = CString::new(format!("User:{user}")).unwrap();
        let admin_client: BaseProducer = build_kafka_config(&self.plaintext_address).create().unwrap();
        let client_handle = admin_client.client().native_ptr();
        let mut error_buffer = [0; 256];
        let mut result_count = 0;
        // SAFETY: `admin_client` owns `client_handle`, librdkafka copies the strings, each pointer is checked before
        // it is dereferenced, and each is freed once, after its last use.
        unsafe {
            let mut acl = ffi::rd_kafka_AclBinding_new(
                resource_type,
                resource_name.as_ptr(),
                ffi::rd_kafka_ResourcePatternType_t::RD_KAFKA_RESOURCE_PATTERN_LITERAL,
                principal.as_ptr(),
                c"*".as_ptr(),
                operation,
                ffi::rd_kafka_AclPermissionType_t::RD_KAFKA_ACL_PERMISSION_TYPE_ALLOW,
                error_buffer.as_mut_ptr(),
                error_buffer.len(),
            );
            assert!(!acl.is_null(), "cannot build an ACL for {user} on {resource_name:?}");
            let queue = ffi::rd_kafka_queue_new(client_handle);
            ffi::rd_kafka_CreateAcls(client_handle, &mut acl, 1, std::ptr::null(), queue);
            let event = ffi::rd_kafka_queue_poll(queue, WAIT_TIMEOUT.as_millis() as i32);
            assert!(!event.is_null(), "CreateAcls got no response within {WAIT_TIMEOUT:?}");
            let results = ffi::rd_kafka_CreateAcls_result_acls(
                ffi::rd_kafka_event_CreateAcls_result(event),
                &mut result_count,
            );
            let is_created = result_count == 1 && ffi::rd_kafka_acl_result_error(*results).is_null();
            ffi::rd_kafka_event_destroy(event);
            ffi::rd_kafka_queue_destroy(queue);
            ffi::rd_kafka_AclBinding_destroy(acl);
            assert!(is_created, "the broker refused the ACL {operation:?} for {user} on {resource_name:?}");
        }
    }
}

impl Drop for SecureBroker {
    fn drop(&mut self) {
        _ = Command::new(SERVICES_SCRIPT)
            .arg("down")
            .env("ANNAL_SERVICES_DIR", self.directory.path())
            .status();
    }
}
