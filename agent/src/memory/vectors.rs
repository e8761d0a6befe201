//! Computes the embeddings of notes. Each text is paid for once, and kept by its digest.

use std::{collections::HashMap, io, path::Path};

use base64::prelude::*;
use cadre_protocol::{Embedding, Run};
use serde::Deserialize;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::index::Chunk;
use crate::{gateway::Gateway, volume::replace};

const BATCH_TEXTS: usize = 32;
/// One search embeds at most this many batches. Later ones do the rest.
const MAX_BATCHES: usize = 16;

#[derive(Deserialize)]
struct Answer {
    data: Vec<Item>,
}

#[derive(Deserialize)]
struct Item {
    #[serde(default)]
    index: usize,
    embedding: Vec<f32>,
}

/// Returns a vector of length 1 for each text.
async fn embed(
    gateway: &Gateway,
    run: &Run,
    model: &Embedding,
    texts: &[&str],
) -> io::Result<Vec<Vec<f32>>> {
    let Answer { mut data } = gateway
        .post(run, &model.path, &json!({"input": texts}))
        .await?;
    data.sort_by_key(|item| item.index);
    let unit = |Item { embedding, .. }| {
        let length = embedding
            .iter()
            .map(|part| part * part)
            .sum::<f32>()
            .sqrt()
            .max(f32::MIN_POSITIVE);
        embedding.iter().map(|part| part / length).collect()
    };
    if data.len() == texts.len() {
        Ok(data.into_iter().map(unit).collect())
    } else {
        Err(io::Error::other("the model left some texts out"))
    }
}

/// Returns the cosine between the query and each chunk, or 0 for one that has no embedding yet.
pub(super) async fn cosines(
    gateway: &Gateway,
    run: &Run,
    model: &Embedding,
    file: &Path,
    query: &str,
    chunks: &[Chunk],
) -> io::Result<Vec<f32>> {
    let key = |chunk: &Chunk| {
        BASE64_STANDARD.encode(
            &Sha256::new()
                .chain_update(&model.reference)
                .chain_update(&chunk.text)
                .finalize()[..15],
        )
    };
    let keys = Vec::from_iter(chunks.iter().map(key));
    let wanted = embed(gateway, run, model, &[query]).await?.remove(0);
    let mut stored: HashMap<String, String> = std::fs::read(file)
        .ok()
        .and_then(|bytes| serde_json::from_slice(&bytes).ok())
        .unwrap_or_default();
    let missing = Vec::from_iter(
        keys.iter()
            .zip(chunks)
            .filter(|(key, chunk)| !stored.contains_key(*key) && !chunk.text.trim().is_empty()),
    );
    let mut result = Ok(());
    for batch in missing.chunks(BATCH_TEXTS).take(MAX_BATCHES) {
        let texts = Vec::from_iter(batch.iter().map(|(_, chunk)| chunk.text.as_str()));
        let pack = |vector: Vec<f32>| {
            BASE64_STANDARD.encode(Vec::from_iter(
                vector.iter().flat_map(|part| part.to_le_bytes()),
            ))
        };
        match embed(gateway, run, model, &texts).await {
            Ok(vectors) => stored.extend(
                batch
                    .iter()
                    .map(|(key, _)| (*key).clone())
                    .zip(vectors.into_iter().map(pack)),
            ),
            Err(error) => {
                result = Err(error);
                break;
            }
        }
    }
    if !missing.is_empty() {
        let live: HashMap<_, _> = keys
            .iter()
            .filter_map(|key| stored.get_key_value(key))
            .collect();
        replace(file, &serde_json::to_vec(&live)?, 0o600)?;
    }
    let cosine = |key: &String| {
        let bytes = stored
            .get(key)
            .and_then(|text| BASE64_STANDARD.decode(text).ok())
            .unwrap_or_default();
        bytes
            .as_chunks()
            .0
            .iter()
            .zip(&wanted)
            .map(|(part, other)| f32::from_le_bytes(*part) * other)
            .sum()
    };
    result.map(|()| keys.iter().map(cosine).collect())
}
