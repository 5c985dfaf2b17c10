//! The offline verifier. It reads an export once, and sorts what it must remember of each record in temporary files.
//!
//! ```no_run
//! use annal_audit::VerifierKey;
//! use annal_audit::verify::{Verdict, VerifyOptions, verify_export};
//!
//! # fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let keys = VerifierKey::parse_list(&std::fs::read_to_string("checkpoint.pub")?)?;
//! let file = std::fs::File::open("acme.ndjson")?;
//! let report = verify_export(file, VerifyOptions::new(keys), |finding| println!("{finding}"))?;
//! assert_eq!(report.verdict, Verdict::Intact);
//! # Ok(())
//! # }
//! ```

mod conclusion;
mod finding;
mod input;
mod leaf_diff;
mod ledger;
mod options;
mod parsed_line;
mod previous;
mod proofs;
mod records;
mod report;
mod scan;
mod served_entry;
mod tree_scan;

use std::io::{self, Read};

pub use finding::{Finding, FindingKind};
pub use ledger::ErasureLedger;
pub use options::VerifyOptions;
pub use previous::Previous;
pub use proofs::{ProofError, VerifiedEntry, verify_consistency, verify_entry_proof, verify_manifest};
pub use report::{Growth, RecordCounts, Report, Verdict};
pub use served_entry::ProvedFields;

use self::finding::FindingSink;
use self::parsed_line::{LineContent, ParsedLine, parse_lines};
use self::scan::ExportScan;
use crate::export::{FORMAT_VERSION, ProofLine};
use crate::{FormatError, SignatureError};

/// The reason why verification could not run. It implies nothing about the entries.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum VerifyError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it is not an audit export, whose first line starts with {{\"export\":")]
    NotAnExport,
    #[error("its format has version {0}, but this verifier reads version {FORMAT_VERSION}")]
    UnsupportedVersion(u32),
    #[error(transparent)]
    Format(#[from] FormatError),
    #[error(transparent)]
    Signature(#[from] SignatureError),
    #[error("it is an export of the account {found:?}, expected {expected:?}")]
    OtherAccount { found: String, expected: String },
}

/// Verifies the export in `input`, which may be compressed with gzip. Calls `on_finding` for each alteration.
pub fn verify_export(
    input: impl Read,
    options: VerifyOptions,
    mut on_finding: impl FnMut(&Finding),
) -> Result<Report, VerifyError> {
    let VerifyOptions { requirements, previous } = options;
    std::thread::scope(|thread_scope| {
        let mut parsed_lines = parse_lines(input::LineReader::new(input)?, thread_scope);
        let Some(ParsedLine { content: LineContent::Proof(ProofLine::Export(header)), .. }) =
            parsed_lines.next().transpose()?
        else {
            return Err(VerifyError::NotAnExport);
        };
        if header.version != FORMAT_VERSION {
            return Err(VerifyError::UnsupportedVersion(header.version));
        }
        let previous_account = previous.as_ref().map(|previous| previous.manifest().account());
        for expected_account in [requirements.account.as_deref(), previous_account].into_iter().flatten() {
            if expected_account != header.scope.account {
                let expected = expected_account.to_owned();
                return Err(VerifyError::OtherAccount { found: header.scope.account, expected });
            }
        }
        let mut scan = ExportScan::new(header.scope, previous, FindingSink::new(&mut on_finding));
        for parsed_line in parsed_lines {
            scan.apply_line(parsed_line?)?;
        }
        Ok(conclusion::conclude_scan(scan, &requirements)?)
    })
}
