//! The filter flags that commands share with the API.

use std::time::SystemTime;

use annal_ops::EntrySelection;
use annal_shared::{EntryId, Field, ReferenceKey, TimeBound};
use anyhow::{Result, anyhow};

use super::query_argument::{format_query_error, parse_query_argument};

/// A repeated filter is OR; different filters are AND.
#[derive(clap::Args)]
#[command(next_help_heading = "Filters")]
pub struct FilterArgs {
    /// Entries with these IDs
    #[arg(long, num_args = 1.., value_name = "ID")]
    pub id: Vec<EntryId>,
    /// Entries with this reference as their subject, a related reference or their impersonator, as type:id
    #[arg(long, value_name = "REF")]
    pub timeline: Option<ReferenceKey>,
    /// Entries with this subject, as type:id
    #[arg(long, value_name = "REF")]
    subject: Vec<String>,
    /// Entries by this actor, as type:id
    #[arg(long, value_name = "REF")]
    actor: Vec<String>,
    /// Entries with this related reference, as type:id
    #[arg(long, value_name = "REF")]
    related: Vec<String>,
    /// Entries with this impersonator, as type:id
    #[arg(long, value_name = "REF")]
    impersonator: Vec<String>,
    /// Entries of this type, or with this prefix if it ends in *
    #[arg(long = "type", value_name = "TYPE")]
    pub kind: Vec<String>,
    /// success or failure
    #[arg(long)]
    outcome: Vec<String>,
    /// Entries with this correlation ID, which groups the entries of one request or workflow
    #[arg(long, value_name = "ID")]
    correlation_id: Vec<String>,
    /// Entries with this ID in their source
    #[arg(long, value_name = "ID")]
    source_id: Vec<String>,
    /// Entries whose subject has this type
    #[arg(long, value_name = "TYPE")]
    subject_type: Vec<String>,
    /// Entries by any actor of this type
    #[arg(long, value_name = "TYPE")]
    actor_type: Vec<String>,
    /// Entries that match this query, such as 'type:user.* (denied OR ip:10.0.0.0/8) -actor:U42'
    #[arg(long = "q", short = 'q', visible_alias = "search", value_name = "QUERY")]
    #[arg(allow_hyphen_values = true, value_parser = parse_query_argument)]
    pub text: Option<String>,
    /// At or after this age (7d), date or time; UTC unless it has an offset
    #[arg(long, value_name = "TIME")]
    pub since: Option<TimeBound>,
    /// Before this age (7d), date or time; UTC unless it has an offset
    #[arg(long, value_name = "TIME")]
    until: Option<TimeBound>,
}

impl FilterArgs {
    fn get_values(&self, field: Field) -> &[String] {
        match field {
            Field::Subject => &self.subject,
            Field::Actor => &self.actor,
            Field::Related => &self.related,
            Field::Impersonator => &self.impersonator,
            Field::Type => &self.kind,
            Field::Outcome => &self.outcome,
            Field::CorrelationId => &self.correlation_id,
            Field::SourceId => &self.source_id,
            Field::SubjectType => &self.subject_type,
            Field::ActorType => &self.actor_type,
        }
    }

    /// Whether any filter other than `--id` is set.
    pub fn has_non_id_filter(&self) -> bool {
        self.since.or(self.until).is_some()
            || self.text.is_some()
            || self.timeline.is_some()
            || Field::ALL.iter().any(|field| !self.get_values(*field).is_empty())
    }

    /// Returns the values in these filters that may identify a person: references' IDs, other IDs and search terms.
    pub fn list_personal_values(&self) -> Vec<String> {
        let reference_texts =
            [&self.subject, &self.actor, &self.related, &self.impersonator].into_iter().flatten();
        let references = reference_texts
            .filter_map(|reference_text| reference_text.parse().ok())
            .chain(self.timeline.clone());
        let mut values: Vec<_> = references.map(|reference: ReferenceKey| reference.id).collect();
        values.extend(self.correlation_id.iter().chain(&self.source_id).cloned());
        values.extend(self.text.iter().flat_map(|query_text| annal_ops::list_query_values(query_text)));
        values
    }

    /// Builds the selection of the entries of `account` that match these filters. Fails if a value is invalid.
    pub fn build_selection(&self, account: &str) -> Result<EntrySelection> {
        let mut selection = EntrySelection::new(account).with_ids(&self.id);
        let now = SystemTime::now().into();
        if let Some(since) = self.since {
            selection = selection.with_start_time(since, now);
        }
        if let Some(until) = self.until {
            selection = selection.with_end_time(until, now);
        }
        if let Some(search_text) = &self.text {
            selection = selection
                .with_search(search_text)
                .map_err(|error| anyhow!(format_query_error(search_text, &error)))?;
        }
        for &field in Field::ALL {
            selection = selection
                .with_field(field, self.get_values(field))
                .map_err(|error| anyhow!("--{} {error}", field.as_str().replace('_', "-")))?;
        }
        if let Some(reference_key) = &self.timeline {
            selection = selection.with_timeline(reference_key);
        }
        Ok(selection)
    }
}
