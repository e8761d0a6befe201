//! Decides where an address that a stranger gave may lead.

use std::net::{IpAddr, Ipv4Addr};

pub fn is_public(address: IpAddr) -> bool {
    let v4 = |address: Ipv4Addr| {
        let is_special = matches!(
            address.octets(),
            [0 | 224.., ..] | [100, 64..128, ..] | [198, 18 | 19, ..] | [192, 0, 0, _]
        );
        !(is_special || address.is_private() || address.is_loopback() || address.is_link_local())
    };
    match address.to_canonical() {
        IpAddr::V4(address) => v4(address),
        // 6to4 and Teredo stand for IPv4 addresses.
        IpAddr::V6(address) => {
            matches!(address.segments(), [0x2000..0x4000, ..])
                && !matches!(address.segments(), [0x2002, ..] | [0x2001, 0, ..])
        }
    }
}

#[test]
fn only_public_addresses_pass_in_any_spelling() {
    let passes = |address: &str| is_public(address.parse().unwrap());
    let inner = "0.0.0.0 10.1.2.3 100.64.0.1 127.0.0.1 169.254.1.1 172.31.0.1 192.168.0.1 \
         198.19.0.1 255.255.255.255 :: ::1 fd00::1 fe80::1 \
         ::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1::";
    assert_eq!(inner.split(' ').find(|address| passes(address)), None);
    assert!(
        ["93.184.215.14", "100.128.0.1", "172.32.0.1", "2606:4700::1"]
            .into_iter()
            .all(passes)
    );
}
