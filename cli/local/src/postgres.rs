//! Starts PostgreSQL, which will not run as root.
//!
//! As root it runs as `nobody`, who may not be able to walk the path to the folder. So it is handed
//! its folder as an open descriptor, and reaches it through `/proc`.

use std::{
    fs::{self, File},
    net::Ipv4Addr,
    os::unix::fs::chown,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use cadre_process::Signal;
use tokio::{net::TcpStream, process::Command};

use crate::{
    folder::{Folder, private_folder, write_private},
    install::{Programs, is_root, on_path},
    servers::{Server, Servers, command, output},
};

const NOBODY: u32 = 65534;
const OLDEST: u32 = 14;
const NEWEST: u32 = 18;
const PROGRAMS: [&str; 2] = ["postgres", "initdb"];
const HOME_BY_DESCRIPTOR: &str = "/proc/self/fd/9";

pub(crate) struct Postgres {
    server: PathBuf,
    initdb: PathBuf,
}

fn unprivileged(program: impl AsRef<Path>) -> Command {
    let mut command = command(program.as_ref());
    if is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}

fn chown_to_nobody(path: &Path) -> Result<()> {
    if is_root() {
        chown(path, Some(NOBODY), Some(NOBODY))?;
    }
    Ok(())
}

fn shell_in(home: &Path, script: &str) -> Result<Command> {
    let mut shell = unprivileged("/bin/sh");
    shell
        .stdin(File::open(home)?)
        .arg("-c")
        .arg(format!("exec 9<&0 </dev/null; {script}; exec \"$@\""))
        .arg("sh");
    Ok(shell)
}

async fn major_version(server: &Path) -> Option<u32> {
    let version = output(unprivileged(server).arg("--version")).await.ok()?;
    version
        .split(|c: char| !c.is_ascii_digit())
        .find_map(|number| number.parse().ok())
}

impl Postgres {
    /// Finds or installs PostgreSQL. Only the major version that made a data folder can open it.
    pub(crate) async fn find(programs: &Programs, folder: &Folder) -> Result<Self> {
        let made_by = fs::read_to_string(folder.path("postgres/data/PG_VERSION"))
            .ok()
            .and_then(|text| text.trim().parse().ok());
        if let Some([server, initdb]) = on_path(PROGRAMS)
            && major_version(&server)
                .await
                .is_some_and(|major| made_by.map_or(major >= OLDEST, |made_by| major == made_by))
        {
            return Ok(Self { server, initdb });
        }
        let [server, initdb] = programs
            .install(
                PROGRAMS,
                &format!("postgresql {}.*", made_by.unwrap_or(NEWEST)),
            )
            .await?;
        let advice = "as root, CADRE_CACHE must be a folder that every user can read";
        ensure!(
            major_version(&server).await.is_some(),
            "cannot run {}; {advice}",
            server.display()
        );
        Ok(Self { server, initdb })
    }

    /// Starts the server, and returns the database's URI.
    pub(crate) async fn start(&self, folder: &Folder, servers: &mut Servers) -> Result<String> {
        let home = folder.path("postgres");
        let port = folder.state.ports.postgres;
        let password = &folder.state.database_password;
        if !home.join("data").exists() {
            self.create(&home, password)
                .await
                .context("cannot create the database")?;
        }
        // After a kill the file may name a pid that lives again. The folder's lock is the real
        // guard.
        let mut server = shell_in(
            &home,
            &format!("rm -f {HOME_BY_DESCRIPTOR}/data/postmaster.pid"),
        )?;
        server.arg(&self.server).args([
            "-D",
            &format!("{HOME_BY_DESCRIPTOR}/data"),
            "-p",
            &port.to_string(),
            "-h",
            "127.0.0.1",
            "-k",
            "",
        ]);
        let server = Server {
            stop: (Signal::INT, Duration::from_secs(10)),
            ..Server::new("postgres", server)
        };
        servers
            .start(server, async || {
                TcpStream::connect((Ipv4Addr::LOCALHOST, port))
                    .await
                    .is_ok()
            })
            .await?;
        Ok(format!(
            "postgres://cadre:{password}@127.0.0.1:{port}/postgres?sslmode=disable"
        ))
    }

    async fn create(&self, home: &Path, password: &str) -> Result<()> {
        private_folder(home)?;
        chown_to_nobody(home)?;
        write_private(&home.join("password"), password)?;
        chown_to_nobody(&home.join("password"))?;
        let mut initdb = shell_in(home, &format!("rm -rf {HOME_BY_DESCRIPTOR}/new"))?;
        initdb.arg(&self.initdb).args([
            "--username=cadre",
            "--auth=scram-sha-256",
            "--encoding=UTF8",
            "--locale=C",
        ]);
        output(initdb.args([
            format!("--pgdata={HOME_BY_DESCRIPTOR}/new"),
            format!("--pwfile={HOME_BY_DESCRIPTOR}/password"),
        ]))
        .await?;
        fs::remove_file(home.join("password"))?;
        Ok(fs::rename(home.join("new"), home.join("data"))?)
    }
}
