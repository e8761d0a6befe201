//! Reads the commands at the start of a push, judges them, and words a refusal for git. This does no I/O.

use cadre_forges::pkt_line::{self, FLUSH, Packet};

/// The commands of a push may take this much. Only the pack after them is streamed.
pub(super) const COMMAND_BYTES: usize = 64 << 10;

#[derive(Debug, Default, PartialEq)]
pub(super) struct Push {
    commands: Vec<Command>,
    has_side_band: bool,
    has_options: bool,
}

#[derive(Debug, PartialEq)]
struct Command {
    reference: String,
    is_deletion: bool,
}

/// The start of the body is no list of commands. A signed push is none either.
#[derive(Debug, PartialEq)]
pub(super) struct NotAPush;

fn is_object_id(text: &str) -> bool {
    matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

impl Push {
    /// Returns `None` if the commands go on after these bytes.
    pub(super) fn parse(mut bytes: &[u8]) -> Result<Option<Self>, NotAPush> {
        let mut push = Self::default();
        loop {
            let Some((packet, length)) = pkt_line::decode(bytes).map_err(|_| NotAPush)? else {
                return Ok(None);
            };
            bytes = &bytes[length..];
            match packet {
                Packet::Flush => return Ok(Some(push)),
                Packet::Delimiter => return Err(NotAPush),
                Packet::Data(line) => push.add(str::from_utf8(line).map_err(|_| NotAPush)?)?,
            }
        }
    }

    fn add(&mut self, line: &str) -> Result<(), NotAPush> {
        let line = line.strip_suffix('\n').unwrap_or(line);
        if line.strip_prefix("shallow ").is_some_and(is_object_id) {
            return Ok(());
        }
        let (command, capabilities) = line.split_once('\0').unwrap_or((line, ""));
        for capability in capabilities.split_ascii_whitespace() {
            self.has_side_band |= capability == "side-band-64k";
            self.has_options |= capability.starts_with("push-options");
        }
        let [old, new, reference] = Vec::from_iter(command.split(' '))[..] else {
            return Err(NotAPush);
        };
        if !is_object_id(old) || !is_object_id(new) || reference.contains(char::is_control) {
            return Err(NotAPush);
        }
        self.commands.push(Command {
            reference: reference.into(),
            is_deletion: new.bytes().all(|digit| digit == b'0'),
        });
        Ok(())
    }

    /// Git sends a push with no commands first, to try its credentials before a large pack.
    pub(super) fn is_probe(&self) -> bool {
        self.commands.is_empty()
    }

    /// Returns why the push is refused, unless it only creates or moves `branch`.
    pub(super) fn refusal(&self, branch: &str) -> Option<String> {
        let own = format!("refs/heads/{branch}");
        if self.commands.iter().any(|command| command.reference != own) {
            Some(format!(
                "this run may push only its issue's branch; run: git push origin HEAD:{branch}"
            ))
        } else if self.commands.iter().any(|command| command.is_deletion) {
            Some(format!("this run may push {branch}, but not delete it"))
        } else if self.has_options {
            Some(format!(
                "push options are not passed on; push {branch} without them"
            ))
        } else {
            None
        }
    }

    /// Returns the answer that has git print the reason beside each ref.
    pub(super) fn report(&self, reason: &str) -> Vec<u8> {
        let mut report = pkt_line::encode(b"unpack ok\n");
        for command in &self.commands {
            report.extend(pkt_line::encode(
                format!("ng {:.1000} {reason}\n", command.reference).as_bytes(),
            ));
        }
        report.extend(FLUSH);
        if !self.has_side_band {
            return report;
        }
        let mut wrapped = Vec::new();
        for part in report.chunks(32 << 10) {
            wrapped.extend(pkt_line::encode(&[&[1], part].concat()));
        }
        wrapped.extend(FLUSH);
        wrapped
    }
}

#[cfg(test)]
mod tests {
    use proptest::{
        prelude::*,
        test_runner::{Config, RngSeed},
    };

    use super::*;

    fn body(lines: &[&str]) -> Vec<u8> {
        let expand = |line: &&str| {
            line.replace("OLD", &"0".repeat(40))
                .replace("NEW", &"a".repeat(40))
        };
        let packets = lines
            .iter()
            .map(expand)
            .flat_map(|line| pkt_line::encode(line.as_bytes()));
        packets.chain(*b"0000PACK").collect()
    }

    fn refusal(lines: &[&str]) -> Option<String> {
        Push::parse(&body(lines))
            .unwrap()
            .unwrap()
            .refusal("cadre/fix")
    }

    #[test]
    fn only_the_issues_branch_may_be_created_or_moved() {
        let own = "OLD NEW refs/heads/cadre/fix";
        assert_eq!(
            refusal(&[
                "shallow NEW\n",
                &format!("{own}\0 report-status side-band-64k")
            ]),
            None
        );
        for other in [
            "refs/heads/main",
            "refs/tags/cadre/fix",
            "refs/for/main",
            "refs/heads/cadre/fix/x",
        ] {
            assert!(
                refusal(&[own, &format!("OLD NEW {other}")])
                    .unwrap()
                    .contains("HEAD:cadre/fix")
            );
        }
        assert!(
            refusal(&["NEW OLD refs/heads/cadre/fix"])
                .unwrap()
                .contains("not delete")
        );
        assert!(
            refusal(&[&format!("{own}\0push-options")])
                .unwrap()
                .contains("options")
        );
        assert_eq!(
            Push::parse(&body(&["push-cert\0side-band-64k"])),
            Err(NotAPush)
        );
        assert!(Push::parse(b"0000").unwrap().unwrap().is_probe());
    }

    #[test]
    fn a_refusal_is_wrapped_for_a_client_that_reads_side_bands() {
        let report = |line| Push::parse(&body(&[line])).unwrap().unwrap().report("no");
        assert_eq!(report("OLD NEW r"), b"000eunpack ok\n000cng r no\n0000");
        assert_eq!(
            report("OLD NEW r\0side-band-64k"),
            b"0023\x01000eunpack ok\n000cng r no\n00000000"
        );
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

        #[test]
        fn nothing_is_judged_before_the_last_command_has_come(references in prop::collection::vec("[a-z/]{1,9}", 1..4)) {
            let lines = Vec::from_iter(references.iter().map(|name| format!("OLD NEW {name}")));
            let bytes = body(&Vec::from_iter(lines.iter().map(String::as_str)));
            let end = bytes.len() - "PACK".len();
            for length in 0..end {
                prop_assert_eq!(Push::parse(&bytes[..length]), Ok(None));
            }
            prop_assert_eq!(Push::parse(&bytes[..end]).unwrap().unwrap().commands.len(), lines.len());
        }
    }
}
