//! Loads the versions that this database names.

use annal_store::objects::ObjectName;
use annal_store::{Connection, ParsedColumn, Result, Row, define_row};

/// The objects of one database.
#[derive(Default)]
pub(super) struct ObjectCatalogue {
    /// Sorted, with at most one version of each lineage.
    pub names: Vec<ObjectName>,
    /// The sorted lineages whose next version awaits its upload, so that no read uses the named one.
    pub pending_upload_lineages: Vec<i64>,
    /// The keys of the erasure topics that the stack follows or has followed.
    pub erasure_topic_keys: Vec<i32>,
}

define_row! {
    /// A version, and whether reads use it.
    struct NameRow {
        name: ParsedColumn<ObjectName>,
        is_in_object_store: bool,
    }
}

impl ObjectCatalogue {
    pub async fn load_names(connection: &mut Connection) -> Result<Self> {
        let mut catalogue = Self::default();
        let select_names = "SELECT object_name, is_in_object_store FROM segments WHERE object_name IS NOT NULL \
            UNION ALL SELECT object_name, false FROM emptied_lineages";
        let handle_row = |row: Row| {
            let NameRow { name: ParsedColumn(name), is_in_object_store } = row.decode()?;
            catalogue.names.push(name);
            if !is_in_object_store {
                catalogue.pending_upload_lineages.push(name.lineage);
            }
            Ok(())
        };
        connection.for_each_row(select_names, handle_row).await?;
        catalogue.names.sort_unstable();
        catalogue.pending_upload_lineages.sort_unstable();
        for row in connection.fetch_all("SELECT key FROM topics WHERE role = 'erasures'").await? {
            catalogue.erasure_topic_keys.push(row.decode()?);
        }
        Ok(catalogue)
    }

    /// Whether `name` has only erasures from this stack's log. A clone that follows another log has its own.
    pub fn is_from_own_log(&self, name: &ObjectName) -> bool {
        self.erasure_topic_keys.contains(&name.erasure_topic_key)
    }
}

/// Returns the version of `lineage` in `sorted_names`.
pub(super) fn find_version(sorted_names: &[ObjectName], lineage: i64) -> Option<ObjectName> {
    sorted_names.binary_search_by_key(&lineage, |name| name.lineage).ok().map(|index| sorted_names[index])
}
