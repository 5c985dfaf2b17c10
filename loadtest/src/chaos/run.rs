//! The state of a chaos run, and its event log.

use std::cell::{Cell, OnceCell, RefCell};
use std::fmt::Display;

use tokio::time::Instant;

use super::args::Args;
use super::check::history::RedactedProbe;
use super::environment::TestEnvironment;
use super::plan::Fault;
use super::publish_log::PublishLog;
use super::retention::RetentionCase;
use crate::findings::Findings;
use crate::padding::Padding;
use crate::workload::{Account, Workload};

/// The number of accounts is low so that duplicates, conflicts and erasures affect the same accounts.
const ACCOUNT_COUNT: u32 = 50;
const ENTRY_BYTES: usize = 560;

/// State shared by the load, the faults and the checks, which run on one task and so need no locks.
pub struct ChaosRun<'a> {
    pub args: &'a Args,
    pub environment: &'a TestEnvironment,
    pub workload: Workload,
    pub publish_log: RefCell<PublishLog>,
    pub findings: RefCell<Findings>,
    /// The number of the workload's entries that have been sent.
    pub sent_count: Cell<u64>,
    /// The number of entries that `create_probe_spec` has returned.
    pub probe_count: Cell<u64>,
    /// Each probe has an `at_least` value that covers it and all earlier ones.
    pub redacted_probes: RefCell<Vec<(RedactedProbe, String)>>,
    pub retention_cases: RefCell<Vec<RetentionCase>>,
    /// Responses of the manifest route.
    pub sampled_manifests: RefCell<Vec<(Account, String)>>,
    pub are_faults_recovered: Cell<bool>,
    /// An `at_least` value that covers every acknowledged record. It is set when publishing has ended.
    pub final_positions: OnceCell<String>,
    pub started_at: Instant,
}

impl<'a> ChaosRun<'a> {
    pub fn new(args: &'a Args, environment: &'a TestEnvironment) -> Self {
        Self {
            args,
            environment,
            workload: Workload::new(
                args.seed,
                args.entry_count,
                ACCOUNT_COUNT,
                ENTRY_BYTES,
                Padding::Realistic,
            ),
            publish_log: RefCell::default(),
            findings: RefCell::default(),
            sent_count: Cell::new(0),
            probe_count: Cell::new(0),
            redacted_probes: RefCell::default(),
            retention_cases: RefCell::default(),
            sampled_manifests: RefCell::default(),
            are_faults_recovered: Cell::new(false),
            final_positions: OnceCell::new(),
            started_at: Instant::now(),
        }
    }

    /// The load defers its last entries until every fault has ended, so this is true during all faults.
    pub fn is_load_running(&self) -> bool {
        self.sent_count.get() < self.args.entry_count
    }

    pub fn log_event(&self, message: impl Display) {
        println!("{:6.1} s  {message}", self.started_at.elapsed().as_secs_f64());
    }

    /// Logs the findings of one check under `description`, and adds them to `self.findings`.
    pub fn report_findings(&self, description: impl Display, findings: Findings) {
        self.log_event(format_args!("{description}: {findings}"));
        self.findings.borrow_mut().merge(findings);
    }

    pub fn log_fault(&self, fault: &Fault, message: impl Display) {
        self.log_event(format_args!("fault {}: {message}", fault.fault_number));
    }
}
