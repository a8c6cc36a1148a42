//! A signed OpenPGP message, as a store serves it.
//!
//! It is read packet by packet rather than through `pgp`'s `Message`, which puts no bound on
//! decompression and does not verify the version 3 signatures that Red Hat's releases carry.

use std::io::Read;

use bytes::Bytes;
use jiff::Timestamp;
use pgp::packet::{Packet, PacketParser, Signature};

/// The most that a blob may be, before and after decompression. Real ones are about 1 KiB.
pub const MAX_BYTES: usize = 50 << 10;

/// Enough for eight signers, each with a header and a signature, around the payload.
const MAX_PACKETS: usize = 17;

/// Why a blob does not count. Nothing that a store sent is quoted, except a key's id in hex.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Flaw {
    #[error("is over {} KiB", MAX_BYTES >> 10)]
    TooLarge,
    #[error("decompresses to over {} KiB", MAX_BYTES >> 10)]
    TooCompressed,
    #[error("is not a binary OpenPGP signed message")]
    Malformed,
    #[error("is signed by key {0}, which is in no keyring")]
    UnknownKey(String),
    #[error("is signed by a key that {0}")]
    BarredKey(&'static str),
    #[error("does not match its payload, which was changed after signing")]
    Altered,
    #[error("expired at {0}")]
    Expired(Timestamp),
    #[error("does not hold a container signature with known fields only")]
    NotAnImageSignature,
    #[error("is for another digest")]
    OtherDigest,
}

/// A payload and its signatures, none of them verified yet.
pub struct SignedMessage {
    pub payload: Bytes,
    pub signatures: Vec<Signature>,
}

impl SignedMessage {
    pub fn parse(blob: &[u8]) -> Result<Self, Flaw> {
        let mut packets = read_packets(blob)?;
        if let [Packet::CompressedData(compressed)] = packets.as_slice() {
            let mut inner = Vec::new();
            let reader = compressed.decompress().map_err(|_| Flaw::Malformed)?;
            reader
                .take(MAX_BYTES as u64 + 1)
                .read_to_end(&mut inner)
                .map_err(|_| Flaw::Malformed)?;
            if inner.len() > MAX_BYTES {
                return Err(Flaw::TooCompressed);
            }
            packets = read_packets(&inner)?;
        }

        let (mut payload, mut signatures) = (None, Vec::new());
        for packet in packets {
            match packet {
                Packet::LiteralData(literal) if payload.is_none() => {
                    payload = Some(literal.into_bytes());
                }
                Packet::Signature(signature) => signatures.push(signature),
                // It only lets a reader start hashing early.
                Packet::OnePassSignature(_) => {}
                _ => return Err(Flaw::Malformed),
            }
        }
        match payload {
            Some(payload) if !signatures.is_empty() => Ok(Self { payload, signatures }),
            _ => Err(Flaw::Malformed),
        }
    }
}

fn read_packets(bytes: &[u8]) -> Result<Vec<Packet>, Flaw> {
    let packets: Result<Vec<_>, _> = PacketParser::new(bytes).take(MAX_PACKETS + 1).collect();
    packets.ok().filter(|packets| packets.len() <= MAX_PACKETS).ok_or(Flaw::Malformed)
}

/// When the signature's own lifetime ends, if it has one.
pub fn expiry(signature: &Signature) -> Option<Timestamp> {
    let lifetime = signature.signature_expiration_time()?.as_secs()?;
    let created = signature.created().map_or(0, pgp::types::Timestamp::as_secs);
    Timestamp::from_second(i64::from(created) + i64::from(lifetime)).ok()
}

/// The id of the key that the signature claims to be from.
pub fn issuer(signature: &Signature) -> String {
    let by_id = signature.issuer_key_id().first().map(hex::encode_upper);
    let by_fingerprint =
        || signature.issuer_fingerprint().first().map(|print| hex::encode_upper(print.as_bytes()));
    by_id.or_else(by_fingerprint).unwrap_or_else(|| "(unnamed)".to_owned())
}
