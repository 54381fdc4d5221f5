use std::ffi::OsString;
use std::fs;
use std::time::Duration;

use super::super::Address;
use super::*;

type Variables<'a> = &'a [(&'a str, &'a str)];

fn within<T>(variables: Variables<'_>, body: impl FnOnce(Environment<'_>) -> T) -> T {
    let lookup = |name: &str| {
        variables.iter().find(|(known, _)| *known == name).map(|(_, value)| OsString::from(value))
    };
    body(Environment(&lookup))
}

fn address(url: &str, variables: Variables<'_>) -> Result<Address> {
    within(variables, |environment| Address::parse_in(url, environment))
}

/// The user, the password, the database and the hosts, with spaces between them.
fn summary(url: &str, variables: Variables<'_>) -> String {
    let address = address(url, variables).unwrap_or_else(|error| panic!("{url}: {error}"));
    let login = &address.handshake.login;
    let password = String::from_utf8_lossy(login.get_password().unwrap_or(b"-"));
    let hosts = Vec::from_iter(address.candidates.iter().map(|one| &*one.host.label)).join(",");
    format!("{} {password} {} {hosts}", login.get_user().unwrap(), login.get_dbname().unwrap())
}

fn refusal(url: &str, variables: Variables<'_>) -> String {
    match address(url, variables) {
        Err(error @ Error::Invalid { .. }) => format!("{error} {error:?}"),
        other => panic!("{url}: {:?}", other.err()),
    }
}

#[test]
fn both_forms_give_the_user_the_password_the_database_and_the_hosts() {
    for (url, expected) in [
        ("postgres://u:p@h:1/d", "u p d h:1"),
        ("postgresql://u@h", "u - u h:5432"),
        ("postgres://u@a,b:2,[::1]:3,[::2]/d", "u - d a:5432,b:2,[::1]:3,[::2]:5432"),
        ("postgres://u%40x:p%2F%40@h/d%20%C3%A9", "u@x p/@ d é h:5432"),
        ("postgres://u:50%+@h", "u 50%+ u h:5432"),
        ("postgres://u:a/b?c#d&e=f@h/d", "u a/b?c#d&e=f d h:5432"),
        ("postgres://u:12/b@h/d", "u 12/b d h:5432"),
        ("postgres://u@x:p@ss@h/d", "u@x p@ss d h:5432"),
        ("postgres://h:1/d?user=u@x&password=a@b", "u@x a@b d h:1"),
        ("postgres://h/d@x?user=u", "u - d@x h:5432"),
        ("postgres://u:p@h/d?user=v&dbname=e&port=2&", "v p e h:2"),
        ("postgres://u@h:1?port=2", "u - u h:2"),
        ("postgres://u@a?host=b", "u - u a:5432,b:5432"),
        ("postgres://u@?host=a&host=b&port=1&port=2", "u - u a:1,b:2"),
        ("postgres://u@?hostaddr=127.0.0.1,::1&port=1", "u - u 127.0.0.1:1,[::1]:1"),
        ("postgres://u@h?hostaddr=127.0.0.1", "u - u h:5432 (127.0.0.1)"),
        ("postgres://u@a%0Ab", "u - u ab:5432"),
        (r" user = u password='a \'b\\' host=a,b port=1 dbname=x\ y", r"u a 'b\ x y a:1,b:1"),
        ("user=u password='' host=h dbname=", "u - u h:5432"),
    ] {
        assert_eq!(summary(url, &[]), expected, "{url}");
    }
}

#[test]
#[cfg(unix)]
fn a_directory_as_host_means_a_socket() {
    for url in ["postgres://u@%2Fa%2Fb:1", "postgres://u@:1?host=/a/b", "user=u host=/a/b port=1"] {
        assert_eq!(summary(url, &[]), "u - u /a/b/.s.PGSQL.1");
    }
}

#[test]
fn an_empty_url_is_the_local_server_and_the_user_of_the_process() {
    let user = whoami::username().unwrap();
    for url in ["", "postgres://", "postgres://:@/?"] {
        assert_eq!(summary(url, &[("PGPORT", "1")]), format!("{user} - {user} localhost:1"));
    }
}

