//! Encodes entries for a destination's protocol, sends them, and classifies the response.
//!
//! [`Sender::send_message`] is one attempt. The caller owns batching, retries and cursors. Every connection goes through
//! a [`GuardedClient`], because tenants choose the URLs.

mod address_policy;
mod batch;
mod client;
mod fields;
mod http;
mod kinds;
mod limits;
mod message;
mod ocsf;
mod outcome;
mod sender;
mod validation;

pub use address_policy::{AddressPolicy, InvalidNetwork};
pub use client::GuardedClient;
pub use fields::InvalidDestination;
pub use kinds::generate_webhook_secret;
pub use limits::{BatchLimits, get_batch_limits};
pub use message::Message;
pub use outcome::Outcome;
pub use sender::Sender;
pub use validation::validate_destination;
