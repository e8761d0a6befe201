//! These are the only steps that use the network. `cargo test downloads` takes them all, after
//! which the rest can run with loopback alone.

use std::path::{Path, PathBuf};

use tokio::{process::Command, sync::OnceCell};

use super::{repository, run, scratch};

/// Returns where `cadre up` would keep downloads for this user. Tests run it with another home.
pub fn cache() -> PathBuf {
    match std::env::var_os("CADRE_CACHE") {
        Some(path) => path.into(),
        None if rustix::process::geteuid().is_root() => "/var/cache/cadre".into(),
        None => dirs::cache_dir().unwrap().join("cadre"),
    }
}

/// Returns the path of a program from conda-forge.
async fn from_conda(program: &str, package: &str) -> PathBuf {
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    cadre_local::install(program, package).await.unwrap()
}

/// Runs a shell script, which has the paths as `$1`, `$2` and so on.
async fn run_script(script: &str, paths: &[&Path]) {
    let mut shell = Command::new("sh");
    shell.args(["-c", script, "sh"]).args(paths);
    run(&mut shell, "").await.unwrap();
}

/// Installs the servers, and Ollama with its model if `starter`.
pub fn servers(starter: bool) {
    let mut install = std::process::Command::new(crate::binary());
    install
        .args(["up", "--install-only", "--dir"])
        .arg(scratch("install"));
    if !starter {
        install.arg("--empty");
    }
    for name in cadre_rules::builtin::BUILTINS
        .iter()
        .flat_map(|builtin| &builtin.key_variables)
    {
        install.env_remove(name);
    }
    let output = install.env("PATH", super::instance::PATH).output().unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
}

/// Returns a Python that has the SDKs in `tests/sdk/requirements.txt`.
pub async fn python() -> &'static Path {
    static PYTHON: OnceCell<PathBuf> = OnceCell::const_new();
    let install = async || {
        let wanted = repository().join("tests/sdk/requirements.txt");
        let venv = crate::kept().join("venv");
        let python = venv.join("bin/python");
        let installed = venv.join("requirements.txt");
        if !python.exists() || std::fs::read(&installed).ok() != std::fs::read(&wanted).ok() {
            let base = from_conda("python", "python 3.13.*").await;
            run(
                Command::new(base)
                    .args(["-m", "venv", "--clear"])
                    .arg(&venv),
                "",
            )
            .await
            .unwrap();
            run(
                Command::new(&python)
                    .args(["-m", "pip", "install", "--only-binary=:all:", "-r"])
                    .arg(&wanted),
                "",
            )
            .await
            .unwrap();
            std::fs::copy(wanted, installed).unwrap();
        }
        python
    };
    PYTHON.get_or_init(install).await
}

/// Returns a folder with `bin/node`, and with the packages of `tests/npm` and their commands.
pub async fn node_packages() -> &'static Path {
    static FOLDER: OnceCell<PathBuf> = OnceCell::const_new();
    let install = async || {
        let wanted = repository().join("tests/npm");
        let folder = crate::kept().join("npm");
        let lock = std::fs::read(wanted.join("package-lock.json")).unwrap();
        if std::fs::read(folder.join("installed")).ok().as_ref() != Some(&lock) {
            let node = from_conda("node", "nodejs 24.*").await;
            let script = r#"rm -rf "$3" && cp -a "$1" "$3" && cp "$2"/package*.json "$3" &&
                cd "$3" && PATH=$3/bin:$PATH &&
                npm ci --ignore-scripts --no-audit --no-fund &&
                node node_modules/@anthropic-ai/claude-code/install.cjs &&
                cd bin && ln -s ../node_modules/.bin/claude ../node_modules/.bin/codex \
                    ../node_modules/.bin/mcp-server-everything ../node_modules/.bin/playwright-mcp \
                    ../node_modules/.bin/claude-agent-acp ../node_modules/.bin/codex-acp ."#;
            let paths = [node.ancestors().nth(2).unwrap(), &wanted, &folder];
            run_script(script, &paths).await;
            std::fs::write(folder.join("installed"), lock).unwrap();
        }
        folder
    };
    FOLDER.get_or_init(install).await
}

/// Returns a folder with `node`, and with the packages that `bridges/zalouser` runs on.
pub async fn zalo_bridge() -> &'static Path {
    static FOLDER: OnceCell<PathBuf> = OnceCell::const_new();
    let install = async || {
        let wanted = repository().join("bridges/zalouser");
        let folder = crate::kept().join("zalouser");
        let lock = std::fs::read(wanted.join("package-lock.json")).unwrap();
        if std::fs::read(folder.join("installed")).ok().as_ref() != Some(&lock) {
            let node = from_conda("node", "nodejs 24.*").await;
            let script = r#"rm -rf "$3" && mkdir "$3" && cp "$2"/package*.json "$3" &&
                cd "$3" && ln -s "$1/node" . && PATH=$1:$PATH &&
                npm ci --omit=dev --ignore-scripts --no-audit --no-fund"#;
            let paths = [node.parent().unwrap(), &wanted, &folder];
            run_script(script, &paths).await;
            std::fs::write(folder.join("installed"), lock).unwrap();
        }
        folder
    };
    FOLDER.get_or_init(install).await
}

