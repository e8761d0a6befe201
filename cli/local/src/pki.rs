//! Creates the keys of the control plane, made on the first start.

use anyhow::Result;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};

use crate::folder::{Folder, write_private};

pub(crate) const AUTHORITY: &str = "pki/ca.crt";
/// etcd and the API server both serve this certificate, and the API server also presents it to
/// etcd.
pub(crate) const CERTIFICATE: &str = "pki/tls.crt";
pub(crate) const KEY: &str = "pki/tls.key";
pub(crate) const SIGNING_KEY: &str = "pki/accounts.key";
pub(crate) const VERIFYING_KEY: &str = "pki/accounts.pub";

/// Creates the keys if they are missing, and returns the authority's certificate. The authority's
/// key is thrown away.
pub(crate) fn ensure(folder: &Folder) -> Result<String> {
    if !folder.path(AUTHORITY).exists() {
        let mut authority = CertificateParams::default();
        authority
            .distinguished_name
            .push(DnType::CommonName, "cadre up authority");
        authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        authority.key_usages = vec![
            KeyUsagePurpose::KeyCertSign,
            KeyUsagePurpose::DigitalSignature,
        ];
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;

        let mut server = CertificateParams::new(["127.0.0.1".to_owned(), "localhost".to_owned()])?;
        server
            .distinguished_name
            .push(DnType::CommonName, "cadre up");
        server.extended_key_usages = vec![
            ExtendedKeyUsagePurpose::ServerAuth,
            ExtendedKeyUsagePurpose::ClientAuth,
        ];
        // Python's strict certificate checks demand this extension.
        server.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        let accounts = KeyPair::generate()?;
        write_private(
            &folder.path(CERTIFICATE),
            server.signed_by(&key, &authority)?.pem(),
        )?;
        write_private(&folder.path(KEY), key.serialize_pem())?;
        write_private(&folder.path(SIGNING_KEY), accounts.serialize_pem())?;
        write_private(&folder.path(VERIFYING_KEY), accounts.public_key_pem())?;
        // This file is written last, because it marks the set as complete.
        write_private(&folder.path(AUTHORITY), authority.pem())?;
    }
    Ok(std::fs::read_to_string(folder.path(AUTHORITY))?)
}
