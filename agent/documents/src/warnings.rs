//! The parsers skip a part that they cannot read, and say so only in their log. This listens to
//! that log, so that part of a document never passes for the whole.

use log::{Level, LevelFilter, Log, Metadata, Record};
use parking_lot::Mutex;

struct FirstWarning(Mutex<Option<String>>);

static FIRST: FirstWarning = FirstWarning(Mutex::new(None));

impl Log for FirstWarning {
    fn enabled(&self, metadata: &Metadata) -> bool {
        let mut parsers = ["anydoc", "pdf_inspector"].into_iter();
        metadata.level() <= Level::Warn && parsers.any(|name| metadata.target().starts_with(name))
    }

    fn log(&self, record: &Record) {
        if self.enabled(record.metadata()) {
            let mut first = self.0.lock();
            first.get_or_insert_with(|| record.args().to_string());
        }
    }

    fn flush(&self) {}
}

pub(crate) fn collect() {
    if log::set_logger(&FIRST).is_ok() {
        log::set_max_level(LevelFilter::Warn);
    }
}

pub(crate) fn first() -> Option<String> {
    FIRST.0.lock().clone()
}
