//! Lists the paths into an entry's `details` that a query can name.

use crate::text::{MAX_EMBEDDED_JSON_DEPTH, is_json_container};
use crate::{Entry, JsonNode};

/// Paths whose keys total more than this are omitted. The limit bounds the work for one entry, in which thousands
/// of paths could share one long key.
const MAX_PATH_BYTES: usize = 256;

/// Calls `visit_path` with the keys that lead to each scalar in the `details` of `entry`, including duplicates. A
/// path passes through arrays, and into a string that contains a JSON object or array.
pub fn visit_details_paths(entry: &Entry, visit_path: &mut impl FnMut(&[String])) {
    if let Some(details) = &entry.details
        && let Ok(root_node) = JsonNode::parse(details.as_str())
    {
        let embedding_depth = 0;
        visit_scalar_paths(&root_node, embedding_depth, &mut Vec::new(), visit_path);
    }
}

/// Visits the paths within `node`, which is at `path_keys` and is enclosed in `embedding_depth` JSON strings.
fn visit_scalar_paths(
    node: &JsonNode,
    embedding_depth: usize,
    path_keys: &mut Vec<String>,
    visit_path: &mut impl FnMut(&[String]),
) {
    match node {
        JsonNode::Array(items) => {
            items.iter().for_each(|item| visit_scalar_paths(item, embedding_depth, path_keys, visit_path));
        }
        JsonNode::Object(members) => {
            let path_bytes: usize = path_keys.iter().map(String::len).sum();
            for (key, member) in members.iter().filter(|(key, _)| path_bytes + key.len() <= MAX_PATH_BYTES) {
                path_keys.push(key.clone());
                visit_scalar_paths(member, embedding_depth, path_keys, visit_path);
                path_keys.pop();
            }
        }
        _ if path_keys.is_empty() => {}
        _ => visit_path(path_keys),
    }
    if let JsonNode::String(string_value) = node
        && embedding_depth < MAX_EMBEDDED_JSON_DEPTH
        && is_json_container(string_value)
        && let Ok(embedded_node) = JsonNode::parse(string_value)
    {
        visit_scalar_paths(&embedded_node, embedding_depth + 1, path_keys, visit_path);
    }
}
