//! A report through the `metrics` crate.

use metrics::{Label, counter, describe_counter, describe_gauge, gauge};

use super::Report;
use super::metrics::{Family, Number, Series};

impl Report {
    /// Gives the series of [`to_prometheus`](Self::to_prometheus) to the recorder of the
    /// [`metrics`](https://docs.rs/metrics/0.25) crate. It needs the feature `metrics`.
    ///
    /// Call it every few seconds, or before each scrape. A histogram arrives as its `_bucket`, `_sum`
    /// and `_count` series, so that sends and acks never pay for a recorder. A recorder keeps the
    /// last values of a deleted queue until its own idle timeout.
    ///
    /// ```
    /// # laneq::blocking::wait(async {
    /// # let broker = laneq::Broker::memory();
    /// broker.report().await?.record_metrics();
    /// # Ok::<(), laneq::Error>(()) }).unwrap();
    /// ```
    pub fn record_metrics(&self) {
        for Family { name, help, values } in self.families() {
            for (labels, value) in values {
                for Series { suffix, bound, number } in value.series() {
                    let own = labels.iter().map(|(name, text)| Label::new(*name, text.to_string()));
                    let bound = bound.map(|bound| Label::new("le", bound));
                    let labels = Vec::from_iter(own.chain(bound));
                    let name = format!("{name}{suffix}");
                    match number {
                        Number::Count(count) => {
                            describe_counter!(name.clone(), help);
                            counter!(name, labels).absolute(count);
                        }
                        Number::Level(level) => {
                            describe_gauge!(name.clone(), help);
                            gauge!(name, labels).set(level);
                        }
                    }
                }
            }
        }
    }
}
