//! The reason and confirmation that `accept-gap` and `switch-log` require.

use annal_ops::OperatorDecision;
use anyhow::Result;

use crate::output::ConfirmationArgs;
use crate::settings::get_operator_name;

/// The flags with which an operator approves a recovery from a halt.
#[derive(clap::Args)]
pub struct DecisionArgs {
    /// The reason, which is stored with the decision
    #[arg(long, value_name = "TEXT", default_value = "no reason given")]
    reason: String,
    #[command(flatten)]
    confirmation_args: ConfirmationArgs,
}

impl DecisionArgs {
    /// Prints `preview`, and returns the operator's name and reason if the operator confirms.
    pub fn confirm_decision(self, preview: &str) -> Result<OperatorDecision> {
        self.confirmation_args
            .require_confirmation(preview)
            .map(|()| OperatorDecision { operator: get_operator_name(), reason: self.reason })
    }
}
