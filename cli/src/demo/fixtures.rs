//! The account, users and identifiers that the demo's generators share.

use annal_shared::{Entry, Reference};
use rand::RngExt;

pub const ACCOUNT: &str = "acme";
pub const USER_NAMES: [&str; 6] = ["Ada", "Bo", "Chidi", "Dana", "Emre", "Farah"];
/// The number in the ID of the first user, `U42`.
const FIRST_USER_NUMBER: usize = 42;

/// Entries, each with its delay in seconds after the previous one.
pub type EntrySequence = Vec<(i64, Entry)>;

/// Returns the name and reference of the user at `index` in `USER_NAMES`.
pub fn get_user(index: usize) -> (&'static str, Reference) {
    (
        USER_NAMES[index],
        Reference::new("user", format!("U{}", FIRST_USER_NUMBER + index)).named(USER_NAMES[index]),
    )
}

/// Returns 6 random uppercase letters and digits, for use in an ID.
pub fn generate_id_suffix() -> String {
    (0..6).map(|_| rand::rng().sample(rand::distr::Alphanumeric).to_ascii_uppercase() as char).collect()
}
