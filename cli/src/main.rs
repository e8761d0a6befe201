fn main() -> std::process::ExitCode {
    cadre::main()
}
