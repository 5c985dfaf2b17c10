//! The cursors of the lists that span accounts. They contain account names, because account keys differ between
//! databases.

use std::fmt;
use std::str::FromStr;

use annal_shared::{EntryId, InvalidValue, Order};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use crate::read::id_range::IdRange;

const MALFORMED_CURSOR: InvalidValue =
    InvalidValue("must be the `next_cursor` of an earlier page of this list");

/// An account's name. Its text form is `a`, the name in Base64, and `~`: it needs no escaping in a URL or a command
/// line, and a truncated cursor is not parsed as a shorter name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AccountCursor(pub(super) String);

impl fmt::Display for AccountCursor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "a{}~", URL_SAFE_NO_PAD.encode(&self.0))
    }
}

impl FromStr for AccountCursor {
    type Err = InvalidValue;

    fn from_str(cursor_text: &str) -> Result<Self, InvalidValue> {
        let decode_name = || {
            let encoded_name = cursor_text.strip_prefix('a')?.strip_suffix('~')?;
            String::from_utf8(URL_SAFE_NO_PAD.decode(encoded_name).ok()?).ok()
        };
        decode_name().map(Self).ok_or(MALFORMED_CURSOR)
    }
}

/// The start of a page of the entries of all accounts, which are sorted by ID and then by account name. Its text
/// form is the ID, followed by `~` and an [`AccountCursor`] if it has one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AllAccountsCursor {
    pub(super) id: EntryId,
    /// The first account in which the page includes `id`. With `None`, the page starts after `id` in every account,
    /// as it does with the cursor of one account's list.
    pub(super) first_account: Option<AccountCursor>,
}

impl AllAccountsCursor {
    /// Returns the cursor that follows `id` in every account.
    pub fn after_id(id: EntryId) -> Self {
        Self { id, first_account: None }
    }

    /// Returns the part of `range` that the page includes for the account `account_name`.
    pub(in crate::read) fn narrow_range(&self, range: IdRange, account_name: &str) -> Option<IdRange> {
        let includes_id =
            self.first_account.as_ref().is_some_and(|AccountCursor(first_name)| match range.order {
                Order::OldestFirst => account_name >= first_name.as_str(),
                Order::NewestFirst => account_name <= first_name.as_str(),
            });
        if includes_id { range.narrow_from(self.id) } else { range.narrow_after(self.id) }
    }
}

impl fmt::Display for AllAccountsCursor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.first_account {
            Some(first_account) => write!(formatter, "{}~{first_account}", self.id),
            None => self.id.fmt(formatter),
        }
    }
}

impl FromStr for AllAccountsCursor {
    type Err = InvalidValue;

    fn from_str(cursor_text: &str) -> Result<Self, InvalidValue> {
        let Some((id_text, account_text)) = cursor_text.split_once('~') else {
            return cursor_text.parse().map(Self::after_id).or(Err(MALFORMED_CURSOR));
        };
        Ok(Self {
            id: id_text.parse().or(Err(MALFORMED_CURSOR))?,
            first_account: Some(account_text.parse()?),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn from_str_parses_the_text_that_display_writes() {
        let id = EntryId::from_u128(77);
        for first_account in [None, Some(AccountCursor("a~b.\0/é".to_owned()))] {
            let cursor = AllAccountsCursor { id, first_account };
            assert_eq!(cursor.to_string().parse::<AllAccountsCursor>().ok(), Some(cursor));
        }
    }

    #[test]
    fn from_str_rejects_every_truncation_of_an_account_cursor() {
        let cursor_text = AccountCursor("globex".to_owned()).to_string();
        for prefix_length in 0..cursor_text.len() {
            assert!(
                cursor_text[..prefix_length].parse::<AccountCursor>().is_err(),
                "expected an error for the first {prefix_length} bytes of {cursor_text}"
            );
        }
    }
}
