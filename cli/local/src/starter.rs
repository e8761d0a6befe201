//! Provides a model that needs no key: SmolLM2 (Apache-2.0, by Hugging Face), served by Ollama.

use std::{
    fs::{self, File},
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressStyle};
use kube::Client;
use serde_json::json;
use tokio::process::Command;

use crate::{
    folder::Folder,
    install::{Programs, variable},
    manifests::apply,
    quickstart::resource,
    servers::{Server, Servers, answers_ok, command, output},
};

pub(crate) const MODEL: &str = "starter/smollm2";
/// The cap is low because the model tends to ramble, which takes long on two cores.
pub(crate) const OUTPUT_TOKENS: u32 = 256;
const NAME: &str = "smollm2";
const CONTEXT_WINDOW: u32 = 4096;

const REPOSITORY: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";
const FILES: [&str; 5] = [
    "config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "model.safetensors",
];
const DOWNLOAD_FAILED: &str = "cannot download the starter model; check the network and try again, \
    set HF_ENDPOINT to a mirror, or set a provider's key such as ANTHROPIC_API_KEY";
const MODELFILE: &str = r#"FROM .
TEMPLATE """{{- range .Messages }}<|im_start|>{{ .Role }}
{{ .Content }}<|im_end|>
{{ end }}<|im_start|>assistant
"""
PARAMETER stop <|im_end|>
PARAMETER temperature 0.3
"#;

pub(crate) struct Starter {
    ollama: PathBuf,
    weights: PathBuf,
    models: PathBuf,
}

impl Starter {
    pub(crate) async fn find(programs: &Programs) -> Result<Self> {
        let [ollama] = programs.find(["ollama"], "ollama * cpu_*").await?;
        let weights = programs.cache.join(NAME);
        let download = async {
            eprintln!("Downloading the starter model {REPOSITORY} (270 MB). This happens once.");
            let hub = variable("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into());
            fs::create_dir_all(&weights)?;
            for file in FILES {
                let url = format!(
                    "{}/{REPOSITORY}/resolve/main/{file}",
                    hub.trim_end_matches('/')
                );
                download(&programs.http, &url, &weights.join(file))
                    .await
                    .context(DOWNLOAD_FAILED)?;
            }
            Ok(fs::write(weights.join("Modelfile"), MODELFILE)?)
        };
        programs
            .once(&weights.join(".downloaded"), download)
            .await?;
        Ok(Self {
            ollama,
            weights,
            models: programs.cache.join("ollama-models"),
        })
    }

    /// Starts a separate Ollama on its own port, whether or not the user runs another.
    pub(crate) async fn start(
        &self,
        folder: &Folder,
        servers: &mut Servers,
        programs: &Programs,
        client: &Client,
    ) -> Result<()> {
        let url = format!("http://127.0.0.1:{}", folder.state.ports.ollama);
        let ollama = |arguments: &[&str]| -> Command {
            let mut ollama = command(&self.ollama);
            ollama
                .args(arguments)
                .env("HOME", &folder.root)
                .env("OLLAMA_HOST", &url)
                .env("OLLAMA_MODELS", &self.models);
            ollama
                .env("OLLAMA_CONTEXT_LENGTH", CONTEXT_WINDOW.to_string())
                .env("OLLAMA_NO_CLOUD", "1")
                .env("OLLAMA_NOPRUNE", "1");
            ollama
        };
        servers
            .start(Server::new("ollama", ollama(&["serve"])), async || {
                answers_ok(&url).await
            })
            .await?;
        let create = async {
            eprintln!("Preparing the starter model. This happens once.");
            output(ollama(&["create", NAME]).current_dir(&self.weights))
                .await
                .context("Ollama refused the starter model")
                .map(drop)
        };
        programs.once(&self.models.join(".created"), create).await?;
        let model = json!({
            "id": NAME,
            "contextWindow": CONTEXT_WINDOW,
            "tools": false,
            "images": false,
            "price": {"input": 0, "output": 0},
        });
        let spec = json!({"baseUrl": format!("{url}/v1"), "models": [model]});
        Ok(apply(client, resource("Provider", "starter", spec), true).await?)
    }
}

async fn download(http: &reqwest::Client, url: &str, to: &Path) -> Result<()> {
    let mut response = http.get(url).send().await?.error_for_status()?;
    let style = ProgressStyle::with_template("  {bar:40} {bytes}/{total_bytes}")?;
    let bar = ProgressBar::new(response.content_length().unwrap_or(0)).with_style(style);
    let mut file = bar.wrap_write(File::create(to)?);
    while let Some(chunk) = response.chunk().await? {
        file.write_all(&chunk)?;
    }
    bar.finish_and_clear();
    Ok(())
}
