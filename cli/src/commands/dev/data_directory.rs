//! Prepares the data directory of `annal dev`: its lock, its keys and its token.

use std::fs::{DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use annal_server::{
    CHECKPOINT_KEY_FILE, CheckpointSigner, Grant, KeyFile, PUBLIC_KEY_FILE, SIGNING_KEY_FILE, Scope,
    SigningKey, TokenVerifier, generate_checkpoint_key, write_private_file,
};
use annal_shared::ALL_ACCOUNTS;
use annal_store::Database;
use anyhow::{Context, Result, ensure};

use crate::http::TOKEN_FILE;

pub const DATABASE_FILE: &str = "annal.db";
const LOCK_FILE: &str = "lock";
const TOKEN_LIFETIME: Duration = Duration::from_secs(365 * 24 * 60 * 60);
const TOKEN_HOLDER: &str = "dev";

/// Creates the data directory, and locks it against a second `annal dev` until the returned file is closed.
/// Also returns the canonical path of `directory`.
pub fn lock_data_directory(directory: &Path) -> Result<(PathBuf, File)> {
    let describe_write_error =
        || format!("cannot write in {}; pass another directory to --data", directory.display());
    if !directory.exists() {
        DirBuilder::new().recursive(true).mode(0o700).create(directory).with_context(describe_write_error)?;
        // The directory contains a signing key, and is often inside a Git working tree.
        std::fs::write(directory.join(".gitignore"), "*\n").with_context(describe_write_error)?;
    }
    let lock_file = File::create(directory.join(LOCK_FILE)).with_context(describe_write_error)?;
    lock_file.try_lock().ok().with_context(|| {
        format!(
            "another `annal dev` is using {}; stop it, or pass another directory to --data",
            directory.display()
        )
    })?;
    Ok((directory.canonicalize()?, lock_file))
}

/// Returns the database in `directory`, and a file that locks it against `annal dev` until it is closed.
pub fn open_stopped_database(directory: &Path) -> Result<(Database, File)> {
    let database_path = directory.join(DATABASE_FILE);
    ensure!(
        database_path.is_file(),
        "{} does not exist; pass the data directory of an `annal dev` to --data",
        database_path.display()
    );
    let lock_file = File::create(directory.join(LOCK_FILE))
        .with_context(|| format!("cannot write in {}", directory.display()))?;
    ensure!(lock_file.try_lock().is_ok(), "`annal dev` is running in {}; stop it first", directory.display());
    Ok((Database::from_sqlite_path(&database_path), lock_file))
}

/// Loads or creates the checkpoint key.
pub fn prepare_checkpoint_key(data_directory: &Path) -> Result<CheckpointSigner> {
    let key_path = data_directory.join(CHECKPOINT_KEY_FILE);
    if !key_path.exists() {
        generate_checkpoint_key(data_directory, None)?;
    }
    CheckpointSigner::load_and_watch_files(key_path)
}

/// Loads or creates the signing key, and writes a token with every scope to the data directory.
pub fn prepare_keys(data_directory: &Path) -> Result<(SigningKey, TokenVerifier)> {
    let signing_key_path = data_directory.join(SIGNING_KEY_FILE);
    let signing_key = if signing_key_path.exists() {
        SigningKey::from_pem_file(&signing_key_path)?
    } else {
        SigningKey::generate_in_directory(data_directory)?
    };
    let grant = Grant {
        holder: TOKEN_HOLDER.to_owned(),
        account: ALL_ACCOUNTS.to_owned(),
        scopes: Scope::ALL.to_vec(),
        timeline: None,
    };
    write_private_file(&data_directory.join(TOKEN_FILE), &signing_key.issue_token(&grant, TOKEN_LIFETIME)?)?;
    let trusted_keys = vec![KeyFile::from(data_directory.join(PUBLIC_KEY_FILE))];
    Ok((signing_key, TokenVerifier::load_and_watch_files(trusted_keys, None)?))
}
