use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use chacha20poly1305::{
    XChaCha20Poly1305, XNonce,
    aead::{Aead, Payload},
};
use hmac::{Hmac, KeyInit, Mac};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use sha2::Sha256;

use crate::{
    error::{Error, Result},
    json,
};

const NONCE_BYTES: usize = 24;
const TAG_BYTES: usize = 16;

/// A 256-bit key that stays in the state folder. Each use names its purpose, so that what is made
/// for one cannot pass for another.
#[derive(Clone, Serialize, Deserialize)]
pub struct PrivateKey(#[serde(with = "hex")] [u8; 32]);

impl PrivateKey {
    pub fn random() -> Self {
        Self(super::random_bytes())
    }

    /// HMAC-SHA256 over `purpose` and `parts`, each preceded by its length as 8 bytes, big-endian.
    pub fn sign(&self, purpose: &str, parts: &[&[u8]]) -> [u8; 32] {
        let mut mac =
            Hmac::<Sha256>::new_from_slice(&self.0).expect("HMAC takes a key of any length");
        for part in [purpose.as_bytes()].iter().chain(parts) {
            mac.update(&(part.len() as u64).to_be_bytes());
            mac.update(part);
        }
        mac.finalize().into_bytes().into()
    }

    /// A digest that cannot be matched against guesses without the key.
    pub fn digest(&self, text: impl AsRef<[u8]>) -> String {
        format!(
            "hmac-sha256:{}",
            hex::encode(self.sign("digest", &[text.as_ref()]))
        )
    }

    /// An opaque token that holds `content` and opens only with the same `context`. The nonce
    /// derives from both, so equal requests get equal tokens.
    pub fn seal(&self, context: &[u8], content: &[u8]) -> String {
        let mut sealed = self.sign("nonce", &[context, content])[..NONCE_BYTES].to_vec();
        let nonce = XNonce::try_from(sealed.as_slice()).expect("cut to the size of a nonce");
        let encrypted = self.cipher().encrypt(
            &nonce,
            Payload {
                msg: content,
                aad: context,
            },
        );
        sealed.extend(encrypted.expect("the content is far below the cipher's limit"));
        URL_SAFE_NO_PAD.encode(sealed)
    }

    /// The length of what [`Self::seal`] makes of so many bytes.
    pub fn sealed_length(content_bytes: usize) -> usize {
        ((NONCE_BYTES + content_bytes + TAG_BYTES) * 4).div_ceil(3)
    }

    pub fn unseal(&self, context: &[u8], token: &str) -> Option<Vec<u8>> {
        let sealed = URL_SAFE_NO_PAD.decode(token).ok()?;
        let (nonce, encrypted) = sealed.split_first_chunk::<NONCE_BYTES>()?;
        self.cipher()
            .decrypt(
                &(*nonce).into(),
                Payload {
                    msg: encrypted,
                    aad: context,
                },
            )
            .ok()
    }

    /// Seals what must wait on disk, for the one thing with this id.
    pub fn seal_value(&self, id: &str, value: &impl Serialize) -> String {
        self.seal(
            format!("waiting:{id}").as_bytes(),
            json::to_string(value).as_bytes(),
        )
    }

    pub fn unseal_value<T: DeserializeOwned>(&self, id: &str, sealed: &str) -> Result<T> {
        let value = self
            .unseal(format!("waiting:{id}").as_bytes(), sealed)
            .and_then(|content| json::parse_own(&content));
        value.ok_or_else(|| {
            Error::internal(format!("the sealed input of {id} is damaged"))
                .hint("Send the call anew.")
        })
    }

    fn cipher(&self) -> XChaCha20Poly1305 {
        XChaCha20Poly1305::new(&self.sign("cipher", &[]).into())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_token_opens_only_whole_and_in_its_context(content: Vec<u8>, cut in 0..50_usize) {
            let key = PrivateKey([7; 32]);
            let token = key.seal(b"here", &content);
            prop_assert_eq!(token.len(), PrivateKey::sealed_length(content.len()));
            prop_assert_eq!(key.unseal(b"there", &token), None);
            prop_assert_eq!(key.unseal(b"here", &token[..cut]), None);
            prop_assert_eq!(key.unseal(b"here", &token), Some(content));
        }
    }
}
