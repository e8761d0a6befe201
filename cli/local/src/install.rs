//! Programs that `PATH` lacks come from conda-forge, into a cache that all instances share.

use std::{
    env,
    fs::{self, File},
    io::IsTerminal,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use rattler::{
    install::{IndicatifReporter, Installer},
    package_cache::PackageCache,
};
use rattler_conda_types::{Channel, MatchSpec, ParseStrictness, Subdir};
use rattler_repodata_gateway::Gateway;
use rattler_solve::{SolverImpl, SolverTask, resolvo::Solver};
use rattler_virtual_packages::{VirtualPackageOverrides, VirtualPackages};

const CHANNEL: &str = "https://conda.anaconda.org/conda-forge";

pub(crate) struct Programs {
    pub(crate) cache: PathBuf,
    pub(crate) http: reqwest::Client,
    repodata: Gateway,
}

pub(crate) fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

pub(crate) fn variable(name: &str) -> Option<String> {
    env::var(name)
        .ok()
        .map(|value| value.trim().to_owned())
        .filter(|value| !value.is_empty())
}

/// Returns the paths of `names`, if all of them are on `PATH`.
pub(crate) fn on_path<const N: usize>(names: [&str; N]) -> Option<[PathBuf; N]> {
    let found: Option<Vec<_>> = names.iter().map(|name| which::which(name).ok()).collect();
    found?.try_into().ok()
}

impl Programs {
    pub(crate) fn new() -> Result<Self> {
        // PostgreSQL will not run as root, and its user cannot read root's home.
        let usual = || {
            if is_root() {
                Some("/var/cache/cadre".into())
            } else {
                Some(dirs::cache_dir()?.join("cadre"))
            }
        };
        let cache = variable("CADRE_CACHE")
            .map(PathBuf::from)
            .or_else(usual)
            .context("set CADRE_CACHE to a folder for downloads")?;
        let cache = std::path::absolute(cache)?;
        let timeout = Duration::from_secs(60);
        let http = reqwest::Client::builder()
            .no_gzip()
            .connect_timeout(timeout / 4)
            .read_timeout(timeout)
            .build()?;
        let repodata = Gateway::builder()
            .with_client(http.clone())
            .with_cache_dir(cache.join("repodata"))
            .finish();
        Ok(Self {
            cache,
            http,
            repodata,
        })
    }

    /// Finds `names` on `PATH`, or else installs them from the conda `package`.
    pub(crate) async fn find<const N: usize>(
        &self,
        names: [&str; N],
        package: &str,
    ) -> Result<[PathBuf; N]> {
        match on_path(names) {
            Some(found) => Ok(found),
            None => self.install(names, package).await,
        }
    }

    pub(crate) async fn install<const N: usize>(
        &self,
        names: [&str; N],
        package: &str,
    ) -> Result<[PathBuf; N]> {
        let words: Vec<_> = package
            .split([' ', '=', '*', '.', '_', '<', '>', ','])
            .filter(|word| !word.is_empty())
            .collect();
        let prefix = self.cache.join(words.join("-"));
        let channel = variable("CADRE_CONDA_CHANNEL").unwrap_or_else(|| CHANNEL.into());
        let install = async {
            eprintln!(
                "Installing {package} from conda-forge into {}. This happens once.",
                prefix.display()
            );
            self.solve_and_link(package, &channel, &prefix)
                .await
                .with_context(|| {
                    format!(
                        "cannot download {package}; check the network and try again, \
                         set CADRE_CONDA_CHANNEL to a mirror of conda-forge, or put {} on PATH",
                        names.join(" and ")
                    )
                })
        };
        self.once(&prefix.join(".installed"), install).await?;
        Ok(names.map(|name| prefix.join("bin").join(name)))
    }

    /// Does `work` unless `marker` says that it is done. Work that was cut off is done again.
    pub(crate) async fn once(
        &self,
        marker: &Path,
        work: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        if marker.exists() {
            return Ok(());
        }
        let lock =
            fs::create_dir_all(&self.cache).and_then(|()| File::create(self.cache.join("lock")));
        let lock = lock.with_context(|| {
            format!(
                "cannot write to {}; set CADRE_CACHE to another folder",
                self.cache.display()
            )
        })?;
        if lock.try_lock().is_err() {
            eprintln!("Waiting for another `cadre up` to finish installing.");
            while lock.try_lock().is_err() {
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
        }
        if !marker.exists() {
            work.await?;
            fs::write(marker, "")?;
        }
        Ok(())
    }

    async fn solve_and_link(&self, package: &str, channel: &str, prefix: &Path) -> Result<()> {
        let spec = MatchSpec::from_str(package, ParseStrictness::Lenient)?;
        let channel = Channel::from_url(channel.parse::<reqwest::Url>()?);
        let platform =
            Subdir::current().context("conda-forge has nothing for this kind of machine")?;
        let query = self
            .repodata
            .query([channel], [platform, Subdir::NoArch], [spec.clone()]);
        let available = query.recursive(true).await?.repodata;
        let machine = VirtualPackages::detect(&VirtualPackageOverrides::default(), None)?;
        let task = SolverTask {
            virtual_packages: machine.into_generic_virtual_packages().collect(),
            specs: vec![spec],
            ..SolverTask::from_iter(available.iter().map(|records| records.iter()))
        };
        let records = Solver.solve(task)?.records;
        if prefix.exists() {
            fs::remove_dir_all(prefix)?;
        }
        let installer = Installer::new().with_download_client(self.http.clone());
        let mut installer =
            installer.with_package_cache(PackageCache::new(self.cache.join("packages")));
        if std::io::stderr().is_terminal() {
            installer.set_reporter(IndicatifReporter::builder().finish());
        } else {
            let bytes: u64 = records
                .iter()
                .filter_map(|record| record.package_record.size)
                .sum();
            eprintln!("  {} packages, {} MB", records.len(), bytes / 1_000_000);
        }
        installer.install(prefix, records).await?;
        Ok(())
    }
}
