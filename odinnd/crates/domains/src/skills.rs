//! Skills: instructions in the `SKILL.md` format, which a model loads when it needs them. They
//! grant nothing.

use std::{collections::BTreeMap, io::Read, path::Path};

use odinn_core::{
    audit::{Audit, Event, EventType},
    digest,
    error::{Error, Result},
    json::Nothing,
    text,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sqlx::{FromRow, SqliteConnection, SqlitePool, types::Json};

const FILE_NAME: &str = "SKILL.md";
const MAX_FILE_BYTES: usize = 256 << 10;
const MAX_BYTES: usize = 4 << 20;
const MAX_ENTRIES: usize = 500;
const MAX_DESCRIPTION_CHARS: usize = 8192;
const MAX_SKILLS: i64 = 200;

#[derive(Serialize, JsonSchema, FromRow)]
pub struct Skill {
    name: String,
    description: String,
    enabled: bool,
}

/// Any other field, `allowed-tools` included, has no effect.
#[derive(Deserialize)]
struct FrontMatter {
    name: String,
    description: String,
}

/// A skill as it was read from its folder.
pub struct Package {
    front: FrontMatter,
    body: String,
    pub companions: Companions,
}

/// The other files of a skill's folder.
#[derive(Default)]
pub struct Companions {
    files: BTreeMap<String, String>,
    /// Those that are no UTF-8 text of up to 256 KiB.
    pub left_out: Vec<String>,
}

impl Package {
    /// `path` is a `SKILL.md`, or its folder. Blocks on the disk.
    pub fn read(path: &Path) -> Result<Self> {
        let file = if path.is_dir() {
            path.join(FILE_NAME)
        } else {
            path.into()
        };
        let parsed = read_text(&file).and_then(|text| parse(&text));
        let (front, body) = parsed.map_err(|error| error.within(file.display()))?;
        // A file of another name may lie anywhere, among files that are no part of it.
        let folder = file.parent().filter(|_| file.ends_with(FILE_NAME));
        Ok(Self {
            front,
            body,
            companions: folder.map(companions).transpose()?.unwrap_or_default(),
        })
    }
}

fn read_text(file: &Path) -> Result<String> {
    let unreadable = |error| {
        Error::invalid("it cannot be read")
            .about(error)
            .hint("Name a SKILL.md, or its folder.")
    };
    let mut text = String::new();
    if file.metadata().map_err(unreadable)?.len() > MAX_FILE_BYTES as u64 || !file.is_file() {
        return Err(Error::invalid("it is no file of up to 256 KiB")
            .hint("Move the detail to other files in its folder."));
    }
    std::fs::File::open(file)
        .and_then(|mut file| file.read_to_string(&mut text))
        .map_err(unreadable)?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}

fn parse(text: &str) -> Result<(FrontMatter, String)> {
    let unfit = |cause: &str| {
        Error::invalid(cause)
            .hint("Start it with `name` and `description` between two lines of ---.")
    };
    let mut lines = text.trim_start().lines();
    let is_fence = |line: &str| line.trim_end() == "---";
    lines
        .next()
        .filter(|line| is_fence(line))
        .ok_or_else(|| unfit("it has no front matter"))?;
    let yaml = strict(lines.by_ref().take_while(|line| !is_fence(line)));
    let front: FrontMatter = serde_saphyr::from_str(&yaml)
        .map_err(|error| unfit("its front matter is not valid").about(error))?;
    let description = front
        .description
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");
    let body = lines.collect::<Vec<_>>().join("\n");
    match () {
        () if !text::is_name(&front.name, "-_", 1..=64) => {
            Err(unfit("its name is not 1 to 64 letters, digits and hyphens"))
        }
        () if !(1..=MAX_DESCRIPTION_CHARS).contains(&description.chars().count()) => {
            Err(unfit("its description is not 1 to 8,192 characters"))
        }
        () if body.trim().is_empty() => Err(unfit("no instructions follow its front matter")),
        () => Ok((
            FrontMatter {
                description,
                ..front
            },
            body.trim().into(),
        )),
    }
}

/// People write front matter more loosely than YAML allows. So the fields that Odinn does not read
/// are left out, and a bare description becomes a block, where `: ` and `#` are text.
fn strict<'a>(lines: impl Iterator<Item = &'a str>) -> String {
    let mut yaml = String::new();
    let mut is_read = false;
    for line in lines {
        let field = line
            .split_once(':')
            .filter(|_| !line.starts_with([' ', '\t']));
        is_read = field.map_or(is_read, |(name, _)| {
            matches!(name.trim_matches(['"', ' ']), "name" | "description")
        });
        match field {
            Some(("description", text))
                if text.trim().starts_with(|first| !"\"'|>".contains(first)) =>
            {
                yaml.extend(["\ndescription: >\n ", text.trim()]);
            }
            _ => yaml.extend(["\n", if is_read { line } else { "" }]),
        }
    }
    yaml
}

