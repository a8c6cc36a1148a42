//! A set of OpenPGP public keys, any one of which may sign for it.
//!
//! A key's expiry is not checked: a release outlives the key that signed it.

use pgp::composed::{Deserializable, SignedPublicKey, SignedPublicSubKey};
use pgp::packet::{PublicKey, PublicSubkey, Signature, SignatureType, SubpacketData};
use pgp::types::{Tag, VerifyingKey};

use super::blob::Flaw;

const ARMOR_HEADER: &str = "-----BEGIN PGP PUBLIC KEY BLOCK-----";

pub struct Keyring {
    pub name: String,
    keys: Vec<Key>,
}

struct Key {
    material: Material,
    /// Why its signatures do not count, as the end of "a key that ...".
    barred: Option<&'static str>,
}

enum Material {
    Primary(PublicKey),
    Subkey(PublicSubkey),
}

impl Keyring {
    /// Reads every armoured block in `text`, or else `text` itself as binary.
    pub fn parse(name: &str, text: &str) -> Option<Self> {
        let mut keys = Vec::new();
        let mut blocks: Vec<_> =
            text.split(ARMOR_HEADER).skip(1).map(|rest| format!("{ARMOR_HEADER}{rest}")).collect();
        if blocks.is_empty() {
            blocks.push(text.to_owned());
        }
        for block in blocks {
            let (certificates, _) = SignedPublicKey::from_reader_many(block.as_bytes()).ok()?;
            for certificate in certificates {
                keys.extend(keys_of(certificate.ok()?));
            }
        }
        (!keys.is_empty()).then(|| Self { name: name.to_owned(), keys })
    }

    /// The fingerprint of the key that made `signature`, or `None` if it is from no key here.
    pub fn signer(&self, signature: &Signature, payload: &[u8]) -> Result<Option<String>, Flaw> {
        let mut signer = None;
        // A key can be listed twice, and a revoked copy must outweigh one from before.
        for key in &self.keys {
            let made_it = match &key.material {
                Material::Primary(key) => fingerprint_if_signer(key, signature, payload)?,
                Material::Subkey(key) => fingerprint_if_signer(key, signature, payload)?,
            };
            if let (Some(_), Some(reason)) = (&made_it, key.barred) {
                return Err(Flaw::BarredKey(reason));
            }
            signer = signer.or(made_it);
        }
        Ok(signer)
    }
}

fn fingerprint_if_signer(
    key: &impl VerifyingKey,
    signature: &Signature,
    payload: &[u8],
) -> Result<Option<String>, Flaw> {
    if signature.verify(key, payload).is_ok() {
        return Ok(Some(hex::encode_upper(key.fingerprint().as_bytes())));
    }
    let claims_this_key = signature.issuer_key_id().contains(&&key.legacy_key_id())
        || signature.issuer_fingerprint().contains(&&key.fingerprint());
    if claims_this_key { Err(Flaw::Altered) } else { Ok(None) }
}

fn keys_of(certificate: SignedPublicKey) -> Vec<Key> {
    let SignedPublicKey { primary_key: primary, details, public_subkeys } = certificate;
    let revoked = (!details.revocation_signatures.is_empty()).then_some(REVOKED);

    let subkey = |subkey: SignedPublicSubKey| {
        let is_revoked = subkey
            .signatures
            .iter()
            .any(|signature| signature.typ() == Some(SignatureType::SubkeyRevocation));
        let is_bound = subkey.verify_bindings(&primary).is_ok();
        let bindings = if is_bound { subkey.signatures.iter() } else { [].iter() };
        let barred =
            if is_revoked { Some(REVOKED) } else { revoked.or_else(|| barred_by(bindings)) };
        Key { material: Material::Subkey(subkey.key), barred }
    };
    let mut keys: Vec<_> = public_subkeys.into_iter().map(subkey).collect();

    let certifications = details.users.iter().flat_map(|user| {
        user.signatures.iter().filter(|signature| {
            signature.typ() != Some(SignatureType::CertRevocation)
                && signature.verify_certification(&primary, Tag::UserId, &user.id).is_ok()
        })
    });
    let direct =
        details.direct_signatures.iter().filter(|signature| signature.verify_key(&primary).is_ok());
    let barred = revoked.or_else(|| barred_by(certifications.chain(direct)));
    keys.push(Key { material: Material::Primary(primary), barred });
    keys
}

const REVOKED: &str = "is revoked";

/// Goes by the newest of a key's verified self-signatures that states its uses. If none does, it may sign.
fn barred_by<'a>(self_signatures: impl Iterator<Item = &'a Signature>) -> Option<&'static str> {
    let states_uses = |signature: &Signature| {
        let mut subpackets = signature
            .config()
            .into_iter()
            .flat_map(pgp::packet::SignatureConfig::hashed_subpackets);
        subpackets.any(|subpacket| matches!(subpacket.data, SubpacketData::KeyFlags(_)))
    };
    let created = |signature: &Signature| signature.created().map(pgp::types::Timestamp::as_secs);
    match self_signatures.max_by_key(|signature| (states_uses(signature), created(signature))) {
        None => Some("has no valid self-signature"),
        Some(newest) if states_uses(newest) && !newest.key_flags().sign() => {
            Some("is not meant for signing")
        }
        Some(_) => None,
    }
}
