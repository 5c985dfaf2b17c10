//! The DescribeTopics request, for which rdkafka has no safe wrapper. It returns the topic ID, which
//! distinguishes a re-created topic from the original.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::ffi::{CStr, CString};
use std::time::Duration;

use rdkafka::bindings as ffi;
use rdkafka::client::{Client, ClientContext};
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::types::RDKafkaAdminOp;

use crate::hedge::TargetBroker;
use crate::native::{OwnedPointer, check_error_code, run_admin_request};

/// A topic's ID, partitions, leaders and replication factor.
#[derive(Clone, Debug, Default)]
pub struct TopicMetadata {
    /// The topic ID. Compare it with [`crate::are_topic_ids_different`]: not every broker has topic IDs.
    pub id: String,
    pub partitions: Vec<i32>,
    /// The partitions that currently have a leader.
    pub available_partitions: Vec<i32>,
    /// The partitions that have a leader, by that leader's broker ID.
    pub partitions_by_leader: BTreeMap<i32, Vec<i32>>,
    /// The minimum replica count of all partitions, including replicas on offline brokers.
    pub replica_count: usize,
}

/// The ACL operation that this client's principal must be allowed on a topic.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RequiredPermission {
    Describe,
    Write,
}

/// Sends a DescribeTopics request for `topic` to `target_broker`, and blocks for at most `timeout`. Fails with
/// `TopicAuthorizationFailed` if the principal lacks `permission`.
pub(crate) fn fetch_topic_metadata(
    client: &Client<impl ClientContext>,
    topic: &str,
    permission: RequiredPermission,
    target_broker: TargetBroker,
    timeout: Duration,
) -> Result<TopicMetadata, RDKafkaErrorCode> {
    let topic_name = CString::new(topic).map_err(|_| RDKafkaErrorCode::InvalidTopic)?;
    let handle = client.native_ptr();
    // SAFETY: `client` owns `handle` for the entire call, librdkafka copies the name and the options, and all data
    // read from the result is copied before `event` is dropped. Each array is accessed within the length that
    // librdkafka returns for it.
    unsafe {
        let topic_names = ffi::rd_kafka_TopicCollection_of_topic_names(&mut topic_name.as_ptr(), 1);
        let topic_names = OwnedPointer(topic_names, ffi::rd_kafka_TopicCollection_destroy);
        let operation = RDKafkaAdminOp::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS;
        let event = run_admin_request(client, operation, target_broker, timeout, |options, queue| {
            let error = ffi::rd_kafka_AdminOptions_set_include_authorized_operations(
                options,
                (permission == RequiredPermission::Write).into(),
            );
            drop(OwnedPointer(error, ffi::rd_kafka_error_destroy));
            ffi::rd_kafka_DescribeTopics(handle, topic_names.0, options, queue);
        })?;
        let result = ffi::rd_kafka_event_DescribeTopics_result(event.0);
        let mut topic_count = 0;
        let topics = ffi::rd_kafka_DescribeTopics_result_topics(result, &mut topic_count);
        if topic_count != 1 {
            return Err(RDKafkaErrorCode::BadMessage);
        }
        check_error_code(ffi::rd_kafka_error_code(ffi::rd_kafka_TopicDescription_error(*topics)))?;

        // The list of operations is null unless it was requested, and a broker may return it empty.
        let mut operation_count = 0;
        let allowed_operations =
            ffi::rd_kafka_TopicDescription_authorized_operations(*topics, &mut operation_count);
        if !allowed_operations.is_null()
            && operation_count > 0
            && !std::slice::from_raw_parts(allowed_operations, operation_count)
                .contains(&ffi::rd_kafka_AclOperation_t::RD_KAFKA_ACL_OPERATION_WRITE)
        {
            return Err(RDKafkaErrorCode::TopicAuthorizationFailed);
        }

        let id = ffi::rd_kafka_Uuid_base64str(ffi::rd_kafka_TopicDescription_topic_id(*topics));
        let id = if id.is_null() { String::new() } else { CStr::from_ptr(id).to_string_lossy().into_owned() };
        let mut metadata = TopicMetadata { id, ..TopicMetadata::default() };
        let mut partition_count = 0;
        let partitions = ffi::rd_kafka_TopicDescription_partitions(*topics, &mut partition_count);
        for index in 0..partition_count {
            let partition_info = *partitions.add(index);
            let partition = ffi::rd_kafka_TopicPartitionInfo_partition(partition_info);
            let leader = ffi::rd_kafka_TopicPartitionInfo_leader(partition_info);
            metadata.partitions.push(partition);
            if !leader.is_null() && ffi::rd_kafka_Node_id(leader) >= 0 {
                metadata.available_partitions.push(partition);
                metadata
                    .partitions_by_leader
                    .entry(ffi::rd_kafka_Node_id(leader))
                    .or_default()
                    .push(partition);
            }
            let mut replica_count = 0;
            ffi::rd_kafka_TopicPartitionInfo_replicas(partition_info, &mut replica_count);
            if index == 0 || replica_count < metadata.replica_count {
                metadata.replica_count = replica_count;
            }
        }
        Ok(metadata)
    }
}
