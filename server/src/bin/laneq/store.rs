//! Where `laneq serve` keeps its queues.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use laneq::Broker;

use super::Options;

const DEFAULT_DIRECTORY: &str = "laneq-data";
const DEFAULT_SCHEMA: &str = "laneq";

pub(super) enum Store {
    Memory,
    Directory(PathBuf),
    Postgres { url: String, schema: String },
}

/// Such a path can hold a password, so it must be neither made nor shown.
pub(super) fn is_url(path: &Path) -> bool {
    path.to_string_lossy().contains("://")
}

impl Store {
    pub(super) fn chosen_by(options: &Options) -> Result<Self> {
        let schema = options.postgres_schema.clone().unwrap_or(DEFAULT_SCHEMA.into());
        match (options.memory == Some(true), &options.data, &options.postgres) {
            (false, None, None) if options.postgres_schema.is_some() => {
                bail!("--postgres-schema is set without --postgres; give the database's URL")
            }
            (false, None, None) => Ok(Self::Directory(DEFAULT_DIRECTORY.into())),
            (true, None, None) => Ok(Self::Memory),
            (false, Some(data), None) if data.as_os_str().is_empty() => {
                bail!("data is empty; name a directory")
            }
            (false, None, Some(url)) if url.is_empty() => bail!("postgres is empty; give a URL"),
            (false, Some(data), _) if is_url(data) => bail!("data is a URL; give it to --postgres"),
            (false, Some(data), None) => Ok(Self::Directory(data.clone())),
            (false, None, Some(url)) => Ok(Self::Postgres { url: url.clone(), schema }),
            (true, Some(_), _) => bail!("--memory and --data are both set; choose one"),
            _ => bail!("--postgres is set with --memory or --data; choose one"),
        }
    }

    /// With the words for where that is. A URL can hold a password, so it is not among them.
    pub(super) async fn open(&self) -> Result<(Broker, String)> {
        Ok(match self {
            Self::Memory => (Broker::memory(), "in memory".to_owned()),
            Self::Directory(directory) => {
                let broker = Broker::builder().keep_leases(true).open(directory).await?;
                (broker, format!("in {:?}", std::path::absolute(directory)?))
            }
            Self::Postgres { url, schema } => {
                let broker = Broker::builder().schema(schema).connect(url).await?;
                (broker, format!("in the PostgreSQL schema {schema:?}"))
            }
        })
    }
}