#[test]
fn the_url_comes_before_the_service_and_that_before_the_variables() {
    let home = tempfile::tempdir().unwrap();
    let file = home.path().join("pg_service.conf");
    fs::write(&file, "[a]\nuser=no\n[b]\n# A note.\n user=s \n\nport=2\n[c]\nx=secret\n").unwrap();
    let mut variables = vec![
        ("PGUSER", "v"),
        ("PGPASSWORD", "w"),
        ("PGDATABASE", "x"),
        ("PGHOST", "y"),
        ("PGPORT", "3"),
        ("PGSSLMODE", ""),
    ];
    assert_eq!(summary("", &variables), "v w x y:3");
    assert_eq!(summary("postgres://h", &variables), "v w x h:3");
    assert_eq!(summary("postgres://u:p@h:1/d", &variables), "u p d h:1");
    assert_eq!(summary("dbname=''", &variables), "v w v y:3");
    variables.push(("PGSERVICE", "b"));
    assert!(refusal("", &variables).contains("invalid PGSERVICE: \"b\""));
    variables.push(("PGSYSCONFDIR", home.path().to_str().unwrap()));
    assert_eq!(summary("", &variables), "s w x y:2");
    assert_eq!(summary("user=u service=a", &variables), "u w x y:3");
    let error = refusal("service=c", &[("PGSERVICEFILE", file.to_str().unwrap())]);
    assert!(error.contains("line 9") && !error.contains("secret"), "{error}");
}

#[test]
fn the_older_ways_to_ask_for_tls_yield_to_sslmode() {
    let mode = |url, variables: Variables<'_>| {
        let settings = within(variables, |environment| Settings::gather(url, environment)).unwrap();
        settings.text("sslmode").unwrap().map(str::to_owned).unwrap_or_default()
    };
    assert_eq!(mode("requiressl=1", &[("PGSSLMODE", "disable")]), "require");
    assert_eq!(mode("postgres://h?ssl=true", &[]), "require");
    assert_eq!(mode("", &[("PGREQUIRESSL", "1")]), "require");
    assert_eq!(mode("", &[("PGREQUIRESSL", "0")]), "");
    assert_eq!(mode("", &[("PGREQUIRESSL", "1"), ("PGSSLMODE", "allow")]), "allow");
}

#[test]
fn timeouts_have_libpqs_units_and_defaults_that_end() {
    let timeouts = |url| {
        let Address { timeout, handshake, .. } = address(url, &[]).unwrap();
        let tcp = handshake.tcp;
        let seconds = [timeout, tcp.idle, tcp.interval, tcp.user_timeout].map(|it| it.as_secs());
        (seconds, tcp.count, tcp.has_keepalives)
    };
    assert_eq!(timeouts("host=h"), ([10, 10, 5, 30], None, true));
    assert_eq!(timeouts("host=h connect_timeout=0 tcp_user_timeout=-1"), timeouts("host=h"));
    let all = "host=h connect_timeout=1 keepalives_idle=2 keepalives_interval=3 \
               tcp_user_timeout=4000 keepalives_retries=5 keepalives=0";
    assert_eq!(timeouts(all), ([1, 2, 3, 4], Some(5), false));
    let longest = address(&format!("host=h connect_timeout={}", i64::MAX), &[]).unwrap();
    assert_eq!(longest.timeout, Duration::from_secs(3650 * 86_400));
}

#[test]
fn options_in_sqlxs_spelling_add_up() {
    let url = r"postgres://h?options=-c%20a=1&options[b]=x%20y\z";
    let login = address(url, &[("PGOPTIONS", "-c c=3")]).unwrap().handshake.login;
    assert_eq!(login.get_options(), Some(r"-c a=1 -c b=x\ y\\z"));
}

