//! Why a server did not start.

use std::fmt::Display;
use std::io;
use std::net::SocketAddr;

/// Why a [`Server`](crate::Server) did not start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting cannot be used.
    #[error("invalid {name}: {value}; {remedy}")]
    #[non_exhaustive]
    Setting {
        /// The setting, as the command line spells it.
        name: &'static str,
        /// The value that was given. It is never a secret.
        value: String,
        /// What would be accepted.
        remedy: String,
    },

    /// Other machines could reach the address, and nothing would keep them out.
    #[error(
        "anyone who can reach {address} could read and delete every message; give an access key \
         (--access-key), or say that this is meant (--allow-anonymous)"
    )]
    #[non_exhaustive]
    Unprotected {
        /// The address that the server was to listen on.
        address: SocketAddr,
    },

    /// The operating system refused the address.
    #[error("could not listen on {address}: {cause}; choose another address (--listen)")]
    #[non_exhaustive]
    Listen {
        /// The address that the server was to listen on.
        address: SocketAddr,
        /// What the system said.
        #[source]
        cause: io::Error,
    },

    /// SQS would refuse a declared queue.
    #[error("could not declare the queue {name:?}: {cause}")]
    #[non_exhaustive]
    Queue {
        /// The queue.
        name: String,
        /// What a client would have been told.
        cause: String,
    },

    /// The broker failed.
    #[error(transparent)]
    Broker(#[from] laneq::Error),
}

impl Error {
    pub(crate) fn setting(name: &'static str, value: impl Display, remedy: &str) -> Self {
        Self::Setting { name, value: value.to_string(), remedy: remedy.to_owned() }
    }
}
