fn main() -> std::process::ExitCode {
    glbd_lab::main()
}