#[test]
fn what_cannot_be_given_is_refused_by_the_name_of_its_parameter_or_variable() {
    for (name, value) in [
        ("channel_binding", "maybe"),
        ("connect_timeout", "2s"),
        ("gssencmode", "require"),
        ("hostaddr", "name"),
        ("load_balance_hosts", "yes"),
        ("min_protocol_version", "3.2"),
        ("oauth_issuer", "x"),
        ("pgbouncer", "maybe"),
        ("port", "65536"),
        ("replication", "database"),
        ("require_auth", "scram-sha-256"),
        ("requirepeer", "postgres"),
        ("scram_client_key", "x"),
        ("ssl_max_protocol_version", "TLSv1.1"),
        ("sslcertmode", "require"),
        ("sslcrl", "x"),
        ("sslcrldir", "x"),
        ("sslkeylogfile", "x"),
        ("sslmode", "verify\u{1b}"),
        ("sslnegotiation", "direct"),
        ("sslrootcert", "missing"),
        ("target_session_attrs", "read-only"),
        ("target_session_attrs", "standby"),
    ] {
        let error = refusal(&format!("host=h {name}={value}"), &[]);
        assert!(error.starts_with(&format!("invalid {name}: ")), "{error}");
        assert!(!error.contains(char::is_control), "{error}");
        if let Some((_, Some(variable), _)) = PARAMETERS.iter().find(|(known, ..)| *known == name) {
            let error = refusal("host=h", &[(variable, value)]);
            assert!(error.starts_with(&format!("invalid {variable}: ")), "{error}");
        }
    }
    assert!(refusal("host=h sslmode=", &[]).starts_with("invalid sslmode"));
    assert!(refusal("host=a,b,c port=1,2", &[]).starts_with("invalid port"));
    assert!(refusal("host=a,b hostaddr=::1", &[]).starts_with("invalid hostaddr"));
    assert!(refusal("postgres://u:p@h?sslmdoe=require", &[]).contains("\"sslmdoe\""));
}

#[test]
fn the_tail_of_a_password_that_was_not_escaped_is_not_shown() {
    for url in [
        "postgres://u:a@b?tail=c@h/d",
        "postgres://u:a@b:tail/c@h/d",
        "postgres://u:a@b?sslmode=tail@h/d",
        "postgres://u:a@b?sslrootcert=tail@h/d",
        "postgres://u:1?port=tail@h/d",
        "postgres://u:tail/d",
        "postgres://u:tail%00@h/d",
        "postgres://h?password=a&tail",
        "postgres://h?password=a&tail=b",
        "postgres://h?password=a&service=tail",
        "mysql://u:tail@h/d?a=b",
        "password=a tail",
        "password=a tail=b",
        "password=a port=tail",
        "password='a'tail='",
        "sslpassword=a tail=b",
        "oauth_client_secret=tail",
        "host=h sslrootcert='-----BEGIN tail'",
    ] {
        let error = refusal(url, &[]);
        assert!(!error.contains("tail"), "{url}: {error}");
    }
}

#[test]
fn no_text_makes_the_parser_panic() {
    let pieces = [
        "@", ":", "/", "?", "&", "=", ",", "[", "]", "%", "%ff", "%0a", "'", "\\", " ", "é", "1",
        "host", "port", "password", "options[", "hostaddr", "user",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..20_000 {
        let mut url = ["", "postgres://"][round % 2].to_owned();
        url.extend((0..random.usize(..10)).filter_map(|_| random.choice(pieces)));
        if let Err(error) = address(&url, &[("PGSSLMODE", "disable"), ("PGHOST", "h")]) {
            assert!(!error.to_string().contains(char::is_control), "{url}: {error}");
        }
    }
}

#[test]
#[cfg(unix)]
fn the_first_line_that_matches_in_a_private_password_file_counts() {
    use std::os::unix::fs::PermissionsExt;
    let home = tempfile::tempdir().unwrap();
    let path = home.path().join(".pgpass");
    let find = |key| {
        let passfile = within(&[("HOME", home.path().to_str().unwrap())], |environment| {
            Passfile::new(&Settings::gather("", environment).unwrap(), environment)
        });
        passfile.find(key).map(|found| String::from_utf8(found.unwrap_or_default()).unwrap())
    };
    assert_eq!(find(["a", "1", "d", "u"]).unwrap(), "");
    let lines = "#a:*:*:*:note\na:1:d:u\na:1:d:u:one\r\n\\:\\:1:*:*:u:t\\:w\\\\o:more\n\
                 \\*:*:*:*:star\n*:*:*:u:any";
    fs::write(&path, lines).unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o640)).unwrap();
    assert!(find(["a", "1", "d", "u"]).unwrap_err().to_string().contains("chmod 600"));
    fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
    for (key, password) in [
        (["a", "1", "d", "u"], "one"),
        (["::1", "2", "e", "u"], r"t:w\o"),
        (["a", "2", "d", "u"], "any"),
        (["*", "1", "d", "v"], "star"),
        (["#a", "1", "d", "v"], ""),
    ] {
        assert_eq!(find(key).unwrap(), password);
    }
    fs::File::options().write(true).open(&path).unwrap().set_len(1 << 21).unwrap();
    assert!(find(["a", "1", "d", "u"]).unwrap_err().to_string().contains("1048576 bytes"));
}
