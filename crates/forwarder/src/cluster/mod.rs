//! Ownership of destinations among stacks, and among the forwarders of one stack.
//!
//! There is no lock and no consumer group, which a cloned stack could join. Two forwarders may briefly both deliver,
//! which only repeats entries.

mod membership;
mod owners;

pub(crate) use self::membership::{Membership, MembershipSettings};
pub(crate) use self::owners::Owners;
