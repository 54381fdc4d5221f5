//! Hearing of the ready groups of other processes, by `LISTEN`, or where that cannot be, by polling.
//!
//! A notification wakes every session that listens, so a process listens only while it has receivers
//! that wait.

use std::time::Duration;

use futures_lite::FutureExt;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::database::{Address, Pool, Session};
use super::store::PgStore;
use super::txn::Txn;
use super::waiters::Notification;
use crate::error::{Error, Result};

/// The time between two checks for messages, while the process cannot listen.
const MESSAGE_POLL: Duration = Duration::from_millis(333);
/// A process stops listening once no receiver has waited for this long.
const LISTEN_LINGER: Duration = Duration::from_secs(1);
/// The listener tests its connection after this many of those periods.
const PING_EVERY: u32 = 10;
/// This is longer than the pool's own pause, so that calls get a connection that comes free.
const RECONNECT_DELAY: Duration = Duration::from_secs(5);

impl PgStore {
    /// Wakes receivers for what other processes do, until the store's thread ends. Where it cannot
    /// listen, it polls.
    pub(super) async fn listen(&self) {
        loop {
            self.until_a_receiver_waits().await;
            let mut session = self.connect_listener().or(self.poll_for_waiters()).await;
            let starved = async {
                self.pool.starved().await;
                Err(Error::unavailable("calls need the connection"))
            };
            let listened = self.listen_on(&mut session).or(starved).await;
            drop(session);
            if let Err(cause) = listened {
                tracing::debug!(target: "laneq", %cause, "wake-ups are polled for until this is over");
                sleep(RECONNECT_DELAY).or(self.poll_for_waiters()).await;
            }
        }
    }

    /// Never returns.
    async fn poll_for_waiters<T>(&self) -> T {
        let poll = async |txn: &mut Txn<'_>| {
            let [found] = txn.exchange([self.find_work_for_waiters()]).await?;
            self.wake_found(&found)
        };
        loop {
            sleep(MESSAGE_POLL).await;
            self.until_a_receiver_waits().await;
            // The maintenance round logs an outage.
            _ = self.try_transaction(&[], &poll).await;
        }
    }

    /// Refuses a `listen_url` that could not work, which would otherwise show only as slow wake-ups.
    pub(super) async fn check_listen_address(&self) -> Result<()> {
        let Some(address) = &self.listen_address else { return Ok(()) };
        match self.probe(address).await {
            Ok(None) => Ok(()),
            Ok(Some(remedy)) => Err(Error::invalid("listen_url", "(not shown)", remedy)),
            Err(cause) if cause.is_outage() => {
                tracing::warn!(target: "laneq", %cause, "wake-ups are polled for until listen_url works");
                Ok(())
            }
            Err(refusal) => Err(refusal),
        }
    }

    /// Returns what is wrong with listening at `address`.
    async fn probe(&self, address: &Address) -> Result<Option<&'static str>> {
        let connect = async || address.connect().await.map_err(|refusal| refusal.error);
        let (own, listener) = (self.pool.get().await?, connect().await?);
        let ((database, _), (listeners, process)) =
            (identify(&own).await?, identify(&listener).await?);
        own.put_back();
        if database != listeners {
            return Ok(Some(
                "it leads to another database or server, so give that of the main URL",
            ));
        }
        // In transaction mode a client changes sessions, or another client gets its session.
        let shares_sessions = listener.is_pooled
            && (identify(&listener).await?.1 != process
                || identify(&connect().await?).await?.1 == process
                || identify(&listener).await?.1 != process);
        Ok(shares_sessions
            .then_some("it leads to a pooler in transaction mode, so give a direct URL"))
    }

    /// A pooler in transaction mode would deliver notifications to whichever client had the session.
    /// No test is sure to tell one from a pooler in session mode, so only `listen_url` may lead to one.
    async fn connect_listener(&self) -> Session {
        loop {
            let direct = (!self.pool.is_behind_pooler()).then_some(&*self.pool.address);
            if let Some(address) = self.listen_address.as_ref().or(direct) {
                match address.connect().await {
                    Ok(session) if session.is_pooled && self.listen_address.is_none() => {}
                    Ok(session) => return session,
                    Err(refusal) => {
                        let cause = refusal.error;
                        tracing::debug!(target: "laneq", %cause, "wake-ups are polled for");
                    }
                }
            }
            sleep(RECONNECT_DELAY).await;
            self.until_a_receiver_waits().await;
        }
    }

    async fn listen_on(&self, session: &mut Session) -> Result<()> {
        let listen = format!("LISTEN \"{}\"", self.schema.name);
        loop {
            session.run_script(&listen).await?;
            // A receiver may have missed a message while nothing listened.
            self.known_queues().iter().for_each(|queue| queue.on_notify(Notification::ready(1)));
            for period in 1_u32.. {
                self.forward_notifications(session).await?;
                if !self.has_had_a_waiter() {
                    break;
                } else if period % PING_EVERY == 0 {
                    session.run_script("").await?;
                }
            }
            session.run_script("UNLISTEN *").await?;
            if timeout(Pool::IDLE_TIMEOUT, self.until_a_receiver_waits()).await.is_err() {
                return Ok(());
            }
        }
    }

    async fn forward_notifications(&self, session: &mut Session) -> Result<()> {
        let end = Instant::now() + LISTEN_LINGER;
        while let Ok(payload) = timeout_at(end, session.notifications.recv()).await {
            let payload = payload.ok_or_else(|| Error::unavailable("the connection has closed"))?;
            if let Some((queue, notification)) = self.outbox.parse(&payload) {
                self.on_notify(queue, notification);
            }
        }
        Ok(())
    }
}

/// Returns what tells a session's database from any other, and the ID of its process.
async fn identify(session: &Session) -> Result<(String, i32)> {
    let identity = query!(
        "SELECT current_database() || ' ' || extract(epoch FROM pg_postmaster_start_time()),
                pg_backend_pid()"
    );
    let row = session.run_query(identity).await?.pop();
    let identity = row.and_then(|row| row.get(0).ok().zip(row.get(1).ok()));
    identity.ok_or_else(|| Error::impossible("a query returned no row"))
}
