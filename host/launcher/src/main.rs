//! The launcher runs inside each container of an app that can stand by. It is static, so that it runs in any image.

#[cfg(target_os = "linux")]
mod linux;

fn main() -> std::process::ExitCode {
    #[cfg(target_os = "linux")]
    return linux::main();
    #[cfg(not(target_os = "linux"))]
    {
        eprintln!("ebb-launcher runs only on Linux");
        std::process::ExitCode::FAILURE
    }
}
