//! The stand-ins for a fact store and a claim. A claim that has outlived its run is resumed.

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use laneq::{Bytes, ClaimOutcome, Fact, FactConfig, FactStats, Result};

use super::Broker;
use crate::harness::Call;
use crate::harness::runs::{Runs, Step};

#[derive(Clone)]
pub struct FactStore {
    runs: Arc<Runs>,
    latest: Arc<Mutex<laneq::FactStore>>,
}

pub struct Claim {
    store: FactStore,
    key: String,
    /// With the number of its run.
    latest: Mutex<(laneq::Claim, u64)>,
}

impl Broker {
    fn adopt_facts(&self, store: laneq::FactStore) -> FactStore {
        let mut state = self.0.state();
        let slot =
            state.fact_stores.entry(store.name().to_owned()).or_insert(Arc::new(store.into()));
        FactStore { runs: self.0.clone(), latest: slot.clone() }
    }

    pub fn create_fact_store<'a>(
        &'a self,
        name: &'a str,
        config: FactConfig,
    ) -> Call<'a, Result<FactStore>> {
        Box::pin(async move {
            let (_step, broker) = self.step();
            Ok(self.adopt_facts(broker.create_fact_store(name, config).await?))
        })
    }

    pub fn fact_store<'a>(&'a self, name: &'a str) -> Call<'a, Result<FactStore>> {
        Box::pin(async move {
            let (_step, broker) = self.step();
            Ok(self.adopt_facts(broker.fact_store(name).await?))
        })
    }

    pub fn fact_store_names(&self) -> Call<'_, Result<Vec<String>>> {
        Box::pin(async move {
            let (_step, broker) = self.step();
            Ok(broker.list_fact_stores().await?.iter().map(|store| store.name().into()).collect())
        })
    }

    pub fn delete_fact_store<'a>(&'a self, name: &'a str) -> Call<'a, Result<()>> {
        Box::pin(async move {
            let (_step, broker) = self.step();
            broker.delete_fact_store(name).await?;
            self.0.state().fact_stores.remove(name);
            Ok(())
        })
    }
}

macro_rules! forward {
    ($($method:ident($($argument:ident: $type:ty),*) -> $output:ty;)*) => {$(
        pub fn $method<'a>(&'a self, $($argument: $type),*) -> Call<'a, Result<$output>> {
            Box::pin(async move {
                let (_step, inner) = self.step().await?;
                inner.$method($($argument),*).await
            })
        }
    )*};
}

impl FactStore {
    async fn step(&self) -> Result<(Step, laneq::FactStore)> {
        Ok((self.runs.step(), self.latest.lock().unwrap().clone()))
    }

    forward! {
        claim(key: &'a str, lock: Duration) -> ClaimOutcome;
        find_claim(key: &'a str, token: u64) -> laneq::Claim;
        get(key: &'a str) -> Option<Fact>;
        stats() -> FactStats;
        config() -> FactConfig;
    }

    /// Locks `key`, which must be free, for 30 seconds.
    pub fn take<'a>(&'a self, key: &'a str) -> Call<'a, Result<Claim>> {
        Box::pin(async move {
            let claim = match self.claim(key, Duration::from_secs(30)).await? {
                ClaimOutcome::Claimed(claim) => claim,
                other => panic!("{key} is not free: {other:?}"),
            };
            let latest = Mutex::new((claim, self.runs.state().run));
            Ok(Claim { store: self.clone(), key: key.into(), latest })
        })
    }

    /// When the lock on `key`, which must have one, ends.
    pub fn locked_until<'a>(&'a self, key: &'a str) -> Call<'a, Result<SystemTime>> {
        Box::pin(async move {
            match self.claim(key, Duration::from_secs(999)).await? {
                ClaimOutcome::InProgress { until, .. } => Ok(until),
                other => panic!("{key} is not in progress: {other:?}"),
            }
        })
    }

    /// `None` unless the key's work is done.
    pub fn result<'a>(&'a self, key: &'a str) -> Call<'a, Result<Option<Bytes>>> {
        Box::pin(async move { Ok(self.get(key).await?.map(|fact| fact.result)) })
    }

    /// The numbers of keys that are completed, in progress and unfinished.
    pub fn counts(&self) -> Call<'_, Result<(u64, u64, u64)>> {
        Box::pin(async move {
            let stats = self.stats().await?;
            Ok((stats.completed, stats.in_progress, stats.unfinished))
        })
    }
}

impl Claim {
    pub(super) async fn step(&self) -> Result<(Step, laneq::Claim)> {
        let (step, store) = self.store.step().await?;
        let run = self.store.runs.state().run;
        if self.latest.lock().unwrap().1 < run {
            let resumed = store.find_claim(&self.key, self.token()).await?;
            *self.latest.lock().unwrap() = (resumed, run);
        }
        Ok((step, self.inner()))
    }

    fn inner(&self) -> laneq::Claim {
        self.latest.lock().unwrap().0.clone()
    }

    forward! {
        extend(lock: Duration) -> ();
        complete(result: impl Into<Bytes> + 'a) -> ();
        release() -> ();
        abandon() -> ();
    }

    pub fn token(&self) -> u64 {
        self.inner().token()
    }

    pub fn earlier_outcome_unknown(&self) -> bool {
        self.inner().earlier_outcome_unknown()
    }

    pub fn deadline(&self) -> SystemTime {
        self.inner().deadline()
    }
}

impl fmt::Debug for FactStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.latest.lock().unwrap().fmt(f)
    }
}

impl fmt::Debug for Claim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner().fmt(f)
    }
}
