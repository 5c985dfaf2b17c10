//! The kinds of outage of a broker or a PostgreSQL server.

/// The commands of `scripts/services` that start and end an outage.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Outage {
    pub inject_command: &'static str,
    pub recover_command: &'static str,
}

pub const KILL_OUTAGE: Outage = Outage { inject_command: "kill", recover_command: "start" };
pub const PAUSE_OUTAGE: Outage = Outage { inject_command: "pause", recover_command: "resume" };
