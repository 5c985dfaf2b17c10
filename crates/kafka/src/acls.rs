//! Counts the ACLs that match a topic. With `allow.everyone.if.no.acl.found`, Amazon MSK's default, every principal
//! may write to a topic that has none.
#![allow(unsafe_code)]

use std::ffi::CString;
use std::ptr::null;

use rdkafka::bindings as ffi;
use rdkafka::client::{Client, ClientContext};
use rdkafka::consumer::Consumer;
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::types::RDKafkaAdminOp;

use crate::ClusterClient;
use crate::cluster::REQUEST_TIMEOUT;
use crate::hedge::TargetBroker;
use crate::native::{ERROR_BUFFER_BYTES, OwnedPointer, run_admin_request};

impl ClusterClient {
    /// Returns the number of literal, prefixed and wildcard ACLs that match `topic`. Returns `None` if the cluster
    /// has no authorizer, if this principal is not authorized to describe ACLs, or if the request fails.
    pub async fn count_acls(&self, topic: &str) -> Option<usize> {
        let topic_name = CString::new(topic).ok()?;
        let response = self.send_hedged_request(move |clients, target_broker| {
            match count_matching_acls(clients.consumer.client(), &topic_name, target_broker) {
                Err(RDKafkaErrorCode::SecurityDisabled | RDKafkaErrorCode::ClusterAuthorizationFailed) => {
                    Ok(None)
                }
                result => result.map(Some),
            }
        });
        let (acl_count, _) = response.await.ok()?;
        acl_count
    }
}

/// Sends a DescribeAcls request for `topic` to `target_broker`, and blocks for at most `REQUEST_TIMEOUT`.
fn count_matching_acls(
    client: &Client<impl ClientContext>,
    topic: &CString,
    target_broker: TargetBroker,
) -> Result<usize, RDKafkaErrorCode> {
    let mut error_buffer = [0; ERROR_BUFFER_BYTES];
    let mut acl_count = 0;
    // SAFETY: `client` owns its handle for the entire call, librdkafka copies the name and the filter, `error_buffer`
    // is passed with its length, and the result is read before `event` is dropped.
    unsafe {
        // The two null pointers match any principal and any host.
        let filter = ffi::rd_kafka_AclBindingFilter_new(
            ffi::rd_kafka_ResourceType_t::RD_KAFKA_RESOURCE_TOPIC,
            topic.as_ptr(),
            ffi::rd_kafka_ResourcePatternType_t::RD_KAFKA_RESOURCE_PATTERN_MATCH,
            null(),
            null(),
            ffi::rd_kafka_AclOperation_t::RD_KAFKA_ACL_OPERATION_ANY,
            ffi::rd_kafka_AclPermissionType_t::RD_KAFKA_ACL_PERMISSION_TYPE_ANY,
            error_buffer.as_mut_ptr(),
            error_buffer.len(),
        );
        let filter = OwnedPointer(filter, ffi::rd_kafka_AclBinding_destroy);
        if filter.0.is_null() {
            return Err(RDKafkaErrorCode::InvalidArgument);
        }
        let operation = RDKafkaAdminOp::RD_KAFKA_ADMIN_OP_DESCRIBEACLS;
        let event =
            run_admin_request(client, operation, target_broker, REQUEST_TIMEOUT, |options, queue| {
                ffi::rd_kafka_DescribeAcls(client.native_ptr(), filter.0, options, queue);
            })?;
        ffi::rd_kafka_DescribeAcls_result_acls(
            ffi::rd_kafka_event_DescribeAcls_result(event.0),
            &mut acl_count,
        );
    }
    Ok(acl_count)
}
