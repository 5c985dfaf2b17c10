//! The built-in maps, which `annal import --map NAME` selects.

/// The name and TOML text of each built-in map.
pub const BUILT_IN_MAPS: [(&str, &str); 5] = [
    ("cloudtrail", include_str!("../maps/cloudtrail.toml")),
    ("github", include_str!("../maps/github.toml")),
    ("kubernetes", include_str!("../maps/kubernetes.toml")),
    ("okta", include_str!("../maps/okta.toml")),
    ("table", include_str!("../maps/table.toml")),
];

/// The name and TOML text of each list of forms that a map's `include` may name.
pub(crate) const SHARED_FORMS: [(&str, &str); 1] = [("aws", include_str!("../maps/shared/aws.toml"))];

/// Returns the TOML text of the built-in map `name`.
pub fn find_built_in_map(name: &str) -> Option<&'static str> {
    BUILT_IN_MAPS.into_iter().find(|(map_name, _)| *map_name == name).map(|(_, map_toml)| map_toml)
}
