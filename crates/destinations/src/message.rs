//! What a destination can be sent.

use bytes::Bytes;

/// The content of one request.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Message {
    /// Entries as the feed serves them, each one line of JSON without a line terminator.
    Entries(Vec<Bytes>),
    /// The account's manifest, as a signed note.
    Manifest(String),
    Test,
}
