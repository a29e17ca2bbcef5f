use std::any::Any;

use serde::de::DeserializeOwned;

use crate::{
    error::{Error, Result},
    json::{self, Object},
};

pub const VERSION: u64 = 1;

/// The value of one top-level key. It takes its default when the key is absent.
pub trait Section: DeserializeOwned + Default + Send + Sync + 'static {
    const KEY: &'static str;

    /// Checks what the type alone cannot.
    fn check(&self) -> Result<()> {
        Ok(())
    }
}

pub fn section_in<S: Section>(document: &Object) -> Result<S> {
    let section = document
        .get(S::KEY)
        .map(|value| json::decode_field::<S>(S::KEY, value));
    let section = section.transpose()?.unwrap_or_default();
    section.check().map(|()| section)
}

type Reader = Box<dyn Fn(&Object, &Settings) -> Result<Box<dyn Any + Send + Sync>> + Send + Sync>;

/// How to read each section that the daemon knows. Other top-level keys are left alone.
#[derive(Default)]
pub struct Sections(Vec<(&'static str, Reader)>);

impl Sections {
    pub fn with<S: Section>(self) -> Self {
        self.with_compiled(|section: S, _| Ok(section))
    }

    /// Keeps what `compile` makes of the section, once for each version of the file. It also gets
    /// the sections that were listed before.
    pub fn with_compiled<S: Section, T: Send + Sync + 'static>(
        mut self,
        compile: impl Fn(S, &Settings) -> Result<T> + Send + Sync + 'static,
    ) -> Self {
        let read: Reader = Box::new(move |document, earlier| {
            Ok(Box::new(compile(section_in(document)?, earlier)?))
        });
        self.0.push((S::KEY, read));
        self
    }

    pub(super) fn knows(&self, key: &str) -> bool {
        key == "version" || self.0.iter().any(|(known, _)| *known == key)
    }

    pub(super) fn read(&self, document: &Object) -> Result<Settings> {
        match document.get("version").map(serde_json::Value::as_u64) {
            None | Some(Some(VERSION)) => {
                self.0
                    .iter()
                    .try_fold(Settings(Vec::new()), |mut settings, (_, read)| {
                        settings.0.push(read(document, &settings)?);
                        Ok(settings)
                    })
            }
            Some(Some(VERSION..)) => Err(Error::invalid_field(
                "version",
                "it is for a newer version of Odinn",
            )),
            Some(_) => Err(Error::invalid_field(
                "version",
                format_args!("expected {VERSION}"),
            )),
        }
    }
}

/// Every section of one valid document.
pub struct Settings(Vec<Box<dyn Any + Send + Sync>>);

impl Settings {
    pub fn get<T: 'static>(&self) -> &T {
        self.0
            .iter()
            .find_map(|section| section.downcast_ref())
            .expect("the daemon lists every section")
    }
}
