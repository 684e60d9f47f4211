//! The `leasekit` command.

fn main() -> std::process::ExitCode {
    // This link still works after an upgrade has replaced the file.
    let itself = if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { std::env::current_exe() };
    leasekit_cli::run(std::env::args_os().collect(), vec![itself.unwrap_or_else(|_| "leasekit".into()).into()])
}
