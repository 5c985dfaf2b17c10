//! Merkle tree hashing and proofs, as RFC 9162 defines them in section 2.1.

use std::ops::Range;

use sha2::{Digest as _, Sha256};

/// A SHA-256 digest.
pub type Digest = [u8; 32];

const LEAF_PREFIX: u8 = 0x00;
const NODE_PREFIX: u8 = 0x01;

/// Returns the digest of the concatenation of `domain_prefix` and `fields`.
#[inline(always)]
pub(super) fn hash_fields<const N: usize>(domain_prefix: u8, fields: [&[u8]; N]) -> Digest {
    let mut hasher = Sha256::new_with_prefix([domain_prefix]);
    fields.into_iter().for_each(|field| hasher.update(field));
    hasher.finalize().into()
}

pub fn hash_leaf(leaf_bytes: &[u8]) -> Digest {
    hash_fields(LEAF_PREFIX, [leaf_bytes])
}

pub fn hash_children(left_hash: &Digest, right_hash: &Digest) -> Digest {
    hash_fields(NODE_PREFIX, [left_hash, right_hash])
}

/// The roots of a tree's maximal complete subtrees, from left to right: one for each set bit of its size. They suffice
/// to append leaves and to compute the root.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Frontier {
    size: u64,
    hashes: Vec<Digest>,
}

