//! The embedding models on offer. Each file is pinned, so stored vectors always stay comparable.

use std::{fs::File, path::Path};

use odinn_core::{
    digest,
    error::{Error, Result},
};
use odinn_encoder::{TOKENIZER, WEIGHTS};

pub const HUB: &str = "huggingface.co";

pub struct Model {
    pub name: &'static str,
    pub revision: &'static str,
    pub files: [Pinned; 3],
    /// A text that shares no word with the query must be this similar to count as related.
    pub related: f32,
    /// To the others, all texts that are not mostly in Latin letters look alike.
    reads_any_script: bool,
}

pub struct Pinned {
    pub name: &'static str,
    pub bytes: u64,
    sha256: &'static str,
}

pub static ENGLISH: Model = Model {
    name: "all-MiniLM-L6-v2",
    revision: "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    files: [
        Pinned {
            name: "config.json",
            bytes: 612,
            sha256: "953f9c0d463486b10a6871cc2fd59f223b2c70184f49815e7efbcab5d8908b41",
        },
        Pinned {
            name: TOKENIZER,
            bytes: 466_247,
            sha256: "be50c3628f2bf5bb5e3a7f17b1f74611b2561a3a27eeab05e5aa30f411572037",
        },
        Pinned {
            name: WEIGHTS,
            bytes: 90_868_376,
            sha256: "53aa51172d142c89d9012cce15ae4d6cc0ca6895895114379cacb4fab128d9db",
        },
    ],
    related: 0.3,
    reads_any_script: false,
};

pub static MULTILINGUAL: Model = Model {
    name: "paraphrase-multilingual-MiniLM-L12-v2",
    revision: "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
    files: [
        Pinned {
            name: "config.json",
            bytes: 645,
            sha256: "6300193cb75e01cf80c96decef7187dfb33094d97cc1490b7ead6ff134476e4e",
        },
        Pinned {
            name: TOKENIZER,
            bytes: 9_081_518,
            sha256: "2c3387be76557bd40970cec13153b3bbf80407865484b209e655e5e4729076b8",
        },
        Pinned {
            name: WEIGHTS,
            bytes: 470_641_600,
            sha256: "eaa086f0ffee582aeb45b36e34cdd1fe2d6de2bef61f8a559a1bbc9bd955917b",
        },
    ],
    related: 0.3,
    reads_any_script: true,
};

pub static ALL: [&Model; 2] = [&ENGLISH, &MULTILINGUAL];

impl Model {
    pub fn bytes(&self) -> u64 {
        self.files.iter().map(|file| file.bytes).sum()
    }

    pub fn url_of(&self, file: &Pinned) -> String {
        format!(
            "https://{HUB}/sentence-transformers/{}/resolve/{}/{}",
            self.name, self.revision, file.name
        )
    }

    pub fn can_read(&self, text: &str) -> bool {
        let letters = || text.chars().filter(|c| c.is_alphabetic());
        self.reads_any_script || 2 * letters().filter(char::is_ascii).count() > letters().count()
    }

    /// Fails unless `folder` holds this very file.
    pub fn check(&self, file: &Pinned, folder: &Path) -> Result<()> {
        let path = folder.join(file.name);
        let is_sound = || -> std::io::Result<bool> {
            let content = File::open(&path)?;
            Ok(content.metadata()?.len() == file.bytes
                && digest::of_stream(content)? == file.sha256)
        };
        match is_sound() {
            Ok(true) => Ok(()),
            Ok(false) => Err(Error::invalid(format!(
                "{} does not have the checksum that {}'s has",
                file.name, self.name
            ))
            .hint(format!("Get it afresh from {}", self.url_of(file)))),
            Err(error) => Err(Error::invalid(format!("cannot read {}", path.display()))
                .about(error)
                .hint("The folder needs config.json, tokenizer.json and model.safetensors.")),
        }
    }
}
