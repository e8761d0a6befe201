//! The keyword index, in Tantivy. It follows the files, and is rebuilt if it cannot be read.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use tantivy::{
    Index, IndexWriter, ReloadPolicy, Result, Searcher, TantivyDocument, Term,
    collector::{DocSetCollector, TopDocs},
    directory::MmapDirectory,
    doc,
    query::{AllQuery, BooleanQuery},
    schema::{
        Field, IndexRecordOption, STORED, STRING, Schema, TextFieldIndexing, TextOptions, Value,
    },
    tokenizer::{AsciiFoldingFilter, Language, Stemmer, TextAnalyzer, WhitespaceTokenizer},
};

use super::terms::spaced;
use crate::text;

/// A chunk has about 400 tokens, and shares 80 of them with the one before.
const CHUNK_BYTES: usize = 1600;
const OVERLAP_BYTES: usize = 320;
const WRITER_BYTES: usize = 15_000_000;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Chunk {
    pub(super) path: String,
    /// Lines are counted from 1.
    pub(super) line: usize,
    pub(super) text: String,
}

/// Returns each chunk with the number of its first line. A line that is too long is cut.
fn chunks(text: &str) -> Vec<(usize, String)> {
    let mut parts = Vec::new();
    for (number, mut line) in (1..).zip(text.split_inclusive('\n')) {
        while !line.is_empty() {
            let (part, rest) = line.split_at(line.floor_char_boundary(OVERLAP_BYTES));
            parts.push((number, part));
            line = rest;
        }
    }
    let mut chunks = Vec::new();
    let mut start = 0;
    let fitting = |parts: &mut dyn Iterator<Item = &(usize, &str)>, bytes: usize| {
        parts
            .scan(0, |sum, (_, part)| {
                *sum += part.len();
                (*sum <= bytes).then_some(())
            })
            .count()
    };
    while start < parts.len() {
        let end = start + fitting(&mut parts[start..].iter(), CHUNK_BYTES);
        chunks.push((
            parts[start].0,
            parts[start..end].iter().map(|(_, part)| *part).collect(),
        ));
        start = if end == parts.len() {
            end
        } else {
            end - fitting(&mut parts[start..end].iter().rev(), OVERLAP_BYTES)
        };
    }
    chunks
}

fn analyzer() -> TextAnalyzer {
    TextAnalyzer::builder(WhitespaceTokenizer::default())
        .filter(AsciiFoldingFilter)
        .filter(Stemmer::new(Language::English))
        .build()
}

pub(super) fn terms(text: &str) -> Vec<String> {
    let mut terms = Vec::new();
    analyzer()
        .token_stream(&spaced(text))
        .process(&mut |token| terms.push(token.text.clone()));
    terms
}

pub(super) struct Notes {
    searcher: Searcher,
    fields: Fields,
}

struct Fields {
    path: Field,
    line: Field,
    text: Field,
    terms: Field,
}

impl Notes {
    /// The keys of `files` are the paths that results have.
    pub(super) fn open(folder: &Path, files: &BTreeMap<String, PathBuf>) -> Result<Self> {
        Self::follow(folder, files).or_else(|_| {
            fs::remove_dir_all(folder)
                .map_err(Into::into)
                .and_then(|()| Self::follow(folder, files))
        })
    }

    fn follow(folder: &Path, files: &BTreeMap<String, PathBuf>) -> Result<Self> {
        let mut schema = Schema::builder();
        let indexing = TextFieldIndexing::default()
            .set_tokenizer("terms")
            .set_index_option(IndexRecordOption::WithFreqs);
        let fields = Fields {
            path: schema.add_text_field("path", STRING | STORED),
            line: schema.add_u64_field("line", STORED),
            text: schema.add_text_field("text", STORED),
            terms: schema.add_text_field(
                "terms",
                TextOptions::default().set_indexing_options(indexing),
            ),
        };
        fs::create_dir_all(folder)?;
        let index = Index::open_or_create(MmapDirectory::open(folder)?, schema.build())?;
        index.tokenizers().register("terms", analyzer());

        let stamp = |file: &Path| {
            file.metadata()
                .map(|metadata| format!("{} {:?}", metadata.len(), metadata.modified().ok()))
                .unwrap_or_default()
        };
        let now = BTreeMap::from_iter(files.iter().map(|(name, file)| (name.clone(), stamp(file))));
        let before: BTreeMap<String, String> = index
            .load_metas()?
            .payload
            .and_then(|stamps| serde_json::from_str(&stamps).ok())
            .unwrap_or_default();
        if now != before {
            let mut writer: IndexWriter = index.writer_with_num_threads(1, WRITER_BYTES)?;
            for (name, _) in before
                .iter()
                .filter(|(name, stamp)| now.get(*name) != Some(stamp))
            {
                writer.delete_term(Term::from_field_text(fields.path, name));
            }
            for (name, file) in files
                .iter()
                .filter(|(name, _)| now.get(*name) != before.get(*name))
            {
                // What is not text has nothing to find.
                for (first, text) in chunks(&text::read(file).unwrap_or_default()) {
                    writer.add_document(doc!(
                        fields.path => name.as_str(),
                        fields.line => first as u64,
                        fields.terms => spaced(&text),
                        fields.text => text,
                    ))?;
                }
            }
            let mut commit = writer.prepare_commit()?;
            commit.set_payload(&serde_json::json!(now).to_string());
            commit.commit()?;
            writer.wait_merging_threads()?;
        }
        let reader: tantivy::IndexReader = index
            .reader_builder()
            .reload_policy(ReloadPolicy::Manual)
            .try_into()?;
        Ok(Self {
            searcher: reader.searcher(),
            fields,
        })
    }

