//! Collects what a program prints, within a bound.

use std::collections::VecDeque;

use tokio::io::{AsyncRead, AsyncReadExt};

/// Keeps the start and the end of however much a command prints.
#[derive(Clone)]
pub(crate) struct Output {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    half: usize,
    dropped: usize,
}

impl Output {
    pub(crate) fn new(limit: usize) -> Self {
        Self {
            head: Vec::new(),
            tail: VecDeque::new(),
            half: limit / 2,
            dropped: 0,
        }
    }

    pub(crate) fn add(&mut self, bytes: &[u8]) {
        let (head, tail) = bytes.split_at(bytes.len().min(self.half - self.head.len()));
        self.head.extend(head);
        self.tail.extend(tail);
        self.dropped += self
            .tail
            .drain(..self.tail.len().saturating_sub(self.half))
            .len();
    }

    pub(crate) async fn fill(&mut self, reader: &mut (impl AsyncRead + Unpin)) {
        drain(reader, |bytes| self.add(bytes)).await;
    }

    /// Returns the text, and leaves the buffer empty.
    pub(crate) fn take_text(&mut self) -> String {
        std::mem::replace(self, Self::new(2 * self.half)).into_text()
    }

    pub(crate) fn into_text(mut self) -> String {
        if self.dropped > 0 {
            self.head
                .extend(format!("\n[{} bytes left out]\n", self.dropped).bytes());
        }
        self.head.extend(self.tail);
        String::from_utf8_lossy(&self.head).into_owned()
    }
}

pub(crate) async fn drain(reader: &mut (impl AsyncRead + Unpin), mut take: impl FnMut(&[u8])) {
    let mut buffer = vec![0; 16 << 10];
    while let Ok(count @ 1..) = reader.read(&mut buffer).await {
        take(&buffer[..count]);
    }
}
