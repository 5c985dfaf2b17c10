//! Adds the command's flags and variables to the errors of libraries, which never name them.

use std::borrow::Cow;

use annal_client::PublishError;
use annal_ops::OpsError;
use annal_server::escape_text;
use anyhow::{Error, anyhow};

/// Appends a hint on how to resolve `error` to its message. An error without a hint is returned unchanged.
pub fn append_hint(error: Error) -> Error {
    match find_hint(&error) {
        // Line breaks are escaped too, because a validation error may quote a key from the log.
        Some(hint) => anyhow!("{}; {hint}", escape_text(&format!("{error:#}"))),
        None => error,
    }
}

fn find_hint(error: &Error) -> Option<Cow<'static, str>> {
    if let Some(error) = error.downcast_ref() {
        get_read_hint(error).map(Cow::from)
    } else if let Some(error) = error.downcast_ref() {
        get_publish_hint(error).map(Cow::from)
    } else {
        get_ops_hint(error.downcast_ref()?)
    }
}

fn get_read_hint(error: &annal_client::Error) -> Option<&'static str> {
    matches!(error, annal_client::Error::Unavailable(_))
        .then_some("try again, start `annal dev`, or check ANNAL_URL")
}

fn get_publish_hint(error: &PublishError) -> Option<&'static str> {
    match error {
        PublishError::Unreachable { .. } => Some("start `annal dev`, or check ANNAL_URL"),
        PublishError::UnexpectedResponse { .. } => Some("check ANNAL_URL"),
        PublishError::Refused(refusal) if refusal.detail.starts_with("`secret` is required") => {
            Some("pass --secret-file, or set ANNAL_DESTINATION_SECRET")
        }
        _ => None,
    }
}

fn get_ops_hint(error: &OpsError) -> Option<Cow<'static, str>> {
    Some(match error {
        OpsError::TopicAlreadyFollowed { .. } => "pass a new name to --topic".into(),
        OpsError::TopicsNotFound => "check ANNAL_KAFKA_BROKERS, and `annal status`".into(),
        OpsError::ReadOnlyDatabase => "set ANNAL_DATABASE_URL to the primary".into(),
        OpsError::InvalidRetry { position, .. } => {
            format!("correct the output of `annal rejected show {position} --raw`, and pass that file").into()
        }
        OpsError::RetryIdConflict => "pass --new-id to store both entries".into(),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn append_hint_finds_an_error_below_its_context() {
        let error = Error::new(OpsError::ReadOnlyDatabase).context("nothing was restored");
        assert_eq!(
            append_hint(error).to_string(),
            "nothing was restored: the database is a standby or is read-only; set ANNAL_DATABASE_URL to the primary"
        );
    }

    #[test]
    fn append_hint_preserves_the_type_of_other_errors() {
        assert!(append_hint(std::fmt::Error.into()).is::<std::fmt::Error>());
    }
}
