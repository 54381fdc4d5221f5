//! The engine against a reference model. The fuzz targets mount the first three modules too.

mod cases;
mod driver;
mod reference;

mod properties;
mod regressions;
