//! Transactions: the ordinary calls on a copy of the model, which is kept only if all succeed.

use super::{Accepted, Answer, Claim, Letter, Model, QueueNo, Step, Ticket, Verdict, require};

#[derive(Clone, Debug, Default)]
pub struct Commit {
    /// Each with the queue that it is given to.
    pub acks: Vec<(QueueNo, Claim)>,
    pub facts: Vec<(Ticket, Step)>,
    pub sends: Vec<(QueueNo, Letter)>,
}

impl Model {
    pub fn commit(&mut self, Commit { acks, facts, sends }: &Commit) -> Answer<Vec<Accepted>> {
        require(acks.len() <= 1, "number of acks in a transaction")?;
        require(facts.len() <= 1, "number of facts in a transaction")?;
        facts.iter().try_for_each(|(_, step)| Self::check_step(step))?;
        self.check_open()?;
        for (queue, letter) in sends {
            self.queues[*queue].check_letter(letter)?;
        }
        let now = self.now;
        for &(queue, claim) in acks {
            self.alive(queue)?;
            require(claim.queue == queue, "receipt")?;
            self.queues[queue].require_message(claim, now)?;
        }
        let mut after = self.clone();
        facts.iter().try_for_each(|(ticket, step)| after.use_claim(ticket, step))?;
        // Before the ack, whose room is not free until the commit is over.
        let sent = sends.iter().map(|(queue, letter)| after.send(*queue, letter));
        let sent = sent.collect::<Answer<_>>()?;
        for &(queue, claim) in acks {
            self.queues[queue].require_live_lease(claim, now)?;
            after.settle(queue, claim, &Verdict::Ack)?;
        }
        *self = after;
        Ok(sent)
    }
}
