//! What is wrong with the database, or with this process's timers.

use std::time::Duration;

use super::database::Number;
use super::store::PgStore;
use crate::error::{Error, Result};
use crate::rules::snapshot::OldSnapshot;

/// A round of maintenance gets somewhere once a second, so this is several that have not.
const TIMERS_STALLED: Duration = Duration::from_secs(5);

impl PgStore {
    /// Checks that the timers run, and with any round trip that the database answers.
    pub(crate) async fn check_health(&self) -> Result<()> {
        self.check_open()?;
        let (waited, failure) = self.rounds.lock().last_progress();
        if self.timers.polls() && waited > TIMERS_STALLED {
            let cause =
                format!("no lease or delay has been ended for {} seconds", waited.as_secs());
            return Err(failure.unwrap_or_else(|| Error::unavailable(cause)));
        }
        self.list_fact_stores().await.map(drop)
    }

    /// The session that holds back the removal of dead rows the most. A session with no database is
    /// a standby's, and one with no user is the server's own, which holds nothing back.
    pub(crate) async fn oldest_snapshot(&self) -> Result<Option<OldSnapshot>> {
        let find = self.transact([], async |txn| {
            let oldest = query!(
                "SELECT pid, application_name,
                        greatest(age(backend_xmin), age(backend_xid), 0)::int8 AS transactions,
                        greatest(date_part('epoch', clock_timestamp() - xact_start), 0)::int8,
                        xact_start IS NOT NULL
                 FROM pg_stat_activity
                 WHERE coalesce(datname = current_database(), true) AND usesysid IS NOT NULL
                 ORDER BY transactions DESC LIMIT 1"
            );
            let Some(row) = txn.rows(oldest).await?.pop() else { return Ok(None) };
            let (Number(transactions), Number(seconds)) = (row.get(2)?, row.get(3)?);
            Ok(Some(OldSnapshot {
                process: row.get(0)?,
                application: row.get::<Option<_>>(1)?.unwrap_or_default(),
                transactions,
                age: row.get::<bool>(4)?.then(|| Duration::from_secs(seconds)),
            }))
        });
        find.await
    }
}
