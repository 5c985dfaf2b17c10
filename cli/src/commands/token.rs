//! `annal token`: issues an access token.

use std::path::PathBuf;
use std::time::Duration;

use annal_server::{Grant, Scope, SigningKey, parse_duration};
use annal_shared::{ALL_ACCOUNTS, InvalidValue, ReferenceKey};
use anyhow::{Result, ensure};

use crate::output;
use crate::settings::{get_operator_name, parse_account};

/// Prints a token
#[derive(clap::Args)]
#[command(after_help = "Example:\n  annal token --key keys/signing.key --account acme --scope read,publish")]
pub struct Token {
    /// The signing key
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
    /// An account, or '*' for all
    #[arg(long, value_parser = parse_account_or_wildcard)]
    account: String,
    /// Any of read, publish, admin and erase, with commas between them
    #[arg(long, required = true, value_delimiter = ',')]
    scope: Vec<Scope>,
    /// Restrict the token to reading one timeline, specified as type:id
    #[arg(long, value_name = "REF")]
    timeline: Option<ReferenceKey>,
    /// The token's lifetime
    #[arg(long, value_name = "TIME", default_value = "1h", value_parser = parse_duration)]
    ttl: Duration,
    /// The token's holder; erasures are recorded under this name [default: $USER]
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    sub: Option<String>,
}

impl Token {
    pub fn run(self) -> Result<()> {
        ensure!(
            self.timeline.is_none() || self.scope.contains(&Scope::Read),
            "a token for one timeline can only read; pass --scope read"
        );
        let grant = Grant {
            holder: self.sub.unwrap_or_else(get_operator_name),
            account: self.account,
            scopes: self.scope,
            timeline: self.timeline,
        };
        output::write_line(SigningKey::from_pem_file(&self.key)?.issue_token(&grant, self.ttl)?)
    }
}

/// Validates an account name for clap, and also accepts `*` for all accounts.
pub fn parse_account_or_wildcard(account_text: &str) -> Result<String, InvalidValue> {
    if account_text == ALL_ACCOUNTS { Ok(account_text.to_owned()) } else { parse_account(account_text) }
}
