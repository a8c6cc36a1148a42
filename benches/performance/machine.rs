//! Pinning to cores, and what `/proc` says about a process.

use std::io::Read;
use std::net::{SocketAddr, TcpListener};
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::support::{entries, read, run};

pub const SERVER_CORE: &str = "0";
pub const CLIENT_CORE: &str = "1";

pub fn description() -> String {
    let cores = std::thread::available_parallelism().unwrap();
    let (cpus, kernel) = (read("/proc/cpuinfo"), read("/proc/sys/kernel/osrelease"));
    let model = cpus.lines().find_map(|line| line.strip_prefix("model name\t: "));
    format!("{cores} cores of {}, Linux {}", model.unwrap_or("an unnamed CPU"), kernel.trim())
}

/// For a server that is not asked which port it was given.
pub fn free_address() -> SocketAddr {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap()
}

/// Runs `job` on one core. The threads and processes that it starts see no other.
pub fn on_core<T: Send>(core: &str, job: impl FnOnce() -> T + Send) -> T {
    let pinned = || {
        let thread = std::fs::read_link("/proc/thread-self").unwrap();
        let mut taskset = Command::new("taskset");
        run(taskset.args(["--cpu-list", "--pid", core]).arg(thread.file_name().unwrap()), "")
            .succeeds();
        job()
    };
    std::thread::scope(|scope| scope.spawn(pinned).join().unwrap())
}

pub fn resident_mib(pid: u32) -> f64 {
    status_mib(pid, "VmRSS:")
}

/// The part that is not pages of the program's own file or its libraries.
pub fn private_mib(pid: u32) -> f64 {
    status_mib(pid, "RssAnon:")
}

pub fn peak_mib(pid: u32) -> f64 {
    status_mib(pid, "VmHWM:")
}

fn status_mib(pid: u32, field: &str) -> f64 {
    let status = read(format!("/proc/{pid}/status"));
    let kib = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    kib.trim_end_matches("kB").trim().parse::<f64>().unwrap() / 1024.0
}

/// What a process's living threads have spent so far.
pub fn cpu_seconds(pid: u32) -> f64 {
    let threads = entries(format!("/proc/{pid}/task")).into_iter();
    let stats = threads.filter_map(|it| std::fs::read_to_string(it.join("schedstat")).ok());
    stats.map(|stat| stat.split(' ').next().unwrap().parse::<f64>().unwrap()).sum::<f64>() / 1e9
}

/// The microseconds of CPU that a process spends on each of the things that `job` counts.
pub fn cpu_micros_each(pid: u32, job: impl FnOnce() -> f64) -> f64 {
    let before = cpu_seconds(pid);
    let count = job();
    (cpu_seconds(pid) - before) / count * 1e6
}

/// A command's seconds of CPU and peak MiB, and the JSON that it prints. They are read while that
/// waits in a full pipe, so it must be longer than 64 KiB.
pub fn cost_of_report(command: &mut Command) -> ([f64; 2], Value) {
    let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
    let (mut stdout, mut report) = (child.stdout.take().unwrap(), vec![0]);
    stdout.read_exact(&mut report).unwrap();
    let figures = [cpu_seconds(child.id()), peak_mib(child.id())];

    stdout.read_to_end(&mut report).unwrap();
    assert!(child.wait().unwrap().success());
    (figures, serde_json::from_slice(&report).unwrap())
}
