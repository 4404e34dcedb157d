//! The database's URL, which is a secret: no error quotes it.

use sqlx::ConnectOptions;
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use url::Url;

/// sqlx would log any other with its value, and go on without it.
const PARAMETERS: [&str; 12] = [
    "sslmode",
    "sslrootcert",
    "sslcert",
    "sslkey",
    "host",
    "hostaddr",
    "port",
    "dbname",
    "user",
    "password",
    "application_name",
    "options",
];

pub(super) fn parse(text: &str) -> Result<PgConnectOptions, String> {
    const FORM: &str = "it is not a URL such as postgres://USER:PASSWORD@HOST:5432/DATABASE; \
                        in a password, write @ / ? # and % as %40 %2F %3F %23 and %25";
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "postgres" | "postgresql"));
    // Any of these means that a password has been cut in two, and that a part of it would be shown.
    let is_whole = |url: &Url| {
        url.fragment().is_none()
            && !url.path().contains('@')
            && url.query_pairs().all(|it| !it.0.contains('@'))
    };
    let mut url = url.filter(is_whole).ok_or(FORM)?;
    // Every wait has a limit of its own here.
    let kept: Vec<(String, String)> =
        url.query_pairs().into_owned().filter(|it| it.0 != "connect_timeout").collect();
    url.query_pairs_mut().clear().extend_pairs(kept);
    if url.host_str().is_some_and(|host| host.contains(',')) {
        return Err("it names several hosts; give one address that leads to the primary".to_owned());
    }
    let has = |name: &str| url.query_pairs().any(|(key, _)| key == name);
    if let Some((key, _)) = url.query_pairs().find(|(key, _)| !PARAMETERS.contains(&&**key)) {
        return Err(format!("it has the parameter {key:?}, and those known are {}", PARAMETERS.join(", ")));
    }
    let options = PgConnectOptions::from_url(&url).map_err(|_| {
        "one of its parameters has a bad value; sslmode is disable, prefer, require, verify-ca or verify-full"
    })?;
    let host = options.get_host().trim_matches(['[', ']']);
    let is_local = options.get_socket().is_some()
        || host.starts_with('/')
        || host == "localhost"
        || host.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback());
    let is_chosen = has("sslmode") || std::env::var_os("PGSSLMODE").is_some();
    let mode = match options.get_ssl_mode() {
        // As libpq does.
        PgSslMode::Require if has("sslrootcert") => PgSslMode::VerifyCa,
        _ if !is_chosen && (has("sslrootcert") || !is_local) => PgSslMode::VerifyFull,
        mode => mode,
    };
    let name = options.get_application_name().unwrap_or("kastellan").to_owned();
    // PgBouncer refuses a connection that sets extra_float_digits.
    Ok(options.ssl_mode(mode).application_name(&name).extra_float_digits(None).disable_statement_logging())
}

/// The certificates and the key that the URL names, each with its parameter.
pub(super) fn files(text: &str) -> Vec<(String, String)> {
    let pairs: Vec<_> =
        Url::parse(text).map(|url| url.query_pairs().into_owned().collect()).unwrap_or_default();
    pairs.into_iter().filter(|(key, _)| ["sslrootcert", "sslcert", "sslkey"].contains(&&**key)).collect()
}

/// With no user and no password.
pub(super) fn describe(options: &PgConnectOptions) -> String {
    let host = options.get_socket().map_or(options.get_host().to_owned(), |it| it.display().to_string());
    format!("{host}:{}/{}", options.get_port(), options.get_database().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_on_another_machine_is_verified_unless_the_url_says_otherwise() {
        for (url, mode) in [
            ("postgres://db.example/k", "VerifyFull"),
            ("postgres://db.example/k?sslmode=disable", "Disable"),
            ("postgres://db.example/k?sslmode=require", "Require"),
            ("postgres://db.example/k?sslmode=require&sslrootcert=ca.pem", "VerifyCa"),
            ("postgresql://127.0.0.1/k?connect_timeout=5", "Prefer"),
            ("postgres://localhost/k?sslrootcert=ca.pem", "VerifyFull"),
            ("postgres:///k?host=/run/postgresql", "Prefer"),
        ] {
            assert_eq!(format!("{:?}", parse(url).unwrap().get_ssl_mode()), mode, "{url}");
        }
    }

    #[test]
    fn no_part_of_a_password_is_shown() {
        for password in ["s3cr/s3cr", "12/s3cr", "12?s3cr", "12#s3cr", "s3cr@s3cr", "s3cr%ff", "s3cr"] {
            for rest in ["", "?sslpassword=s3cr", "?sslmode=s3cr", "?port=s3cr"] {
                let shown = parse(&format!("postgres://u:{password}@db/k{rest}")).map(|it| describe(&it));
                assert!(!format!("{shown:?}").contains("s3cr"), "{shown:?}");
            }
        }
        assert!(parse("host=db password=s3cr").is_err_and(|it| !it.contains("s3cr")));
    }
}
