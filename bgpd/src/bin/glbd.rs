fn main() -> std::process::ExitCode {
    glbd::main()
}