/// This is a program that conda-forge lacks, taken from Debian's package.
pub(crate) struct DebianProgram {
    pub(crate) path: PathBuf,
    /// The program finds its libraries and fonts through these variables.
    environment: Vec<(&'static str, String)>,
}

impl DebianProgram {
    /// `path` is where the package would put it.
    pub(crate) async fn unpack(path: &str) -> Self {
        let root = debian_packages().await.display();
        let system = format!("{}-linux-gnu", std::env::consts::ARCH);
        let libraries = format!(
            "{root}/usr/lib/{system}:{root}/lib/{system}:{root}/usr/lib/{system}/pulseaudio"
        );
        let environment = vec![
            ("LD_LIBRARY_PATH", libraries),
            ("FONTCONFIG_FILE", format!("{root}/fonts.conf")),
        ];
        Self {
            path: format!("{root}{path}").into(),
            environment,
        }
    }

    pub(crate) fn command(&self) -> Command {
        let mut command = Command::new(&self.path);
        command.env_clear().envs(self.environment.clone());
        command
    }
}

/// Returns a folder in which Chromium, its driver, certutil and ngircd are unpacked.
pub async fn debian_packages() -> &'static Path {
    static FOLDER: OnceCell<PathBuf> = OnceCell::const_new();
    let install = async || {
        let folder = crate::kept().join("debian");
        // It is written last, so it marks the folder as whole.
        let font_settings = folder.join("fonts.conf");
        if !font_settings.exists() || !folder.join("usr/bin/certutil").exists() {
            let mut unpack = Command::new(python().await);
            unpack
                .arg(repository().join("tests/programs/unpack_debian.py"))
                .arg(&folder);
            run(
                unpack.args([
                    "chromium",
                    "chromium-driver",
                    "fonts-dejavu-core",
                    "libnss3-tools",
                    "ngircd",
                ]),
                "",
            )
            .await
            .unwrap();
            let settings = r#"<fontconfig><dir prefix="relative">usr/share/fonts</dir>
                <cachedir prefix="xdg">fontconfig</cachedir></fontconfig>"#;
            std::fs::write(font_settings, settings).unwrap();
        }
        folder
    };
    FOLDER.get_or_init(install).await
}

/// Returns a folder with `bin/chromium` and `bin/certutil`, which run from wherever it is linked to.
pub async fn chromium() -> &'static Path {
    static FOLDER: OnceCell<PathBuf> = OnceCell::const_new();
    let install = async || {
        let folder = scratch("chromium");
        let script = r#"mkdir "$2/bin" "$2/lib" && cp -al "$1" "$2/lib/debian" &&
            for program in usr/lib/chromium/chromium usr/bin/certutil; do
                printf '%s\n' '#!/bin/sh' 'root=${0%/*}/../lib/debian' "system=$(uname -m)-linux-gnu" \
                    'export FONTCONFIG_FILE="$root/fonts.conf"' \
                    'export LD_LIBRARY_PATH="$root/usr/lib/$system:$root/lib/$system:$root/usr/lib/$system/pulseaudio"' \
                    "exec \"\$root/$program\" \"\$@\"" > "$2/bin/${program##*/}"
            done && chmod +x "$2"/bin/*"#;
        run_script(script, &[debian_packages().await, &folder]).await;
        folder
    };
    FOLDER.get_or_init(install).await
}

/// Returns a folder with `bin/curl`, which agents' shells get because the machine may have none.
pub async fn curl() -> &'static Path {
    static FOLDER: OnceCell<PathBuf> = OnceCell::const_new();
    let install = async || {
        let folder = crate::kept().join("curl");
        if !folder.exists() {
            let curl = from_conda("curl", "curl 8.*").await;
            let copy = scratch("curl");
            let script = r#"mkdir "$2/bin" "$2/lib" && cp "$1/bin/curl" "$2/bin" &&
                cp -a "$1"/lib/*.so* "$2/lib""#;
            let paths = [curl.ancestors().nth(2).unwrap(), &copy];
            run_script(script, &paths).await;
            std::fs::rename(copy, &folder).unwrap();
        }
        folder
    };
    FOLDER.get_or_init(install).await
}

/// Returns a folder with `bin/gh`, and with a `bin/python3` that has `requests`.
pub async fn clients() -> &'static Path {
    static FOLDER: OnceCell<PathBuf> = OnceCell::const_new();
    let install = async || {
        let folder = crate::kept().join("clients");
        if !folder.exists() {
            let gh = from_conda("gh", "gh 2.*").await;
            let base = from_conda("python", "python 3.13.*").await;
            let copy = scratch("clients");
            let script = r#"mkdir "$4/bin" "$4/lib" && cp "$1" "$4/bin" &&
                cp -a "$2" "$4/lib/python" && ln -s ../lib/python/bin/python3 "$4/bin" &&
                "$3" -m pip install --only-binary=:all: requests==2.34.2 \
                    --target "$4/lib/python/lib/python3.13/site-packages""#;
            let paths = [
                gh.as_path(),
                base.ancestors().nth(2).unwrap(),
                python().await,
                &copy,
            ];
            run_script(script, &paths).await;
            std::fs::rename(copy, &folder).unwrap();
        }
        folder
    };
    FOLDER.get_or_init(install).await
}

/// Returns the path of `gitea`, which has its own `git` beside it.
pub async fn gitea() -> &'static Path {
    static GITEA: OnceCell<PathBuf> = OnceCell::const_new();
    let install = async || from_conda("gitea", "gitea 1.25.*").await;
    GITEA.get_or_init(install).await
}

/// Returns an entry for `pod.env`. Without it, the Node of [`node_packages`] would read its
/// settings from the cache, which Landlock hides.
pub fn node_variable() -> serde_json::Value {
    serde_json::json!({"name": "OPENSSL_CONF", "value": "/dev/null"})
}
