//! Sends a share of the feed, at least once, and often more.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use fastrand::Rng;
use laneq::{Broker, Message, Queue};
use tokio::time::sleep;

use crate::Result;
use crate::events::Event;
use crate::feed::{self, Trade};
use crate::service::WINDOW;

pub const PRODUCERS: u32 = 8;
/// After a kill, a producer sends up to this many trades again.
const BOOKMARK_EVERY: usize = 10;

pub struct Producer {
    number: u32,
    broker: Broker,
    queues: Vec<Queue>,
    bookmark: PathBuf,
}

impl Producer {
    pub fn new(number: u32, broker: &Broker, queues: &[Queue], directory: &Path) -> Self {
        let bookmark = directory.join(format!("producer-{number}"));
        Self { number, broker: broker.clone(), queues: queues.to_vec(), bookmark }
    }

    pub async fn run(self, seed: u64) -> Result<()> {
        // Each account has one producer, so its trades are first sent in order.
        let is_mine = |trade: &Trade| trade.account % PRODUCERS == self.number;
        let trades = Vec::from_iter(feed::trades(seed).filter(is_mine));
        let mut rng = Rng::with_seed(seed ^ u64::from(self.number) << 32);
        for (index, trade) in trades.iter().enumerate().skip(self.read_bookmark()?) {
            self.send(trade).await?;
            match rng.u32(..100) {
                // As if the reply had been lost.
                0..10 => self.repeat(trade).await?,
                // As if it had sat in a retry queue.
                10..15 => self.repeat(&trades[rng.usize(..=index)]).await?,
                _ => sleep(Duration::from_millis(rng.u64(..5))).await,
            }
            if index.is_multiple_of(BOOKMARK_EVERY) {
                self.write_bookmark(index + 1)?;
            }
        }
        // However fast the machine is, this one comes too late for the window.
        sleep(WINDOW * 2).await;
        self.repeat(&trades[0]).await
    }

    /// Sends to every desk or to none. Returns whether the window dropped it.
    async fn send(&self, trade: &Trade) -> Result<bool> {
        let message = Message::json(trade)?
            .group(format!("account-{}", trade.account))
            .dedup_id(format!("trade-{}", trade.id));
        let mut transaction = self.broker.transaction();
        for queue in &self.queues {
            transaction = transaction.send(queue, message.clone());
        }
        Ok(transaction.commit().await?.iter().all(|sent| sent.is_duplicate()))
    }

    async fn repeat(&self, trade: &Trade) -> Result<()> {
        let event = if self.send(trade).await? { Event::PromptRetry } else { Event::LateRetry };
        event.report();
        Ok(())
    }

    fn read_bookmark(&self) -> Result<usize> {
        if !self.bookmark.try_exists()? {
            return Ok(0);
        }
        Ok(fs::read_to_string(&self.bookmark)?.parse()?)
    }

    /// By a rename, so that a kill leaves the old one or the new.
    fn write_bookmark(&self, sent: usize) -> io::Result<()> {
        let draft = self.bookmark.with_extension("new");
        fs::write(&draft, sent.to_string())?;
        fs::rename(draft, &self.bookmark)
    }
}
