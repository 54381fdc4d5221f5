//! The engine against a reference model. The fuzz targets mount the first group of modules too.

mod cases;
mod crash;
mod driver;
mod recovery;
mod reference;
#[path = "../sim_disk/mod.rs"]
mod sim_disk;

mod crash_regressions;
mod crashes;
mod properties;
mod regressions;
