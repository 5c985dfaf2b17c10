//! Runs the admin requests for which rdkafka has no safe wrapper.
#![allow(unsafe_code)]

use std::time::Duration;

use rdkafka::bindings as ffi;
use rdkafka::client::{Client, ClientContext};
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::types::{RDKafkaAdminOp, RDKafkaRespErr};

use crate::hedge::TargetBroker;

/// The size of a buffer into which librdkafka writes an error message.
pub(crate) const ERROR_BUFFER_BYTES: usize = 256;
/// The time by which the wait for a result exceeds the request's timeout.
const POLL_MARGIN_MILLIS: i32 = 1000;

/// A pointer whose ownership librdkafka has transferred, and the function that frees it.
pub(crate) struct OwnedPointer<T>(pub *mut T, pub unsafe extern "C" fn(*mut T));

impl<T> Drop for OwnedPointer<T> {
    fn drop(&mut self) {
        if !self.0.is_null() {
            // SAFETY: the pointer came from the constructor that corresponds to this destructor, and is freed once.
            unsafe { self.1(self.0) }
        }
    }
}

/// Calls `send_request` with the request's options and result queue, and blocks for at most `timeout` for the result.
/// The returned event must be dropped before `client`.
pub(crate) fn run_admin_request(
    client: &Client<impl ClientContext>,
    operation: RDKafkaAdminOp,
    target_broker: TargetBroker,
    timeout: Duration,
    send_request: impl FnOnce(*mut ffi::rd_kafka_AdminOptions_t, *mut ffi::rd_kafka_queue_t),
) -> Result<OwnedPointer<ffi::rd_kafka_event_t>, RDKafkaErrorCode> {
    let handle = client.native_ptr();
    let timeout_millis = timeout.as_millis() as i32;
    let mut error_buffer = [0; ERROR_BUFFER_BYTES];
    // SAFETY: `client` owns `handle` for the entire call, `error_buffer` is passed with its length, and `event` is
    // checked for null before it is dereferenced.
    unsafe {
        let options = OwnedPointer(
            ffi::rd_kafka_AdminOptions_new(handle, operation),
            ffi::rd_kafka_AdminOptions_destroy,
        );
        ffi::rd_kafka_AdminOptions_set_request_timeout(
            options.0,
            timeout_millis,
            error_buffer.as_mut_ptr(),
            error_buffer.len(),
        );
        if let Some(broker_id) = target_broker {
            ffi::rd_kafka_AdminOptions_set_broker(
                options.0,
                broker_id,
                error_buffer.as_mut_ptr(),
                error_buffer.len(),
            );
        }
        let queue = OwnedPointer(ffi::rd_kafka_queue_new(handle), ffi::rd_kafka_queue_destroy);
        send_request(options.0, queue.0);

        // The request's own timeout always produces an event. `POLL_MARGIN_MILLIS` is only a safety margin.
        let event = OwnedPointer(
            ffi::rd_kafka_queue_poll(queue.0, timeout_millis + POLL_MARGIN_MILLIS),
            ffi::rd_kafka_event_destroy,
        );
        if event.0.is_null() {
            return Err(RDKafkaErrorCode::OperationTimedOut);
        }
        check_error_code(ffi::rd_kafka_event_error(event.0))?;
        Ok(event)
    }
}

pub(crate) fn check_error_code(error_code: RDKafkaRespErr) -> Result<(), RDKafkaErrorCode> {
    if error_code == RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR { Ok(()) } else { Err(error_code.into()) }
}
