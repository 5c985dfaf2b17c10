//! Decides which objects are garbage. This module does no I/O.

use std::time::Duration;

use annal_shared::Time;
use annal_store::objects::{ListedObject, ObjectName};

use super::catalogue::{ObjectCatalogue, find_version};

/// The facts that decide whether an object is garbage.
pub(super) struct GarbageRules<'a> {
    pub catalogue: &'a ObjectCatalogue,
    /// The sorted names in each live manifest of another copy or epoch.
    pub protected_names: Vec<&'a [ObjectName]>,
    /// By the object store's clock.
    pub current_time: Time,
    /// An object that nothing names or supersedes is garbage at this age.
    pub orphan_age: Duration,
    /// A superseded object stays until its successor has this age, because a standby may still name it.
    pub successor_age: Duration,
}

/// The garbage among some objects.
#[derive(Default)]
pub(super) struct Garbage {
    pub names: Vec<ObjectName>,
    /// Whether more objects become garbage within `successor_age`.
    pub has_deferred_objects: bool,
}

impl GarbageRules<'_> {
    /// Returns the garbage among `sorted_objects`.
    pub fn find_garbage(&self, sorted_objects: &[ListedObject<ObjectName>]) -> Garbage {
        let mut garbage = Garbage::default();
        for versions in
            sorted_objects.chunk_by(|object, next_object| object.name.lineage == next_object.name.lineage)
        {
            self.add_garbage_of_lineage(versions, &mut garbage);
        }
        garbage
    }

    fn add_garbage_of_lineage(&self, versions: &[ListedObject<ObjectName>], garbage: &mut Garbage) {
        let lineage = versions[0].name.lineage;
        let own_name = find_version(&self.catalogue.names, lineage);
        let successor = match own_name {
            Some(own_name) => versions.iter().find(|version| version.name == own_name),
            None => versions
                .iter()
                .rfind(|version| version.name.is_empty() && self.catalogue.is_from_own_log(&version.name)),
        };
        // This database's own version is missing, so it may have to adopt any of the others.
        if own_name.is_some() && successor.is_none() {
            return;
        }
        // Another copy may adopt any version that is later than the one in its manifest.
        let first_protected_name =
            self.protected_names.iter().filter_map(|names| find_version(names, lineage)).min();
        let get_age =
            |version: &ListedObject<ObjectName>| self.current_time.duration_since(version.modified_at);
        for version in versions {
            if Some(version.name) == own_name || first_protected_name.is_some_and(|name| name <= version.name)
            {
                continue;
            }
            match successor.filter(|successor| version.name < successor.name) {
                Some(successor) if get_age(successor) < self.successor_age => {
                    garbage.has_deferred_objects = true
                }
                Some(_) => garbage.names.push(version.name),
                None if get_age(version) > self.orphan_age => garbage.names.push(version.name),
                None => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ORPHAN_SECONDS: u64 = 100;
    /// The generation of the empty version.
    const EMPTY_GENERATION: u32 = 9;

    fn create_name(generation: u32) -> ObjectName {
        let segment_key = i64::from(generation != EMPTY_GENERATION);
        ObjectName { lineage: 1, generation, segment_key, ..ObjectName::default() }
    }

    /// Returns the generations that are garbage among `stored_generations`, whose objects have `age_seconds`.
    fn find_generations(
        own_generation: Option<u32>,
        protected_generation: Option<u32>,
        stored_generations: &[u32],
        age_seconds: u64,
    ) -> Vec<u32> {
        let names = Vec::from_iter(own_generation.map(create_name));
        let protected_names = Vec::from_iter(protected_generation.map(create_name));
        let rules = GarbageRules {
            catalogue: &ObjectCatalogue { names, erasure_topic_keys: vec![0], ..ObjectCatalogue::default() },
            protected_names: vec![&protected_names],
            current_time: Time::from_millis(age_seconds as i64 * 1000),
            orphan_age: Duration::from_secs(ORPHAN_SECONDS),
            successor_age: Duration::from_secs(1),
        };
        let create_object =
            |generation: &u32| ListedObject { name: create_name(*generation), modified_at: Time::EPOCH };
        let objects: Vec<_> = stored_generations.iter().map(create_object).collect();
        rules.find_garbage(&objects).names.iter().map(|name| name.generation).collect()
    }

    #[test]
    fn find_garbage_selects_superseded_versions_early_and_other_orphans_late() {
        assert_eq!(find_generations(Some(2), None, &[1, 2, 3], 0), [0; 0]);
        assert_eq!(find_generations(Some(2), None, &[1, 2, 3], 1), [1]);
        assert_eq!(find_generations(Some(2), None, &[1, 2, 3], ORPHAN_SECONDS + 1), [1, 3]);
        assert_eq!(find_generations(None, None, &[1, EMPTY_GENERATION], 1), [1]);
        assert_eq!(find_generations(None, None, &[1, 2], 1), [0; 0]);
    }

    #[test]
    fn find_garbage_retains_what_a_manifest_or_an_adoption_needs() {
        assert_eq!(find_generations(Some(4), Some(2), &[1, 2, 3, 4, 5], ORPHAN_SECONDS + 1), [1]);
        assert_eq!(find_generations(Some(2), None, &[1, 3], ORPHAN_SECONDS + 1), [0; 0]);
        assert_eq!(find_generations(Some(1), None, &[1, EMPTY_GENERATION], 1), [0; 0]);
    }
}
