//! Git's packets. Each starts with four hex digits of length, which count themselves.

pub const FLUSH: &[u8] = b"0000";
pub(crate) const DELIMITER: &[u8] = b"0001";
const HEADER_BYTES: usize = 4;
const MAX_PACKET_BYTES: usize = 65_520;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Packet<'a> {
    Flush,
    Delimiter,
    Data(&'a [u8]),
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[error("these bytes are not packets of git's protocol")]
pub struct Malformed;

/// A payload over 65,516 bytes does not fit in a packet, so it becomes several.
pub fn encode(payload: &[u8]) -> Vec<u8> {
    if payload.is_empty() {
        return b"0004".to_vec();
    }
    let mut packets = Vec::new();
    for part in payload.chunks(MAX_PACKET_BYTES - HEADER_BYTES) {
        let header = format!("{:04x}", HEADER_BYTES + part.len());
        packets.extend_from_slice(header.as_bytes());
        packets.extend_from_slice(part);
    }
    packets
}

/// Returns the first packet and how many bytes it takes, or `None` if more bytes are needed.
pub fn decode(bytes: &[u8]) -> Result<Option<(Packet<'_>, usize)>, Malformed> {
    let Some(header) = bytes.get(..HEADER_BYTES) else {
        return Ok(None);
    };
    let mut length = [0; 2];
    hex::decode_to_slice(header, &mut length).map_err(|_| Malformed)?;
    match usize::from(u16::from_be_bytes(length)) {
        0 => Ok(Some((Packet::Flush, HEADER_BYTES))),
        1 => Ok(Some((Packet::Delimiter, HEADER_BYTES))),
        length @ HEADER_BYTES..=MAX_PACKET_BYTES => {
            let payload = bytes.get(HEADER_BYTES..length);
            Ok(payload.map(|payload| (Packet::Data(payload), length)))
        }
        _ => Err(Malformed),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_packet_is_read_only_once_it_is_whole() {
        let bytes = encode(b"hello\n");
        assert_eq!(bytes, b"000ahello\n");
        for length in 0..bytes.len() {
            assert_eq!(decode(&bytes[..length]), Ok(None));
        }
        assert_eq!(decode(&bytes), Ok(Some((Packet::Data(b"hello\n"), 10))));
        assert_eq!(decode(b"0000PACK"), Ok(Some((Packet::Flush, 4))));
        assert_eq!(decode(DELIMITER), Ok(Some((Packet::Delimiter, 4))));
    }

    #[test]
    fn a_length_that_git_never_writes_is_malformed() {
        for header in [b"0002", b"0003", b"fff1", b"+005", b"PACK"] {
            assert_eq!(decode(header), Err(Malformed));
        }
    }

    #[test]
    fn a_long_payload_becomes_several_packets() {
        let bytes = encode(&vec![b'x'; 65_517]);
        assert!(bytes.starts_with(b"fff0"));
        assert_eq!(&bytes[MAX_PACKET_BYTES..], b"0005x");
    }
}
