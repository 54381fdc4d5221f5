//! The trades, and what each one means for each book.

use fastrand::Rng;
use serde::{Deserialize, Serialize};

use crate::book::Entry;

pub const TRADES: u32 = 2_000;
pub const ACCOUNTS: u32 = 64;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Trade {
    pub id: u32,
    pub account: u32,
    /// Negative for a sale.
    pub shares: i64,
    pub price_cents: i64,
}

pub fn trades(seed: u64) -> impl Iterator<Item = Trade> {
    let mut rng = Rng::with_seed(seed);
    (0..TRADES).map(move |id| Trade {
        id,
        account: rng.u32(..ACCOUNTS),
        shares: rng.i64(1..500) * if rng.bool() { 1 } else { -1 },
        price_cents: rng.i64(9_000..11_000),
    })
}

/// A downstream system that hears of every trade.
#[derive(Clone, Copy)]
pub struct Desk {
    pub name: &'static str,
    amount: fn(&Trade) -> i64,
}

pub const CASH: Desk = Desk { name: "cash", amount: |trade| -trade.shares * trade.price_cents };
const SHARES: Desk = Desk { name: "shares", amount: |trade| trade.shares };
const FEES: Desk = Desk { name: "fees", amount: |trade| 100 + trade.shares.abs() };
pub const DESKS: [Desk; 3] = [CASH, SHARES, FEES];

impl Desk {
    pub fn entry(&self, trade: &Trade) -> Entry {
        Entry { trade: trade.id, account: trade.account, amount: (self.amount)(trade) }
    }
}
