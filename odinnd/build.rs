fn main() {
    // Macros embed these folders, but cannot tell cargo to watch them for new files.
    println!("cargo::rerun-if-changed=../migrations");
    println!("cargo::rerun-if-changed=../console/app");
}
