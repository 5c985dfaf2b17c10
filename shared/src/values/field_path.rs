//! Names each text field of an entry or a reject, such as `summary` or `related.2.name`.

use std::fmt;
use std::str::FromStr;

use super::ProofLoss;
use crate::{Entry, InvalidValue, Reference};

/// The object that has a field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Parent {
    Root,
    Context,
    Subject,
    Actor,
    Impersonator,
    Related(u8),
}

/// The name of a field within its [`Parent`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
enum Member {
    Type,
    Id,
    Name,
    Summary,
    Details,
    Ip,
    UserAgent,
    CorrelationId,
    Source,
    SourceId,
    /// All members that this version does not define, as `,"key":value` for each.
    Unknown,
    Bytes,
    Detail,
}

/// The path of a field. It never contains a key that a producer chose, because a key may be the erased value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct FieldPath {
    parent: Parent,
    member: Member,
}

impl FieldPath {
    pub const ENTRY_TYPE: Self = Self { parent: Parent::Root, member: Member::Type };
    pub const REJECT_BYTES: Self = Self { parent: Parent::Root, member: Member::Bytes };
    pub const REJECT_DETAIL: Self = Self { parent: Parent::Root, member: Member::Detail };

    pub fn is_json(self) -> bool {
        matches!(self.member, Member::Details | Member::Unknown)
    }

    pub fn is_reference_id(self) -> bool {
        self.member == Member::Id
    }

    /// Returns which fields a proof no longer covers once this one has changed.
    pub fn get_proof_loss(self) -> ProofLoss {
        match self.member {
            _ if self == Self::ENTRY_TYPE => ProofLoss::Header,
            Member::Type | Member::Id | Member::CorrelationId | Member::Source | Member::SourceId => {
                ProofLoss::References
            }
            _ => ProofLoss::Content,
        }
    }

    fn is_defined(self) -> bool {
        use Member::{Id, Ip, Name, Type, Unknown, UserAgent};
        match self.parent {
            Parent::Root => !matches!(self.member, Id | Name | Ip | UserAgent),
            Parent::Context => matches!(self.member, Ip | UserAgent | Unknown),
            _ => matches!(self.member, Type | Id | Name | Unknown),
        }
    }
}

/// Calls `visit_field` with the path and text of every field of `entry` that a value redaction can change. The entry is
/// destructured, so that a new field does not compile until it is listed here.
pub(super) fn visit_fields(entry: &mut Entry, mut visit_field: impl FnMut(FieldPath, &mut String)) {
    let Entry {
        id: _,
        account: _,
        outcome: _,
        kind,
        subject,
        actor,
        impersonator,
        related,
        summary,
        details,
        context,
        correlation_id,
        source,
        source_id,
        unknown_fields,
    } = entry;
    let mut visit_member = |parent, member, field_text: Option<&mut String>| {
        if let Some(field_text) = field_text {
            visit_field(FieldPath { parent, member }, field_text);
        }
    };
    // A reserved type is not a producer's text, and it determines who may read the entry.
    if !kind.starts_with("annal.") {
        visit_member(Parent::Root, Member::Type, Some(kind));
    }
    let single_references = [
        (Parent::Subject, subject.as_mut()),
        (Parent::Actor, actor.as_mut()),
        (Parent::Impersonator, impersonator.as_mut()),
    ];
    let related_references = (0..=u8::MAX).map(Parent::Related).zip(related.iter_mut().flatten().map(Some));
    for (parent, reference) in single_references.into_iter().chain(related_references) {
        if let Some(Reference { kind, id, name, unknown_fields }) = reference {
            visit_member(parent, Member::Type, Some(kind));
            visit_member(parent, Member::Id, Some(id));
            visit_member(parent, Member::Name, name.as_mut());
            visit_member(parent, Member::Unknown, Some(&mut unknown_fields.0));
        }
    }
    if let Some(crate::Context { ip, user_agent, unknown_fields }) = context {
        visit_member(Parent::Context, Member::Ip, ip.as_mut());
        visit_member(Parent::Context, Member::UserAgent, user_agent.as_mut());
        visit_member(Parent::Context, Member::Unknown, Some(&mut unknown_fields.0));
    }
    visit_member(Parent::Root, Member::Summary, summary.as_mut());
    visit_member(Parent::Root, Member::Details, details.as_mut().map(|details| &mut details.0));
    visit_member(Parent::Root, Member::CorrelationId, correlation_id.as_mut());
    visit_member(Parent::Root, Member::Source, source.as_mut());
    visit_member(Parent::Root, Member::SourceId, source_id.as_mut());
    visit_member(Parent::Root, Member::Unknown, Some(&mut unknown_fields.0));
}

impl fmt::Display for FieldPath {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.parent {
            Parent::Root => {}
            Parent::Context => formatter.write_str("context.")?,
            Parent::Subject => formatter.write_str("subject.")?,
            Parent::Actor => formatter.write_str("actor.")?,
            Parent::Impersonator => formatter.write_str("impersonator.")?,
            Parent::Related(related_index) => write!(formatter, "related.{related_index}.")?,
        }
        self.member.fmt(formatter)
    }
}

impl FromStr for FieldPath {
    type Err = InvalidValue;

    fn from_str(path_text: &str) -> Result<Self, InvalidValue> {
        let parse_path = || {
            let (parent_text, member_text) = path_text.rsplit_once('.').unwrap_or(("", path_text));
            let parent = match parent_text {
                "" => Parent::Root,
                "context" => Parent::Context,
                "subject" => Parent::Subject,
                "actor" => Parent::Actor,
                "impersonator" => Parent::Impersonator,
                _ => Parent::Related(parent_text.strip_prefix("related.")?.parse().ok()?),
            };
            Some(Self { parent, member: member_text.parse().ok()? })
        };
        parse_path()
            .filter(|path| path.is_defined())
            .ok_or(InvalidValue("must start with a field, such as `summary` or `related.0.name`"))
    }
}