/// The other text files in a skill's folder. Hidden files, links and files over the limit are left
/// out.
fn companions(root: &Path) -> Result<Companions> {
    let mut found = Companions::default();
    let mut folders = vec![root.to_owned()];
    let mut entries = 0;
    let mut bytes = 0;
    while let Some(folder) = folders.pop() {
        let listed = folder
            .read_dir()
            .map_err(|error| Error::invalid("the skill's folder cannot be read").about(error))?;
        for entry in listed
            .flatten()
            .filter(|entry| !entry.file_name().to_string_lossy().starts_with('.'))
        {
            let path = entry.path();
            let kind = entry.file_type().ok();
            let name = path
                .strip_prefix(root)
                .unwrap_or(&path)
                .to_string_lossy()
                .into_owned();
            if kind.is_some_and(|kind| kind.is_dir()) {
                folders.push(path);
            } else if name != FILE_NAME {
                let is_plain = kind.is_some_and(|kind| kind.is_file());
                match is_plain.then(|| read_text(&path)) {
                    Some(Ok(text)) => {
                        bytes += text.len();
                        found.files.insert(name, text);
                    }
                    _ => found.left_out.push(name),
                }
            }
            entries += 1;
            if entries > MAX_ENTRIES || bytes > MAX_BYTES {
                return Err(Error::invalid(
                    "the skill's folder holds over 500 entries or 4 MiB of text",
                )
                .hint("Give it a folder of its own."));
            }
        }
    }
    Ok(found)
}

/// It is disabled until the operator says otherwise, even if it replaces one that was not.
pub async fn add(
    audit: &Audit,
    actor: &'static str,
    Package {
        front,
        body,
        companions,
    }: Package,
) -> Result<Skill> {
    let adding = audit.transact(move |db| {
        Box::pin(async move {
            let insert = sqlx::query_as(
                "REPLACE INTO skills (name, description, enabled, body, files)
                 SELECT ?1, ?2, false, ?3, ?4
                 WHERE (SELECT count(*) FROM skills WHERE name != ?1) < ?5
                 RETURNING name, description, enabled",
            )
            .bind(&front.name)
            .bind(&front.description)
            .bind(&body)
            .bind(Json(&companions.files))
            .bind(MAX_SKILLS);
            let full = || {
                Error::conflict(format!("there are {MAX_SKILLS} skills already"))
                    .hint("Remove some.")
            };
            let data = json!({
                "name": front.name,
                "change": "added",
                "digest": digest::bare(&body),
            });
            Ok((
                insert.fetch_optional(db).await?.ok_or_else(full)?,
                vec![Event::standalone(EventType::SkillChanged, actor, &data)],
            ))
        })
    });
    adding.await
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Change {
    Enabled,
    Disabled,
    Removed,
}

pub async fn change(
    audit: &Audit,
    actor: &'static str,
    name: String,
    change: Change,
) -> Result<Skill> {
    let statement = match change {
        Change::Enabled => {
            "UPDATE skills SET enabled = true WHERE name = ? RETURNING name, description, enabled"
        }
        Change::Disabled => {
            "UPDATE skills SET enabled = false WHERE name = ? RETURNING name, description, enabled"
        }
        Change::Removed => {
            "DELETE FROM skills WHERE name = ? RETURNING name, description, false AS enabled"
        }
    };
    let changing = audit.transact(move |db| {
        Box::pin(async move {
            let absent = || Error::not_found("skill", &name).hint("`odinn skill list` lists them.");
            let skill = sqlx::query_as(statement)
                .bind(&name)
                .fetch_optional(db)
                .await?
                .ok_or_else(absent)?;
            Ok((
                skill,
                vec![Event::standalone(
                    EventType::SkillChanged,
                    actor,
                    &json!({"name": name, "change": change}),
                )],
            ))
        })
    });
    changing.await
}

pub async fn all(readers: &SqlitePool) -> Result<Vec<Skill>> {
    Ok(
        sqlx::query_as("SELECT name, description, enabled FROM skills ORDER BY name")
            .fetch_all(readers)
            .await?,
    )
}

#[derive(Serialize, JsonSchema)]
pub struct SkillCatalog {
    skills: Vec<Skill>,
}

pub async fn catalog(db: &mut SqliteConnection, _: Nothing) -> Result<SkillCatalog> {
    Ok(SkillCatalog {
        skills: sqlx::query_as(
            "SELECT name, description, enabled FROM skills WHERE enabled ORDER BY name",
        )
        .fetch_all(db)
        .await?,
    })
}

#[derive(Deserialize, JsonSchema)]
pub struct Load {
    name: String,
    /// One of the skill's `files`, in place of its instructions.
    file: Option<String>,
}

#[derive(Serialize, JsonSchema, FromRow)]
#[schemars(rename = "LoadedSkill")]
pub struct Loaded {
    content: String,
    #[sqlx(json)]
    files: Vec<String>,
}

pub async fn load(db: &mut SqliteConnection, Load { name, file }: Load) -> Result<Loaded> {
    let found = sqlx::query_as(
        "SELECT iif(?2 IS NULL, body, (SELECT value FROM json_each(files)
         WHERE key = ?2)) AS content,
            (SELECT json_group_array(key) FROM json_each(files)) AS files
         FROM skills WHERE name = ?1 AND enabled AND content IS NOT NULL",
    )
    .bind(&name)
    .bind(&file)
    .fetch_optional(db)
    .await?;
    found.ok_or_else(|| Error::not_found("enabled skill, or file of one,", file.unwrap_or(name)))
}
