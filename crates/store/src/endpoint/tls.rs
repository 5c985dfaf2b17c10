//! Selects the `sslmode` of a connection.

use std::net::IpAddr;

use sqlx::postgres::{PgConnectOptions, PgSslMode};
use url::Url;

use crate::{Result, StoreError};

/// Returns the mode that `url` or `PGSSLMODE` sets. The default verifies the certificate unless the server is
/// local.
pub(super) fn select_ssl_mode(
    url: &Url,
    options: &PgConnectOptions,
    get_variable: impl Fn(&str) -> Option<String>,
) -> Result<PgSslMode> {
    let get_setting = |parameter, variable| {
        get_parameter(url, parameter).or_else(|| get_variable(variable).filter(|value| !value.is_empty()))
    };
    let has_root_certificate = get_parameter(url, "sslrootcert").is_some();
    let Some(mode_name) = get_setting("sslmode", "PGSSLMODE") else {
        let host_address = get_setting("hostaddr", "PGHOSTADDR");
        let is_local = is_local_server(options, host_address.as_deref());
        return Ok(if is_local && !has_root_certificate { PgSslMode::Prefer } else { PgSslMode::VerifyFull });
    };
    // sqlx would replace a misspelt PGSSLMODE with `prefer`.
    let mode = mode_name.parse().map_err(|_| StoreError::SslMode(mode_name))?;
    // sqlx would ignore the CA and accept any certificate, where libpq verifies it.
    if has_root_certificate && !matches!(mode, PgSslMode::VerifyCa | PgSslMode::VerifyFull) {
        return Err(StoreError::Url("has `sslrootcert`, which needs `sslmode=verify-full`"));
    }
    Ok(mode)
}

/// Returns the last value of a query parameter, which is the one that sqlx uses.
pub(super) fn get_parameter(url: &Url, name: &str) -> Option<String> {
    url.query_pairs()
        .filter(|(parameter_name, _)| parameter_name == name)
        .last()
        .map(|(_, value)| value.into_owned())
}

/// Whether the server is at a Unix socket or a loopback address. Host names other than `localhost` are not
/// resolved, because DNS could return another address at connection time.
fn is_local_server(options: &PgConnectOptions, host_address: Option<&str>) -> bool {
    let host = options.get_host();
    if options.get_socket().is_some() || host.starts_with('/') {
        return true;
    }
    let is_local_host = host.eq_ignore_ascii_case("localhost") || is_loopback_address(host);
    is_local_host && host_address.is_none_or(is_loopback_address)
}

fn is_loopback_address(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    address.is_ok_and(|address| address.to_canonical().is_loopback())
}

#[cfg(test)]
mod tests {
    use sqlx::ConnectOptions;

    use super::*;

    fn select_mode_name(url_suffix: &str, variables: &[(&str, &str)]) -> Result<String> {
        let url = Url::parse(&format!("postgres://{url_suffix}")).unwrap();
        let options = PgConnectOptions::from_url(&url).unwrap();
        let get_variable = |name: &str| {
            variables.iter().find(|(variable, _)| *variable == name).map(|(_, value)| (*value).to_owned())
        };
        select_ssl_mode(&url, &options, get_variable).map(|mode| format!("{mode:?}"))
    }

    #[test]
    fn select_ssl_mode_verifies_a_remote_host_by_default() {
        for url_suffix in [
            "db.example/annal",
            "db/annal",
            "192.0.2.1/annal",
            "[2001:db8::1]/annal",
            "localhost.example/annal",
            "127.0.0.1.example/annal",
            "localhost/annal?host=db.example",
            "localhost/annal?hostaddr=192.0.2.1",
            "db.example/annal?hostaddr=127.0.0.1",
            "localhost/annal?sslrootcert=ca.pem",
        ] {
            assert_eq!(select_mode_name(url_suffix, &[]).unwrap(), "VerifyFull", "{url_suffix}");
        }
        assert_eq!(select_mode_name("localhost", &[("PGHOSTADDR", "192.0.2.1")]).unwrap(), "VerifyFull");
        assert_eq!(select_mode_name("db.example", &[("PGSSLMODE", "")]).unwrap(), "VerifyFull");
    }

    #[test]
    fn select_ssl_mode_allows_plain_text_to_a_local_host() {
        for url_suffix in [
            "localhost/annal",
            "LOCALHOST:5433/annal",
            "127.0.0.2/annal",
            "[::1]/annal",
            "[::ffff:127.0.0.1]/annal",
            "%2Frun%2Fpostgresql/annal",
            "/annal?host=/run/postgresql",
            "localhost/annal?hostaddr=::1",
        ] {
            assert_eq!(select_mode_name(url_suffix, &[]).unwrap(), "Prefer", "{url_suffix}");
        }
    }

    #[test]
    fn select_ssl_mode_follows_the_url_and_then_the_environment() {
        let variables = [("PGSSLMODE", "require")];
        assert_eq!(select_mode_name("db.example?sslmode=disable", &variables).unwrap(), "Disable");
        assert_eq!(select_mode_name("db.example", &variables).unwrap(), "Require");
    }

    #[test]
    fn select_ssl_mode_refuses_an_unknown_mode_and_an_unused_root_certificate() {
        let unknown_mode_result = select_mode_name("db.example", &[("PGSSLMODE", "verify_full")]);
        assert!(
            matches!(unknown_mode_result, Err(StoreError::SslMode(_))),
            "expected `StoreError::SslMode`, got {unknown_mode_result:?}"
        );
        let unused_certificate_result =
            select_mode_name("db.example?sslmode=require&sslrootcert=ca.pem", &[]);
        assert!(
            matches!(unused_certificate_result, Err(StoreError::Url(_))),
            "expected `StoreError::Url`, got {unused_certificate_result:?}"
        );
    }
}
