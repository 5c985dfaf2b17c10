//! Generates the sequence of faults from a seed.

use std::ops::Range;
use std::time::Duration;

use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, RngExt};

use super::constants::REPLICATED_STACK_INDEX;

/// A proxied connection between two components, which a fault can disconnect or delay.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NetworkLink {
    CreatorsToDatabase,
    CreatorsToKafka,
    ProducersToKafka,
    QuerierToStandbys,
}

/// The source of a restore: a `pg_dump` file or a physical base backup.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BackupKind {
    Dump,
    BaseBackup,
}

/// The way in which the connections from one stack's programs to the object store fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ObjectStoreFault {
    Unreachable,
    Unresponsive,
    TruncatedTransfers,
}

/// A kind of injected failure. `faults.rs` implements each kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    KillBroker,
    PauseBroker,
    /// One stack's creators cannot reach one broker, which stays healthy.
    IsolateBroker,
    KillCreator,
    PauseCreator,
    KillForwarder,
    /// Every program of one stack stops responding.
    LoseRegion,
    KillPostgres,
    PausePostgres,
    PauseStandbyReplay,
    DelayStandbyReplay,
    Disconnect(NetworkLink),
    Delay(NetworkLink),
    Restore(BackupKind),
    ObjectStore(ObjectStoreFault),
    SkewClock,
    AbortTransaction,
}

/// Each kind of fault with its relative frequency. Faults that stop all progress have low weights, because
/// concurrent faults then have no load to affect.
const WEIGHTED_FAULT_KINDS: [(FaultKind, u32); 25] = [
    (FaultKind::KillBroker, 1),
    (FaultKind::PauseBroker, 1),
    (FaultKind::IsolateBroker, 1),
    (FaultKind::KillCreator, 8),
    (FaultKind::PauseCreator, 4),
    (FaultKind::KillForwarder, 4),
    (FaultKind::LoseRegion, 1),
    (FaultKind::KillPostgres, 2),
    (FaultKind::PausePostgres, 2),
    (FaultKind::PauseStandbyReplay, 3),
    (FaultKind::DelayStandbyReplay, 3),
    (FaultKind::Disconnect(NetworkLink::CreatorsToDatabase), 4),
    (FaultKind::Disconnect(NetworkLink::CreatorsToKafka), 3),
    (FaultKind::Disconnect(NetworkLink::ProducersToKafka), 1),
    (FaultKind::Disconnect(NetworkLink::QuerierToStandbys), 1),
    (FaultKind::Delay(NetworkLink::CreatorsToDatabase), 2),
    (FaultKind::Delay(NetworkLink::CreatorsToKafka), 2),
    (FaultKind::Delay(NetworkLink::ProducersToKafka), 1),
    (FaultKind::Restore(BackupKind::Dump), 1),
    (FaultKind::Restore(BackupKind::BaseBackup), 1),
    (FaultKind::ObjectStore(ObjectStoreFault::Unreachable), 3),
    (FaultKind::ObjectStore(ObjectStoreFault::Unresponsive), 3),
    (FaultKind::ObjectStore(ObjectStoreFault::TruncatedTransfers), 3),
    (FaultKind::SkewClock, 1),
    (FaultKind::AbortTransaction, 2),
];
pub const FAULT_KIND_COUNT: u32 = WEIGHTED_FAULT_KINDS.len() as u32;

impl FaultKind {
    fn get_duration_range_ms(self) -> Range<u64> {
        match self {
            // A paused creator must sometimes outlast its lease, and resume after its partitions are reassigned.
            Self::PauseCreator => 1000..14_000,
            // The duration is long enough for the requests in flight to time out, and for fetched records to
            // be applied.
            Self::IsolateBroker => 12_000..16_000,
            // The fault must outlast the forwarders' takeover timeout.
            Self::LoseRegion => 8000..14_000,
            Self::PauseStandbyReplay | Self::DelayStandbyReplay => 4000..8000,
            // The fault must sometimes outlast the retries and the timeout of a request for an object.
            Self::ObjectStore(_) => 3000..15_000,
            _ => 1000..5000,
        }
    }
}

/// One planned fault. Its selectors are random numbers that determine its targets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault {
    /// The fault's ordinal in the plan, starting at 1.
    pub fault_number: u32,
    pub kind: FaultKind,
    pub duration: Duration,
    stack_selector: usize,
    option_selector: usize,
}

impl Fault {
    pub fn select_stack<'a, T>(&self, stacks: &'a [T]) -> &'a T {
        &stacks[self.stack_selector % stacks.len()]
    }

    /// Selects the fault's creator, partition or variant.
    pub fn select_option<'a, T>(&self, options: &'a [T]) -> &'a T {
        &options[self.option_selector % options.len()]
    }
}

/// The first `FAULT_KIND_COUNT` faults are one of each kind, so that a short run covers every kind.
/// `KillBroker` is first, so that every run on three brokers has a leader election.
pub fn generate_plan(fault_count: u32, rng: &mut impl Rng) -> Vec<Fault> {
    let mut initial_kinds = WEIGHTED_FAULT_KINDS.map(|(kind, _)| kind);
    initial_kinds[1..].shuffle(rng);
    let generate_fault = |fault_number: u32| {
        let kind = match initial_kinds.get(fault_number as usize - 1) {
            Some(kind) => *kind,
            None => {
                let weighted_kind = WEIGHTED_FAULT_KINDS.choose_weighted(rng, |(_, weight)| *weight);
                weighted_kind.expect("the weights are positive").0
            }
        };
        let duration = Duration::from_millis(rng.random_range(kind.get_duration_range_ms()));
        // A short run must also kill and restore the standbys' primary.
        let targets_replicated_stack = fault_number <= FAULT_KIND_COUNT
            && matches!(kind, FaultKind::KillPostgres | FaultKind::Restore(_));
        let stack_selector =
            if targets_replicated_stack { REPLICATED_STACK_INDEX } else { rng.random::<u16>().into() };
        Fault { fault_number, kind, duration, stack_selector, option_selector: rng.random::<u16>().into() }
    };
    (1..=fault_count).map(generate_fault).collect()
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand::rngs::Xoshiro256PlusPlus;

    use super::*;

    fn generate_seeded_plan(fault_count: u32, rng_seed: u64) -> Vec<Fault> {
        generate_plan(fault_count, &mut Xoshiro256PlusPlus::seed_from_u64(rng_seed))
    }

    #[test]
    fn seed_determines_the_plan() {
        assert_eq!(generate_seeded_plan(40, 1), generate_seeded_plan(40, 1));
        assert_ne!(generate_seeded_plan(40, 1), generate_seeded_plan(40, 2));
    }

    #[test]
    fn first_round_has_every_kind_and_kills_and_restores_the_replicated_stack() {
        for rng_seed in 0..10 {
            let fault_plan = generate_seeded_plan(FAULT_KIND_COUNT, rng_seed);
            assert_eq!(fault_plan[0].kind, FaultKind::KillBroker);
            for (kind, _) in WEIGHTED_FAULT_KINDS {
                let fault = fault_plan
                    .iter()
                    .find(|fault| fault.kind == kind)
                    .unwrap_or_else(|| panic!("the plan of seed {rng_seed} lacks {kind:?}"));
                if matches!(kind, FaultKind::KillPostgres | FaultKind::Restore(_)) {
                    assert_eq!(*fault.select_stack(&[0, 1]), REPLICATED_STACK_INDEX);
                }
            }
        }
    }
}
