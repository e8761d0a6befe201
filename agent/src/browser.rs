//! Starts a run's browser, which is Playwright's MCP server on Chromium.
//!
//! All of its traffic goes through the gateway's proxy, with the run's key. So it reaches what
//! `egress` allows even where no NetworkPolicy is enforced, and it ends with the run.

use std::{
    fs,
    io::{self, Error, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use cadre_protocol::{McpFault, PROXY_USER, Run};
use serde_json::{Value, json};
use tempfile::{NamedTempFile, TempDir};
use tokio::time::timeout;

use crate::{
    environment::ToolEnvironment,
    mcp::{Connection, piped},
    shell,
};

const SERVER: &str = "playwright-mcp";
const CHROMIUM_NAMES: [&str; 3] = ["chromium", "chromium-browser", "google-chrome"];
const START_TIME: Duration = Duration::from_secs(60);
/// Screenshots and downloads are kept in this folder, and the oldest go past `KEPT_BYTES`.
const OUTPUT_FOLDER: &str = ".browser";
const KEPT_BYTES: usize = 50 << 20;

pub(crate) struct Browser {
    pub(crate) connection: Connection,
    _home: TempDir,
}

fn not_installed(what: &str) -> Error {
    Error::other(format!(
        "{what} is not installed here. The agent's pod needs Cadre's image with the browser, or \
         under `cadre up` that program on its PATH"
    ))
}

fn find_chromium(environment: &ToolEnvironment) -> io::Result<PathBuf> {
    let path = shell::path(&environment.volume);
    let find = |name: &&str| which::which_in(name, Some(&path), &environment.root).ok();
    let found = CHROMIUM_NAMES.iter().find_map(find);
    found.ok_or_else(|| not_installed("Chromium"))
}

fn settings(run: &Run, environment: &ToolEnvironment) -> io::Result<Value> {
    let proxy = environment.proxy_url();
    let proxy = proxy.ok_or_else(|| Error::other("the gateway gave this run no proxy"))?;
    let mut arguments = vec![
        // WebRTC would go round the proxy.
        "--webrtc-ip-handling-policy=disable_non_proxied_udp",
        // It would tell Google of each form.
        "--autofill-server-url=https://autofill.invalid/",
    ];
    // A guest's programs see no process in /proc, without which Chromium starts no others.
    if run.guest.is_some() {
        arguments.extend(["--single-process", "--no-zygote"]);
    }
    let launch = json!({
        "executablePath": find_chromium(environment)?,
        "headless": true,
        // Its own sandbox needs rights that a restricted pod lacks. The pod confines it.
        "chromiumSandbox": false,
        "proxy": {"server": proxy, "username": PROXY_USER, "password": run.key},
        "args": arguments,
    });
    Ok(json!({
        "browser": {"browserName": "chromium", "isolated": true, "launchOptions": launch},
        "outputDir": environment.own_folder.join(OUTPUT_FOLDER),
        "outputMaxSize": KEPT_BYTES,
        "filePaths": "absolute",
        "codegen": "none",
        // It would put them in files. The tool asks for one when it needs it.
        "snapshot": {"mode": "none"},
    }))
}

/// The proxy stands in for a Connection's host under the company's own authority. Chromium takes
/// authorities only from a database in its home.
async fn trust(authority: &str, home: &Path, environment: &ToolEnvironment) -> io::Result<()> {
    let database = home.join(".pki/nssdb");
    fs::create_dir_all(&database)?;
    fs::write(home.join("authority.pem"), authority)?;
    let add = [
        "-A",
        "-d",
        "sql:.pki/nssdb",
        "-n",
        "cadre",
        "-t",
        "C,,",
        "-i",
        "authority.pem",
    ];
    let mut command = environment.program("certutil", add);
    command.current_dir(home);
    let started = environment.spawn(false.into(), command).await;
    let status = started
        .map_err(|_| not_installed("certutil"))?
        .child
        .wait()
        .await?;
    if status.success() {
        Ok(())
    } else {
        Err(Error::other(format!("certutil ended with {status}")))
    }
}

impl Browser {
    pub(crate) async fn start(run: &Run, environment: &ToolEnvironment) -> io::Result<Self> {
        let home = TempDir::with_prefix_in("browser", &environment.tmp)?;
        let uses_tls = run
            .connections
            .iter()
            .any(|to| to.url.starts_with("https:"));
        if let Some(proxy) = run.proxy.as_ref().filter(|_| uses_tls) {
            trust(&proxy.authority, home.path(), environment).await?;
        }
        // It has the run's key, and is gone again once the server has read it.
        let mut file = NamedTempFile::with_suffix_in(".json", home.path())?;
        file.write_all(settings(run, environment)?.to_string().as_bytes())?;
        let start = || {
            let mut command = environment.program(SERVER, ["--no-webmcp", "--config"]);
            command.arg(file.path()).current_dir(home.path());
            // Chromium makes a socket there, and a socket's path may have only 108 bytes.
            command
                .env("HOME", home.path())
                .env("TMPDIR", "/proc/self/cwd");
            environment.spawn(environment.access_with_gateway(), piped(command))
        };
        let connection = timeout(START_TIME, Connection::to_program(start)).await?;
        let connection = connection.map_err(|fault| match fault {
            McpFault::NotStarted => not_installed(SERVER),
            _ => Error::other(format!(
                "{SERVER} ended at its start; the pod's log says why"
            )),
        })?;
        Ok(Self {
            connection,
            _home: home,
        })
    }

    pub(crate) async fn close(self) {
        self.connection.close().await;
    }
}
