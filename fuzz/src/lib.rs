//! The reference model and its driver, shared with the seeded tests in `tests/model`.

#[path = "../../tests/model/cases/mod.rs"]
pub mod cases;
#[path = "../../tests/model/driver/mod.rs"]
pub mod driver;
#[path = "../../tests/model/reference/mod.rs"]
pub mod reference;