impl Frontier {
    /// Returns `None` unless `hashes` has one digest for each set bit of `size`.
    pub fn new(size: u64, hashes: Vec<Digest>) -> Option<Self> {
        (hashes.len() == size.count_ones() as usize).then_some(Self { size, hashes })
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn hashes(&self) -> &[Digest] {
        &self.hashes
    }

    pub fn append_leaf_hash(&mut self, leaf_hash: Digest) {
        let retained_count = self.hashes.len() - self.size.trailing_ones() as usize;
        let subtree_hash = fold_left_siblings(&self.hashes[retained_count..], leaf_hash);
        self.hashes.truncate(retained_count);
        self.hashes.push(subtree_hash);
        self.size += 1;
    }

    pub fn compute_root(&self) -> Digest {
        match self.hashes.split_last() {
            Some((last_hash, left_hashes)) => fold_left_siblings(left_hashes, *last_hash),
            None => Sha256::digest([]).into(),
        }
    }
}

impl FromIterator<Digest> for Frontier {
    fn from_iter<I: IntoIterator<Item = Digest>>(leaf_hashes: I) -> Self {
        let mut frontier = Self::default();
        leaf_hashes.into_iter().for_each(|leaf_hash| frontier.append_leaf_hash(leaf_hash));
        frontier
    }
}

/// Returns the hash of the node whose rightmost descendant is `right_hash`. `left_hashes` are the left siblings on the
/// path between them, from the top down.
pub(super) fn fold_left_siblings(left_hashes: &[Digest], right_hash: Digest) -> Digest {
    left_hashes.iter().rfold(right_hash, |right_hash, left_hash| hash_children(left_hash, &right_hash))
}

/// Returns the leaf ranges of the children of the node over `leaves`, which must have at least two leaves.
fn split_node(leaves: Range<u64>) -> [Range<u64>; 2] {
    let split_index = leaves.start + (1 << (leaves.end - leaves.start - 1).ilog2());
    [leaves.start..split_index, split_index..leaves.end]
}

/// Descends from the root towards `leaf_index` until `is_target` accepts a node. Returns that node, and the siblings
/// on its path from the bottom up.
fn descend_tree(
    leaf_index: u64,
    tree_size: u64,
    is_target: impl Fn(&Range<u64>) -> bool,
) -> (Range<u64>, Vec<Range<u64>>) {
    let mut node = 0..tree_size;
    let mut siblings = Vec::new();
    while !is_target(&node) {
        let mut children = split_node(node);
        if leaf_index >= children[1].start {
            children.reverse();
        }
        let [child, sibling] = children;
        node = child;
        siblings.push(sibling);
    }
    siblings.reverse();
    (node, siblings)
}

/// Returns the leaf ranges of the nodes whose hashes form an inclusion proof, or `None` if the leaf does not exist.
pub fn list_inclusion_nodes(leaf_index: u64, tree_size: u64) -> Option<Vec<Range<u64>>> {
    (leaf_index < tree_size).then(|| descend_tree(leaf_index, tree_size, |node| node.end - node.start == 1).1)
}

/// Returns the leaf ranges of the nodes whose hashes form a consistency proof, or `None` if `old_size > new_size`.
pub fn list_consistency_nodes(old_size: u64, new_size: u64) -> Option<Vec<Range<u64>>> {
    if old_size == 0 || old_size >= new_size {
        return (old_size <= new_size).then(Vec::new);
    }
    let (first_node, mut nodes) = descend_tree(old_size - 1, new_size, |node| node.end == old_size);
    // The verifier already has the root of the old tree.
    if first_node.start > 0 {
        nodes.insert(0, first_node);
    }
    Some(nodes)
}

/// Returns whether `proof` shows that `leaf_hash` is at `leaf_index` in the tree with `tree_size` and `root`.
#[must_use]
pub fn verify_inclusion(
    leaf_hash: Digest,
    leaf_index: u64,
    tree_size: u64,
    proof: &[Digest],
    root: &Digest,
) -> bool {
    let Some(nodes) = list_inclusion_nodes(leaf_index, tree_size) else { return false };
    let computed_root = nodes.iter().zip(proof).fold(leaf_hash, |node_hash, (sibling, sibling_hash)| {
        if sibling.end <= leaf_index {
            hash_children(sibling_hash, &node_hash)
        } else {
            hash_children(&node_hash, sibling_hash)
        }
    });
    nodes.len() == proof.len() && computed_root == *root
}

/// Returns whether `proof` shows that the old tree is a prefix of the new one.
#[must_use]
pub fn verify_consistency(
    old_size: u64,
    old_root: &Digest,
    new_size: u64,
    new_root: &Digest,
    proof: &[Digest],
) -> bool {
    let Some(nodes) = list_consistency_nodes(old_size, new_size) else { return false };
    if nodes.len() != proof.len() {
        return false;
    }
    if old_size == 0 {
        return *old_root == Frontier::default().compute_root();
    }
    let mut siblings = nodes.iter().zip(proof).peekable();
    let first_hash = siblings.next_if(|(node, _)| node.end == old_size).map_or(old_root, |(_, hash)| hash);
    let mut old_hash = *first_hash;
    let mut new_hash = *first_hash;
    for (sibling, sibling_hash) in siblings {
        if sibling.end < old_size {
            old_hash = hash_children(sibling_hash, &old_hash);
            new_hash = hash_children(sibling_hash, &new_hash);
        } else {
            new_hash = hash_children(&new_hash, sibling_hash);
        }
    }
    old_hash == *old_root && new_hash == *new_root
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The recursive definition of RFC 9162.
    fn hash_node(leaves: Range<u64>) -> Digest {
        if leaves.end - leaves.start == 1 {
            return hash_leaf(&leaves.start.to_be_bytes());
        }
        let [left_hash, right_hash] = split_node(leaves).map(hash_node);
        hash_children(&left_hash, &right_hash)
    }

    #[test]
    fn proofs_verify_for_every_index_and_size_and_fail_with_a_changed_hash() {
        for tree_size in 1..20 {
            let root = hash_node(0..tree_size);
            let frontier: Frontier = (0..tree_size).map(|index| hash_node(index..index + 1)).collect();
            assert_eq!(frontier.compute_root(), root);
            for index in 0..tree_size {
                let check_inclusion = |proof: &[Digest]| {
                    verify_inclusion(hash_node(index..index + 1), index, tree_size, proof, &root)
                };
                let check_consistency = |proof: &[Digest]| {
                    verify_consistency(index + 1, &hash_node(0..index + 1), tree_size, &root, proof)
                };
                type ProofCheck<'a> = &'a dyn Fn(&[Digest]) -> bool;
                let cases: [(_, ProofCheck<'_>); 2] = [
                    (list_inclusion_nodes(index, tree_size), &check_inclusion),
                    (list_consistency_nodes(index + 1, tree_size), &check_consistency),
                ];
                for (nodes, check_proof) in cases {
                    let proof: Vec<_> = nodes.unwrap().into_iter().map(hash_node).collect();
                    assert!(check_proof(&proof), "leaf {index} of {tree_size}");
                    assert!(!check_proof(&[&proof[..], &[root]].concat()));
                    for hash_index in 0..proof.len() {
                        let mut changed_proof = proof.clone();
                        changed_proof[hash_index][0] ^= 1;
                        assert!(!check_proof(&changed_proof), "leaf {index} of {tree_size}");
                    }
                }
            }
        }
    }
}
