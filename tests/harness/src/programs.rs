//! The only steps that use the network. `cargo test downloads` takes them all, after which the
//! rest can run with loopback alone.

use std::path::{Path, PathBuf};

use tokio::{process::Command, sync::OnceCell};

use super::{repository, run, scratch};

/// Where `cadre up` would keep downloads for this user. Tests run it with another home.
pub fn cache() -> PathBuf {
    let usual = || match rustix::process::geteuid().is_root() {
        true => "/var/cache/cadre".into(),
        false => dirs::cache_dir().unwrap().join("cadre"),
    };
    std::env::var_os("CADRE_CACHE").map_or_else(usual, PathBuf::from)
}

/// Installs the servers, and Ollama with its model if `starter`.
pub fn servers(starter: bool) {
    let mut install = std::process::Command::new(crate::binary());
    install.args(["up", "--install-only", "--dir"]).arg(scratch("install")).args((!starter).then_some("--empty"));
    for name in cadre_rules::builtin::BUILTINS.iter().flat_map(|builtin| &builtin.key_variables) {
        install.env_remove(name);
    }
    let output = install.env("PATH", super::instance::PATH).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

/// A Python that has the SDKs in `tests/sdk/requirements.txt`.
pub async fn python() -> &'static Path {
    static PYTHON: OnceCell<PathBuf> = OnceCell::const_new();
    let install = async || {
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let (wanted, venv) = (repository().join("tests/sdk/requirements.txt"), crate::kept().join("venv"));
        let (python, installed) = (venv.join("bin/python"), venv.join("requirements.txt"));
        if !python.exists() || std::fs::read(&installed).ok() != std::fs::read(&wanted).ok() {
            let base = cadre_local::install("python", "python 3.13.*").await.unwrap();
            run(Command::new(base).args(["-m", "venv", "--clear"]).arg(&venv), "").await.unwrap();
            run(Command::new(&python).args(["-m", "pip", "install", "--only-binary=:all:", "-r"]).arg(&wanted), "")
                .await
                .unwrap();
            std::fs::copy(wanted, installed).unwrap();
        }
        python
    };
    PYTHON.get_or_init(install).await
}

/// A folder with `bin/node`, and with the packages of `tests/npm` and their commands.
pub async fn node_packages() -> &'static Path {
    static FOLDER: OnceCell<PathBuf> = OnceCell::const_new();
    let install = async || {
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let (wanted, folder) = (repository().join("tests/npm"), crate::kept().join("npm"));
        let lock = std::fs::read(wanted.join("package-lock.json")).unwrap();
        if std::fs::read(folder.join("installed")).ok().as_ref() != Some(&lock) {
            let node = cadre_local::install("node", "nodejs 24.*").await.unwrap();
            let script = r#"rm -rf "$3" && cp -a "$1" "$3" && cp "$2"/package*.json "$3" && cd "$3" && PATH=$3/bin:$PATH &&
                npm ci --ignore-scripts --no-audit --no-fund && node node_modules/@anthropic-ai/claude-code/install.cjs &&
                cd bin && ln -s ../node_modules/.bin/claude ../node_modules/.bin/codex ../node_modules/.bin/mcp-server-everything ."#;
            let paths = [node.ancestors().nth(2).unwrap(), &wanted, &folder];
            run(Command::new("sh").args(["-c", script, "sh"]).args(paths), "").await.unwrap();
            std::fs::write(folder.join("installed"), lock).unwrap();
        }
        folder
    };
    FOLDER.get_or_init(install).await
}

/// For `pod.env`. That Node would read its settings from the cache, which Landlock hides.
pub fn node_variable() -> serde_json::Value {
    serde_json::json!({"name": "OPENSSL_CONF", "value": "/dev/null"})
}
