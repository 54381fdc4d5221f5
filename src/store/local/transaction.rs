//! A transaction on engines and a ledger.

use super::LocalStore;
use crate::engine::commit;
use crate::error::{Error, Limit, Result};
use crate::store::TransactionParts;
use crate::types::id::Sent;

impl LocalStore {
    pub(crate) async fn commit(&self, parts: TransactionParts<'_>) -> Result<Vec<Sent>> {
        self.registry.check_open()?;
        let committed = match attempt(&parts) {
            // The first attempt has freed the keys that had expired.
            Err(Error::Full { limit: Limit::Window, .. }) => attempt(&parts),
            committed => committed,
        };
        self.confirm(committed).await
    }
}

fn attempt(parts: &TransactionParts<'_>) -> Result<Vec<Sent>> {
    let sends = parts.sends.iter().map(|(queue, message)| queue.local()?.prepare_send(message));
    let sends = sends.collect::<Result<Vec<_>>>()?;
    let ack = parts.ack.map(|(queue, receipt)| queue.local()?.engine.grant_to_commit(receipt));
    let ack = ack.transpose()?;
    let fact = match parts.fact {
        Some((facts, claim, result)) => {
            Some((facts.local()?.0.pin(claim.key, claim.token)?, result))
        }
        None => None,
    };
    commit(ack.as_ref(), &sends, || {
        if let Some((pinned, result)) = fact {
            pinned.complete(result);
        }
    })
}
