//! Parses an export's lines and hashes its entries on several threads, and returns the results in order.

use std::io;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::Scope;

use annal_shared::EntryId;
use annal_shared::proof::{Blinding, Digest};
use serde::Deserialize;

use super::input::LineReader;
use super::served_entry::ServedEntry;
use crate::export::{Disclosure, LeafLine, ProofLine};

/// A chunk and its parsed lines fit in a core's cache.
const MAX_CHUNK_BYTES: usize = 256 * 1024;
const MAX_CHUNK_LINES: usize = 4096;
/// More threads would only wait for the one that applies their results.
const MAX_THREAD_COUNT: usize = 8;
/// The number of chunks that one thread may have unparsed or unreceived.
const MAX_QUEUED_CHUNKS: usize = 3;

pub(super) struct ParsedLine {
    pub line_number: u64,
    pub content: LineContent,
}

pub(super) enum LineContent {
    Proof(ProofLine),
    /// `header_digest` is computed with the blinding value of the line before, if the same chunk has that line.
    Entry {
        served_entry: ServedEntry,
        header_digest: Option<Digest>,
    },
    /// `id` is present if the line resembles an entry.
    Invalid {
        id: Option<EntryId>,
    },
    /// An invalid last line without a line end.
    Truncated,
}

/// Parses one line, with its line end.
pub(super) fn parse_line(line: &[u8], preceding_line: Option<&ParsedLine>) -> LineContent {
    #[derive(Deserialize)]
    struct IdMember {
        id: EntryId,
    }
    let line_json = line.trim_ascii();
    if !line_json.starts_with(b"{\"id\"")
        // Validating the whole line is faster than the parser's validation of each string.
        && let Ok(line_text) = str::from_utf8(line_json)
        && let Ok(proof_line) = serde_json::from_str(line_text)
    {
        return LineContent::Proof(proof_line);
    }
    let blinding = match preceding_line.map(|preceding_line| &preceding_line.content) {
        Some(LineContent::Proof(ProofLine::Leaf(LeafLine {
            record: Disclosure::Entry { blinding, .. },
            ..
        }))) => Some(blinding.0),
        _ => None,
    };
    let Some((mut served_entry, header_digest)) = ServedEntry::parse_and_hash(line_json, blinding) else {
        if !line.ends_with(b"\n") {
            return LineContent::Truncated;
        }
        return LineContent::Invalid { id: serde_json::from_slice(line_json).ok().map(|IdMember { id }| id) };
    };
    // With a salt, `header_digest` covers every field. Memory is freed faster on the thread that allocated it.
    if matches!(blinding, Some(Blinding::Salt(_))) {
        served_entry.discard_content();
    }
    LineContent::Entry { served_entry, header_digest }
}

/// Consecutive lines of the input.
struct Chunk {
    first_line_number: u64,
    line_bytes: Vec<u8>,
    /// The end of each line in `line_bytes`.
    end_indexes: Vec<usize>,
}

impl Chunk {
    /// Returns `None` at the end of the input.
    fn read_next(reader: &mut LineReader<'_>) -> io::Result<Option<Self>> {
        let first_line_number = reader.line_number + 1;
        let mut line_bytes = Vec::with_capacity(2 * MAX_CHUNK_BYTES);
        let mut end_indexes = Vec::new();
        while line_bytes.len() < MAX_CHUNK_BYTES
            && end_indexes.len() < MAX_CHUNK_LINES
            && reader.append_line(&mut line_bytes)?
        {
            end_indexes.push(line_bytes.len());
        }
        Ok((!end_indexes.is_empty()).then_some(Self { first_line_number, line_bytes, end_indexes }))
    }

    /// Parses every line that is not blank.
    fn into_parsed_lines(self) -> Vec<ParsedLine> {
        let mut parsed_lines = Vec::with_capacity(self.end_indexes.len());
        let mut start_index = 0;
        for (line_number, end_index) in (self.first_line_number..).zip(self.end_indexes) {
            let line = &self.line_bytes[start_index..end_index];
            start_index = end_index;
            if !line.trim_ascii().is_empty() {
                parsed_lines.push(ParsedLine { line_number, content: parse_line(line, parsed_lines.last()) });
            }
        }
        parsed_lines
    }
}

/// The channels of a thread that parses chunks in the order in which it receives them.
struct ParserThread {
    chunk_sender: Sender<Chunk>,
    line_receiver: Receiver<Vec<ParsedLine>>,
}

impl ParserThread {
    /// Starts the thread, which exits when the result is dropped.
    fn spawn<'s>(thread_scope: &'s Scope<'s, '_>) -> Self {
        let (chunk_sender, chunk_receiver) = mpsc::channel::<Chunk>();
        let (line_sender, line_receiver) = mpsc::channel();
        thread_scope.spawn(move || {
            _ = chunk_receiver.iter().try_for_each(|chunk| line_sender.send(chunk.into_parsed_lines()))
        });
        Self { chunk_sender, line_receiver }
    }
}

/// Returns the lines of `reader`. The chunks are assigned round-robin to threads in `thread_scope`.
pub(super) fn parse_lines<'s>(
    mut reader: LineReader<'_>,
    thread_scope: &'s Scope<'s, '_>,
) -> impl Iterator<Item = io::Result<ParsedLine>> {
    let thread_count = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREAD_COUNT);
    let threads: Vec<_> = (0..thread_count).map(|_| ParserThread::spawn(thread_scope)).collect();
    // The numbers of the chunks that were sent, and whose lines are not received yet.
    let mut pending_chunks = 0..0;
    let mut current_lines = Vec::new().into_iter();
    let mut has_input = true;
    let mut read_next_line = move || loop {
        if let Some(parsed_line) = current_lines.next() {
            return Ok(Some(parsed_line));
        }
        while has_input && pending_chunks.len() < thread_count * MAX_QUEUED_CHUNKS {
            match Chunk::read_next(&mut reader)? {
                Some(chunk) => {
                    // If the thread has panicked, receiving its lines fails.
                    _ = threads[pending_chunks.end % thread_count].chunk_sender.send(chunk);
                    pending_chunks.end += 1;
                }
                None => has_input = false,
            }
        }
        let Some(chunk_number) = pending_chunks.next() else { return Ok(None) };
        current_lines =
            threads[chunk_number % thread_count].line_receiver.recv().map_err(io::Error::other)?.into_iter();
    };
    std::iter::from_fn(move || read_next_line().transpose())
}
