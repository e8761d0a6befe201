//! Timing, memory, and how figures are printed.

use std::{
    fs::{self, File},
    io::Write,
    time::{Duration, Instant},
};

use cadre_harness::{Instance, scratch};
use futures::future::join_all;
use reqwest::RequestBuilder;

/// In milliseconds.
#[derive(Default)]
pub(crate) struct Times(Vec<f64>);

impl Times {
    pub(crate) async fn take<T>(&mut self, work: impl Future<Output = T>) -> T {
        let began = Instant::now();
        let result = work.await;
        self.0.push(began.elapsed().as_secs_f64() * 1000.0);
        result
    }

    /// Of `count` requests, one after another.
    pub(crate) async fn add(&mut self, count: usize, request: &RequestBuilder) -> &mut Self {
        for _ in 0..count {
            self.take(send(request)).await;
        }
        self
    }

    pub(crate) fn percentile(&mut self, percent: usize) -> f64 {
        self.0.sort_by(f64::total_cmp);
        self.0[self.0.len() * percent / 100]
    }

    pub(crate) fn longest(&self) -> f64 {
        self.0.iter().copied().fold(0.0, f64::max)
    }

    pub(crate) fn median(&mut self) -> f64 {
        self.percentile(50)
    }
}

/// Only an answer with the model's word in it counts.
pub(crate) async fn send(request: &RequestBuilder) {
    let answer = request
        .try_clone()
        .unwrap()
        .send()
        .await
        .unwrap()
        .text()
        .await
        .unwrap();
    assert!(answer.contains(crate::model::WORD), "{answer}");
}

/// The median of each. They take turns, so that the machine's drift falls on all alike.
pub(crate) async fn side_by_side<const N: usize>(
    requests: [(&RequestBuilder, usize); N],
) -> [f64; N] {
    let mut all = requests.map(|_| Times::default());
    for round in 0..6 {
        for ((request, count), times) in requests.iter().zip(&mut all) {
            times.add(*count, request).await;
            // The first round warms up.
            if round == 0 {
                times.0.clear();
            }
        }
    }
    all.map(|mut times| times.median())
}

pub(crate) async fn per_second(clients: usize, time: Duration, request: &RequestBuilder) -> f64 {
    let began = Instant::now();
    let client = async |_| {
        let mut done = 0.0;
        while began.elapsed() < time {
            send(request).await;
            done += 1.0;
        }
        done
    };
    join_all((0..clients).map(client))
        .await
        .into_iter()
        .sum::<f64>()
        / began.elapsed().as_secs_f64()
}

/// The median time to append 4 KiB and flush it, in milliseconds.
pub(crate) fn flush() -> f64 {
    let mut file = File::create(scratch("flush").join("file")).unwrap();
    let once = |_| {
        let began = Instant::now();
        file.write_all(&[1; 4096])
            .and_then(|()| file.sync_data())
            .unwrap();
        began.elapsed().as_secs_f64() * 1000.0
    };
    Times((0..200).map(once).collect()).median()
}

/// The CPU time that a hypervisor has given to others, and all of it.
pub(crate) fn ticks() -> (f64, f64) {
    let stat = fs::read_to_string("/proc/stat").unwrap();
    let ticks = Vec::from_iter(
        stat.split_whitespace()
            .skip(1)
            .take(8)
            .map(|ticks| ticks.parse::<f64>().unwrap()),
    );
    (ticks[7], ticks.iter().sum())
}

/// A field of `/proc/PID/status`, in MiB.
pub(crate) fn memory(pid: u32, field: &str) -> f64 {
    mebibytes(
        &fs::read_to_string(format!("/proc/{pid}/status")).unwrap(),
        field,
    )
}

/// The MiB that these processes take together. A page that several share counts once.
pub(crate) fn proportional(pids: impl IntoIterator<Item = u32>) -> f64 {
    let read = |pid| match fs::read_to_string(format!("/proc/{pid}/smaps_rollup")) {
        Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => {
            panic!("an agent hides its memory from its own user; run this benchmark as root")
        }
        // The process may have ended.
        rollup => rollup.ok(),
    };
    let rollups = pids.into_iter().filter_map(read);
    rollups.map(|rollup| mebibytes(&rollup, "Pss")).sum()
}

fn mebibytes(status: &str, field: &str) -> f64 {
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix(field)?.strip_prefix(':'))
        .unwrap();
    line.trim().trim_end_matches(" kB").parse::<f64>().unwrap() / 1024.0
}

pub(crate) const AGENT: &str = "agent --confine";
pub(crate) const CONTROLLER: &str = "cadre controller";
pub(crate) const GATEWAY: &str = "cadre gateway";
pub(crate) const POSTGRES: &str = "postgres";

/// Returns the processes whose command line has this text.
pub(crate) fn pids(up: &Instance, command: &str) -> Vec<u32> {
    let processes = up.process.lock().descendants().into_iter();
    let named = processes.filter(|(_, about)| about.contains(command));
    named
        .map(|(pid, _)| pid.as_raw_pid().unsigned_abs())
        .collect()
}

/// Returns the milliseconds of CPU that those processes have used so far.
pub(crate) fn cpu(up: &Instance, command: &str) -> f64 {
    let ticks = |pid| {
        let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
        let times = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(2);
        times
            .map(|time| time.parse::<f64>().ok())
            .sum::<Option<f64>>()
    };
    10.0 * pids(up, command).into_iter().filter_map(ticks).sum::<f64>()
}

pub(crate) fn pid(up: &Instance, command: &str) -> u32 {
    pids(up, command)[0]
}

pub(crate) fn resident(up: &Instance, command: &str) -> f64 {
    memory(pid(up, command), "VmRSS")
}

/// The sum of the series whose names begin with `name`.
pub(crate) async fn counter(up: &Instance, port: &str, name: &str) -> u64 {
    let metrics = up.metrics(port).await;
    metrics
        .lines()
        .filter(|line| line.starts_with(name))
        .map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap())
        .sum()
}

pub(crate) enum Target {
    AtLeast(f64),
    AtMost(f64),
}

pub(crate) fn report(what: &str, figures: impl std::fmt::Display, value: f64, target: Target) {
    let (words, bound, holds) = match target {
        Target::AtLeast(bound) => ("at least", bound, value >= bound),
        Target::AtMost(bound) => ("at most", bound, value <= bound),
    };
    println!(
        "  {what}: {figures} => {value:.2}, {words} {bound}: {}",
        if holds { "holds" } else { "MISSED" }
    );
}
