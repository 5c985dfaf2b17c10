//! Asserts the names that are derived from enum variants, because tables, responses and metrics contain them.

use crate::responses::ExportFormat;
use crate::wire::{HaltCause, State};
use crate::{Field, InvalidValue, Order, Outcome, Reason, Role};

fn join_names(enum_variants: &[impl ToString]) -> String {
    enum_variants.iter().map(ToString::to_string).collect::<Vec<_>>().join(" ")
}

#[test]
fn variant_names_match_the_released_names() {
    assert_eq!(join_names(Outcome::ALL), "success failure");
    assert_eq!(join_names(Order::ALL), "desc asc");
    assert_eq!(join_names(Role::ALL), "entries erasures");
    assert_eq!(join_names(ExportFormat::ALL), "ndjson csv parquet");
    assert_eq!(join_names(State::ALL), "starting catching_up running halted");
    assert_eq!(
        join_names(Field::ALL),
        "subject actor related impersonator type outcome correlation_id source_id subject_type actor_type"
    );
    assert_eq!(
        join_names(HaltCause::ALL),
        "expired truncated diverged recreated deleted wrong_cluster superseded misconfigured disk_full"
    );
    assert_eq!(
        join_names(Reason::ALL),
        "empty too_large not_utf8 invalid_json too_deep repeated_key invalid_field id_ahead no_append_time \
         id_conflict duplicate purged"
    );
}

#[test]
fn from_str_lists_the_valid_names_and_never_returns_the_fallback() {
    assert_eq!("asc".parse(), Ok(Order::OldestFirst));
    let expected = InvalidValue("must be one of: `starting` `catching_up` `running` `halted`");
    assert_eq!("unknown".parse::<State>(), Err(expected));
}

#[test]
fn unknown_name_deserializes_only_to_a_fallback() {
    assert_eq!(serde_json::from_str::<State>(r#""paused""#).unwrap(), State::Unknown);
    assert!(serde_json::from_str::<Order>(r#""random""#).is_err());
}
