//! `annal keygen`: creates the key that signs tokens, a region's checkpoint key, and the key of destinations' secrets.

use std::path::{Path, PathBuf};

use annal_forwarder::{DESTINATION_KEY_FILE, ensure_destination_key};
use annal_server::{
    CHECKPOINT_KEY_FILE, CHECKPOINT_PUBLIC_KEY_FILE, PUBLIC_KEY_FILE, SIGNING_KEY_FILE, SigningKey,
    generate_checkpoint_key,
};
use anyhow::{Result, ensure};

use crate::output;

/// Writes a key that signs tokens and a key that signs proofs, with their public keys, and a key for destinations' secrets
///
/// It writes only the keys that the directory lacks. Each region needs a checkpoint key of its own.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  annal keygen --out keys\n  annal keygen --out west --checkpoint-only --name west\n  \
    annal keygen --out west --rotate-checkpoint-key"
)]
pub struct Keygen {
    /// The directory for signing.key, public.key, checkpoint.key, checkpoint.pub and destination.key
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// The checkpoint key's name, which identifies the region in signatures [default: a random name]
    #[arg(long, value_name = "NAME")]
    name: Option<String>,
    /// Write only a checkpoint key, as for a further region
    #[arg(long)]
    checkpoint_only: bool,
    /// Replace checkpoint.key with a new key of the same name, and retain the earlier keys in checkpoint.pub
    #[arg(long, conflicts_with_all = ["name", "checkpoint_only"])]
    rotate_checkpoint_key: bool,
}

impl Keygen {
    pub fn run(self) -> Result<()> {
        let checkpoint_key_path = self.out.join(CHECKPOINT_KEY_FILE);
        if self.rotate_checkpoint_key {
            ensure!(
                checkpoint_key_path.exists(),
                "{} does not exist; pass the directory of the key to replace",
                checkpoint_key_path.display()
            );
            return write_checkpoint_key(&self.out, None);
        }
        let lacks_checkpoint_key = !checkpoint_key_path.exists();
        let lacks_signing_key = !self.checkpoint_only && !self.out.join(SIGNING_KEY_FILE).exists();
        let lacks_destination_key = !self.checkpoint_only && !self.out.join(DESTINATION_KEY_FILE).exists();
        ensure!(
            lacks_checkpoint_key || lacks_signing_key || lacks_destination_key,
            "every key already exists in {}, and tokens or signatures may depend on them; choose another directory",
            self.out.display()
        );
        // It precedes the signing key, so that an invalid `--name` writes nothing.
        if lacks_checkpoint_key {
            write_checkpoint_key(&self.out, self.name.as_deref())?;
        }
        if lacks_signing_key {
            write_signing_key(&self.out)?;
        }
        if lacks_destination_key {
            write_destination_key(&self.out)?;
        }
        Ok(())
    }
}

fn write_signing_key(directory: &Path) -> Result<()> {
    SigningKey::generate_in_directory(directory)?;
    output::write_line(format_args!(
        "Store {} as a secret: it signs tokens.\nStart the servers with ANNAL_PUBLIC_KEY={}",
        directory.join(SIGNING_KEY_FILE).display(),
        directory.join(PUBLIC_KEY_FILE).display()
    ))
}

fn write_destination_key(directory: &Path) -> Result<()> {
    let key_path = directory.join(DESTINATION_KEY_FILE);
    ensure_destination_key(&key_path)?;
    output::write_line(format_args!(
        "Start the forwarders of all regions with ANNAL_DESTINATION_KEY={}, which is a secret too.",
        key_path.display()
    ))
}

fn write_checkpoint_key(directory: &Path, name: Option<&str>) -> Result<()> {
    let public_key = generate_checkpoint_key(directory, name)?;
    output::write_line(format_args!(
        "Start one region's queriers with ANNAL_CHECKPOINT_KEY={}\nThat secret signs proofs as `{}`. Auditors need {}.",
        directory.join(CHECKPOINT_KEY_FILE).display(),
        public_key.name(),
        directory.join(CHECKPOINT_PUBLIC_KEY_FILE).display()
    ))
}
