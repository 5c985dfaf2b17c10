//! Lists the files of a directory tree.

use std::fs::{self, DirEntry};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

/// Replaces each directory in `paths` with the files below it, sorted by path. Hidden files and directories are
/// omitted.
pub fn expand_directories(paths: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        if path == Path::new("-") || !path.is_dir() {
            files.push(path);
            continue;
        }
        let previous_count = files.len();
        collect_files(&path, &mut files)?;
        ensure!(files.len() > previous_count, "{} is a directory that contains no files", path.display());
    }
    Ok(files)
}

fn collect_files(directory: &Path, files: &mut Vec<PathBuf>) -> Result<()> {
    let mut children = fs::read_dir(directory)
        .and_then(Iterator::collect::<io::Result<Vec<_>>>)
        .with_context(|| format!("cannot read {}", directory.display()))?;
    children.retain(|child| !child.file_name().as_encoded_bytes().starts_with(b"."));
    children.sort_by_cached_key(DirEntry::file_name);
    for child in children {
        // `file_type` does not follow a symbolic link, which could form a cycle. A link to a directory is listed,
        // and is reported when it is opened.
        if child.file_type()?.is_dir() {
            collect_files(&child.path(), files)?;
        } else {
            files.push(child.path());
        }
    }
    Ok(())
}
