fn main() {
    // A macro embeds this folder, but cannot tell cargo to watch it for new files.
    println!("cargo::rerun-if-changed=console/app");
}
