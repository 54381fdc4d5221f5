//! What fair turns allow. The rules name no order of tenants, so this only bounds it.

use std::collections::BTreeMap;

/// For each tenant and each rival, the turns taken while both could take one without a break.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Turns(BTreeMap<(String, String), Score>);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Score {
    own: u32,
    rival: u32,
    /// The tenant's turns since the rival's last.
    in_a_row: u32,
}

impl Turns {
    /// Forgets the tenants that have stopped contending, so that they save up nothing.
    pub fn keep_only(&mut self, contenders: &[String]) {
        self.0.retain(|(own, rival), _| contenders.contains(own) && contenders.contains(rival));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// A tenant takes at most its weight in turns while a rival waits, and is never more than one
    /// round ahead. Without the second rule, a high weight could go unused.
    pub fn is_fair(&self, tenant: &str, weight: impl Fn(&str) -> u32) -> bool {
        self.0.iter().filter(|((own, _), _)| own == tenant).all(|((_, rival), score)| {
            let (own_weight, rival_weight) = (weight(tenant), weight(rival));
            score.in_a_row < own_weight
                && (score.own + 1) * rival_weight <= (score.rival + rival_weight) * own_weight
        })
    }

    /// Returns the most turns that the tenant has now taken in a row, and in all, against a rival.
    pub fn take(&mut self, tenant: &str, contenders: &[String]) -> (u32, u32) {
        let (mut in_a_row, mut in_all) = (0, 0);
        for rival in contenders.iter().filter(|rival| *rival != tenant) {
            let theirs = self.0.entry((rival.clone(), tenant.to_owned())).or_default();
            (theirs.rival, theirs.in_a_row) = (theirs.rival + 1, 0);
            let own = self.0.entry((tenant.to_owned(), rival.clone())).or_default();
            (own.own, own.in_a_row) = (own.own + 1, own.in_a_row + 1);
            (in_a_row, in_all) = (in_a_row.max(own.in_a_row), in_all.max(own.own));
        }
        (in_a_row, in_all)
    }
}

#[test]
fn only_turns_in_proportion_to_the_weights_are_fair() {
    let is_fair = |order: &str| {
        let (mut turns, both) = (Turns::default(), ["a", "b"].map(String::from));
        order.chars().map(String::from).all(|tenant| {
            let is_fair = turns.is_fair(&tenant, |name| if name == "a" { 2 } else { 1 });
            turns.take(&tenant, &both);
            is_fair
        })
    };
    assert!(is_fair("aabaabaab") && is_fair("abaabaaba") && is_fair("baabaab"));
    assert!(!is_fair("aaab") && !is_fair("aabb") && !is_fair("abababab"));
}
