//! Listing, creating, configuring and deleting a queue.

use laneq::{Error, MessageCounts, PoisonPolicy, Queue, QueueConfig};

use super::api::{self, Changes, Code};
use super::operations::{Perform, seconds};
use super::problem::Result;
use super::{Admin, views};
use crate::config::update_config;
use crate::sqs::quote;

impl Perform for api::ListQueues {
    async fn perform(self, admin: &Admin) -> Result<api::QueueList> {
        if let Some(name) = self.queue {
            return Ok(api::QueueList {
                queues: vec![listed(&admin.broker.queue(&name).await?).await?],
            });
        }
        let mut queues = Vec::new();
        for queue in admin.broker.list_queues().await? {
            match listed(&queue).await {
                Err(Error::QueueDeleted) => {}
                listed => queues.push(listed?),
            }
        }
        Ok(api::QueueList { queues })
    }
}

async fn listed(queue: &Queue) -> laneq::Result<api::ListedQueue> {
    let MessageCounts { visible, in_flight, delayed, scheduled, .. } = queue.counts().await?;
    Ok(api::ListedQueue {
        name: queue.name().into(),
        settings: views::settings(&queue.config().await?),
        stats: api::MessageCounts { visible, in_flight, delayed, scheduled },
    })
}

impl Perform for api::GetSettings {
    async fn perform(self, admin: &Admin) -> Result<api::Settings> {
        Ok(views::settings(&admin.broker.queue(&self.queue).await?.config().await?))
    }
}

impl Perform for api::Create {
    async fn perform(self, admin: &Admin) -> Result<api::Settings> {
        let defaults = match self.kind.as_deref() {
            None | Some("fifo") => QueueConfig::fifo(),
            Some("standard") if self.queue.ends_with(".fifo") => {
                let message = "a name that ends in .fifo promises order, which a standard queue \
                               does not keep; choose another";
                return Err(Code::Invalid.because(message));
            }
            Some("standard") => QueueConfig::standard(),
            Some(_) => return Err(Code::Invalid.because("invalid kind; use fifo or standard")),
        };
        let config = self.settings.apply(defaults)?.into_defaults();
        let is_as_asked = match admin.broker.create_queue(&self.queue, config.clone()).await {
            Err(Error::WrongKind { .. }) => false,
            queue => queue?.config().await? == config,
        };
        if !is_as_asked {
            return Err(Code::Conflict.because(format!(
                "{} exists with other settings; `laneq configure` changes them",
                quote(&self.queue)
            )));
        }
        Ok(views::settings(&config))
    }
}

impl Perform for api::Configure {
    async fn perform(self, admin: &Admin) -> Result<api::Settings> {
        let queue = admin.broker.queue(&self.queue).await?;
        self.settings.apply_to(&queue).await?;
        Ok(views::settings(&queue.config().await?))
    }
}

impl Perform for api::Delete {
    async fn perform(self, admin: &Admin) -> Result<api::Count> {
        let count = admin.broker.queue(&self.queue).await?.counts().await?.messages();
        admin.broker.delete_queue(&self.queue).await?;
        Ok(api::Count { count })
    }
}

impl Changes {
    pub(crate) async fn apply_to(&self, queue: &Queue) -> Result<()> {
        update_config(queue, |config| self.apply(config)).await
    }

    fn apply(&self, mut config: QueueConfig) -> Result<QueueConfig> {
        macro_rules! set {
            ($($setter:ident = $value:expr;)*) => {$(
                if let Some(value) = $value {
                    config = config.$setter(value);
                }
            )*};
        }
        let time = |field, given: Option<f64>| given.map(|s| seconds(field, s)).transpose();
        let time_or_off =
            |field, given: Option<Option<f64>>| given.map(|s| time(field, s)).transpose();
        let time_or_zero =
            |field, given: Option<Option<f64>>| time(field, given.map(Option::unwrap_or_default));
        let defaults = config.get_tenant_defaults().clone();
        set! {
            poison_policy = self.poison_policy(config.get_poison_policy())?;
            visibility_timeout = time_or_off("visibility timeout", self.visibility_timeout_seconds)?;
            retention = time_or_off("retention", self.retention_seconds)?;
            delay = time_or_zero("delay", self.delay_seconds)?;
            dedup_window = time_or_zero("deduplication window", self.dedup_window_seconds)?;
            keep_history = time_or_zero("length of history", self.keep_history_seconds)?;
            content_dedup = self.content_dedup;
            require_dedup_id = self.require_dedup_id;
            dead_letter_expired = self.dead_letter_expired;
            tenant_defaults = self.tenant_defaults.as_ref().map(|new| new.apply(defaults)).transpose()?;
            max_body_bytes = self.max_body_bytes;
            max_backlog_bytes = self.max_backlog_bytes;
            max_group_bytes = self.max_group_bytes;
            max_window_bytes = self.max_window_bytes;
            max_history_bytes = self.max_history_bytes;
        }
        Ok(match &self.dead_letter_queue {
            Some(Some(name)) => config.dead_letter_queue(name),
            Some(None) => config.without_dead_letter_queue(),
            None => config,
        })
    }

    fn poison_policy(&self, now: PoisonPolicy) -> Result<Option<PoisonPolicy>> {
        Ok(match (self.hold_after, self.dead_letter_after, now) {
            (Some(Some(_)), Some(Some(_)), _) => {
                let message = "a message that keeps failing is held or dead-lettered; choose one";
                return Err(Code::Invalid.because(message));
            }
            (Some(Some(attempts)), ..) => Some(PoisonPolicy::HoldAfter(attempts)),
            (_, Some(Some(attempts)), _) => Some(PoisonPolicy::DeadLetterAfter(attempts)),
            (Some(None), _, PoisonPolicy::HoldAfter(_))
            | (_, Some(None), PoisonPolicy::DeadLetterAfter(_)) => Some(PoisonPolicy::Retry),
            _ => None,
        })
    }
}