    fn chunk(&self, address: tantivy::DocAddress) -> Result<Chunk> {
        let document = self.searcher.doc::<TantivyDocument>(address)?;
        let fields = &self.fields;
        let text = |field| {
            document
                .get_first(field)
                .and_then(|value| value.as_str())
                .unwrap_or_default()
                .to_owned()
        };
        Ok(Chunk {
            path: text(fields.path),
            line: document
                .get_first(fields.line)
                .and_then(|value| value.as_u64())
                .unwrap_or(1) as usize,
            text: text(fields.text),
        })
    }

    /// Scores by BM25, as shares of the best score, since BM25's own scale means little among a few
    /// notes.
    pub(super) fn search(&self, query: &str, count: usize) -> Result<Vec<(f32, Chunk)>> {
        let query = BooleanQuery::new_multiterms_query(
            terms(query)
                .iter()
                .map(|term| Term::from_field_text(self.fields.terms, term))
                .collect(),
        );
        let hits = self
            .searcher
            .search(&query, &TopDocs::with_limit(count).order_by_score())?;
        hits.iter()
            .map(|(score, address)| Ok((score / hits[0].0, self.chunk(*address)?)))
            .collect()
    }

    pub(super) fn all(&self) -> Result<Vec<Chunk>> {
        let mut addresses = Vec::from_iter(self.searcher.search(&AllQuery, &DocSetCollector)?);
        addresses.sort();
        addresses
            .into_iter()
            .map(|address| self.chunk(address))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use unicode_normalization::UnicodeNormalization;

    use super::*;

    #[test]
    fn notes_are_found_in_any_script_and_the_index_follows_the_files() {
        let folder = tempfile::tempdir().unwrap();
        let notes = [
            ("en", "We deployed the café's site on Friday.".into()),
            ("ko", "민수는 김치찌개를 좋아하고, 집은 부산에 있다.".into()),
            ("ko-mac", "다음 회의는 화요일입니다.".nfd().collect()),
            ("ja", "来週の会議は東京タワーで行われます。".into()),
            ("zh", String::from("我的猫叫小白，喜欢吃鱼。")),
        ];
        let mut files = BTreeMap::from_iter(
            notes
                .iter()
                .map(|(name, _)| (name.to_string(), folder.path().join(name))),
        );
        notes
            .iter()
            .for_each(|(name, text)| fs::write(&files[*name], text).unwrap());
        let index = folder.path().join("index");
        let best = |files: &BTreeMap<_, _>, query: &str| {
            Notes::open(&index, files)
                .unwrap()
                .search(query, 1)
                .unwrap()
                .pop()
                .map(|(_, chunk)| chunk.path)
        };
        for (query, name) in [
            ("deploying", "en"),
            ("CAFE", "en"),
            ("김치", "ko"),
            ("민수가 좋아하는 음식", "ko"),
            ("집", "ko"),
            ("회의가 언제야", "ko-mac"),
            ("東京", "ja"),
            ("ﾀﾜｰ", "ja"),
            ("猫", "zh"),
        ] {
            assert_eq!(best(&files, query).as_deref(), Some(name), "{query}");
        }
        fs::write(&files["en"], "Sheds.").unwrap();
        files.remove("zh");
        assert_eq!(
            [
                best(&files, "deploy"),
                best(&files, "猫"),
                best(&files, "!?")
            ],
            [None, None, None]
        );
        fs::write(index.join("meta.json"), "torn").unwrap();
        assert_eq!(best(&files, "shed").as_deref(), Some("en"));
    }

    #[test]
    fn chunks_overlap_and_cover_every_line() {
        let text: String = (1..=500)
            .map(|number| format!("{number} {}\n", "가".repeat(number % 150)))
            .collect();
        let all = chunks(&text);
        assert!(
            all.iter().all(|(_, chunk)| chunk.len() <= CHUNK_BYTES)
                && all
                    .windows(2)
                    .all(|pair| pair[0].0 + pair[0].1.lines().count() >= pair[1].0)
        );
        assert!(all.last().unwrap().1.contains("500 "));
    }
}
