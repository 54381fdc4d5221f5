//! Compares a book with the feed. It trusts nothing that the broker or the child says.

use std::fmt;
use std::path::Path;

use crate::Result;
use crate::book::{self, Book, Entry};
use crate::feed::{self, ACCOUNTS, Desk};

pub struct Audit {
    desk: Desk,
    entries: usize,
    wrong_balances: u32,
    /// Accounts that do not have each of their trades once and in order, whatever their balance.
    wrong_statements: u32,
}

impl Audit {
    pub fn of(directory: &Path, desk: Desk, seed: u64) -> Result<Self> {
        let booked = book::read(&Book::path(directory, desk.name))?;
        let due = Vec::from_iter(feed::trades(seed).map(|trade| desk.entry(&trade)));
        let mut audit =
            Self { desk, entries: booked.len(), wrong_balances: 0, wrong_statements: 0 };
        for account in 0..ACCOUNTS {
            let (booked, due) = (statement(&booked, account), statement(&due, account));
            audit.wrong_balances += u32::from(balance(&booked) != balance(&due));
            audit.wrong_statements += u32::from(booked != due);
        }
        Ok(audit)
    }

    pub fn passed(&self) -> bool {
        self.wrong_statements == 0
    }
}

fn statement(entries: &[Entry], account: u32) -> Vec<Entry> {
    entries.iter().copied().filter(|entry| entry.account == account).collect()
}

fn balance(statement: &[Entry]) -> i64 {
    statement.iter().map(|entry| entry.amount).sum()
}

impl fmt::Display for Audit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { desk, entries, wrong_balances, wrong_statements } = self;
        write!(f, "{entries:>7} entries in the {} book: ", desk.name)?;
        if self.passed() {
            return write!(f, "all {ACCOUNTS} balances are exact");
        }
        write!(f, "{wrong_balances} balances and {wrong_statements} statements are WRONG")
    }
}
