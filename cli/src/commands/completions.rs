//! `annal completions`: prints a shell completion script.

use anyhow::Result;
use clap_complete::Shell;

use crate::output;

/// Prints a script that completes commands and options in a shell
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  source <(annal completions bash)\n  \
    annal completions fish > ~/.config/fish/completions/annal.fish")]
pub struct Completions {
    /// The shell for which to generate the script
    shell: Shell,
}

impl Completions {
    /// Prints the script for `command`, the definition of all of `annal`.
    pub fn run(self, mut command: clap::Command) -> Result<()> {
        // The script is buffered because the generator panics on a write error, such as a closed pipe.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut command, "annal", &mut script);
        output::write_bytes(&script)
    }
}
