//! The realistic kinds of entry that `--preset` selects, and the random values that their generators share.

use std::net::Ipv4Addr;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use serde::{Deserialize, Serialize};

use super::account::Account;
use super::spec::{EntrySpec, hash_with_seed};

const ADDRESSES_PER_ACTOR: u64 = 3;

/// A kind of entry that replaces the default incident entries. An incident's number selects the subject, and its
/// service's number selects the only related reference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Preset {
    /// A web application's entries of about 490 bytes, with dotted types, addresses and nested details
    Application,
    /// Imported CloudTrail events of about 1,900 bytes
    Cloudtrail,
}

impl Preset {
    /// Returns the type and the ID of the subject.
    pub fn get_subject(self, incident_number: u64) -> (&'static str, String) {
        match self {
            Self::Application => ("order", format!("ORD-{incident_number}")),
            Self::Cloudtrail => {
                ("AWS::EC2::Instance", format!("i-0{:016x}", hash_with_seed(incident_number, 0)))
            }
        }
    }

    /// Returns the type and the ID of the related reference.
    pub fn get_related(self, service_number: u64) -> (&'static str, String) {
        match self {
            Self::Application => ("shop", format!("shop-{service_number}")),
            Self::Cloudtrail => ("AWS::EC2::VPC", format!("vpc-0{:016x}", hash_with_seed(service_number, 1))),
        }
    }
}

/// A sequence of random values that depends only on the entry.
pub struct ValuePicker(Xoshiro256PlusPlus);

impl ValuePicker {
    pub fn new(entry_spec: &EntrySpec) -> Self {
        Self(Xoshiro256PlusPlus::seed_from_u64(entry_spec.entry_number_hash))
    }

    pub fn pick_uniform(&mut self, value_count: u64) -> u64 {
        self.0.random_range(0..value_count)
    }

    /// Returns a number below `value_count`. Half of the results are in the lowest quarter of the range.
    pub fn pick_skewed(&mut self, value_count: u64) -> u64 {
        (self.0.random::<f64>().powi(2) * value_count as f64) as u64
    }

    /// Returns one of `items`. Earlier items are more frequent.
    pub fn pick_item<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.pick_skewed(items.len() as u64) as usize]
    }

    /// Returns one of the `ADDRESSES_PER_ACTOR` addresses of an actor.
    pub fn pick_address(&mut self, account: &Account, actor_number: u64) -> Ipv4Addr {
        let address_number = actor_number * ADDRESSES_PER_ACTOR + self.pick_skewed(ADDRESSES_PER_ACTOR);
        Ipv4Addr::from_bits(hash_with_seed(address_number, u64::from(account.0)) as u32)
    }

    /// Returns the first four groups of a version 4 UUID.
    pub fn pick_uuid_prefix(&mut self) -> String {
        format!(
            "{:08x}-{:04x}-4{:03x}-{:04x}",
            self.pick_uniform(1 << 32),
            self.pick_uniform(1 << 16),
            self.pick_uniform(1 << 12),
            0x8000 | self.pick_uniform(1 << 14)
        )
    }
}
