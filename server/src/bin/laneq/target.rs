//! Which server, directory or database a command works on.

use std::path::PathBuf;

use anyhow::Result;
use clap::parser::ValueSource;
use clap::{ArgMatches, Args};

use crate::client::Client;
use crate::exit::{self, Exit};
use crate::remote::Remote;
use crate::store::{Access, Store};

const DEFAULT_SERVER: &str = "http://127.0.0.1:9324";
/// Where only variables name a target, the first of these that is set counts.
const CHOICES: [&str; 3] = ["server", "postgres", "data"];

#[derive(Args)]
#[command(next_help_heading = "Where the queues are")]
pub(crate) struct Target {
    /// A running `laneq serve`, or where a program has mounted its admin router
    /// [default: http://127.0.0.1:9324]
    #[arg(long, env = "LANEQ_SERVER", value_name = "URL", hide_env_values = true)]
    server: Option<String>,

    /// That server's key. Other users can see a flag, so prefer the variable
    #[arg(long, env = "LANEQ_ACCESS_KEY", value_name = "ID:SECRET", hide_env_values = true)]
    access_key: Option<String>,

    /// Trust the PEM certificates in this file for HTTPS, in place of the system's
    #[arg(long, env = "LANEQ_CA_CERT", value_name = "FILE")]
    ca_cert: Option<PathBuf>,

    /// A data directory that no other process has open
    #[arg(long, env = "LANEQ_DATA", value_name = "DIR")]
    data: Option<PathBuf>,

    /// A PostgreSQL database
    #[arg(long, env = "LANEQ_POSTGRES", value_name = "URL", hide_env_values = true)]
    postgres: Option<String>,

    /// The schema that holds the queues there [default: laneq]
    #[arg(long, env = "LANEQ_POSTGRES_SCHEMA", value_name = "NAME")]
    postgres_schema: Option<String>,
}

impl Target {
    pub(crate) async fn open(self, given: &ArgMatches, access: Access) -> Result<Client> {
        let is_flag = |name: &&str| given.value_source(name) == Some(ValueSource::CommandLine);
        let choice = match Vec::from_iter(CHOICES.into_iter().filter(is_flag))[..] {
            [] => CHOICES.into_iter().find(|name| given.value_source(name).is_some()),
            [flag] => Some(flag),
            _ => {
                return Err(Exit::Usage.because("give only one of --server, --data and --postgres"));
            }
        };
        if is_flag(&"postgres_schema") && choice != Some("postgres") {
            return Err(
                Exit::Usage.because("--postgres-schema needs --postgres; give the database's URL")
            );
        }
        let flags = self.flags(|name| is_flag(&name));
        let store = match choice {
            Some("data") => Store::choose(false, self.data.as_ref(), None, None),
            Some("postgres") => {
                Store::choose(false, None, self.postgres.as_ref(), self.postgres_schema.as_ref())
            }
            _ => {
                let url = self.server.as_deref().unwrap_or(DEFAULT_SERVER);
                let remote = Remote::new(url, self.access_key.as_deref(), self.ca_cert.as_deref());
                let remote = remote.map_err(|cause| Exit::Usage.because(cause))?;
                return Ok(Client::remote(remote, format!("at {url}"), flags));
            }
        };
        let opened = store.map_err(|cause| Exit::Usage.because(cause))?.open(access).await;
        let (broker, place) = opened.map_err(exit::refused)?;
        Ok(Client::local(broker, place, flags))
    }

    /// Returns the flags that a suggested command must repeat to reach the same target.
    fn flags(&self, is_flag: impl Fn(&str) -> bool) -> Vec<String> {
        let path = |path: &Option<PathBuf>| path.as_ref().map(|path| path.display().to_string());
        let values = [
            ("server", self.server.clone()),
            ("access_key", Some("ID:SECRET".to_owned())),
            ("ca_cert", path(&self.ca_cert)),
            ("data", path(&self.data)),
            // The URL can hold a password, so a placeholder is shown.
            ("postgres", Some("URL".to_owned())),
            ("postgres_schema", self.postgres_schema.clone()),
        ];
        let given = values.into_iter().filter(|(name, _)| is_flag(name));
        let flag = |(name, value): (&str, Option<_>)| {
            Some([format!("--{}", name.replace('_', "-")), value?])
        };
        given.filter_map(flag).flatten().collect()
    }
}
