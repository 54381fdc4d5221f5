//! Leaves out the unit tests of the mounted files, since loom's types work only inside a model.

fn main() {
    println!("cargo::rustc-cfg=loom");
}
