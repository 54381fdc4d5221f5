//! Everything from a URL to an open connection, by the rules of libpq.

mod address;
mod handshake;
mod hosts;
mod refusal;
mod session;
mod settings;
mod socket;
#[cfg(test)]
mod tests;
mod tls;
mod wire;

pub(crate) use self::address::Address;
pub(crate) use self::refusal::Refusal;
pub(crate) use self::session::Session;
