fn main() {
    // `include_dir!` does not tell cargo of a file that is added.
    println!("cargo::rerun-if-changed=../../plugins/sdk/src");
    println!("cargo::rerun-if-changed=../../wit");
}
