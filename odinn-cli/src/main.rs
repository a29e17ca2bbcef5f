fn main() -> std::process::ExitCode {
    odinn_cli::main()
}
