//! The accounts that generated entries belong to.

use std::fmt;

/// An account, identified by its rank in size. The largest is 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Account(pub u32);

impl fmt::Display for Account {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "account-{}", self.0)
    }
}
