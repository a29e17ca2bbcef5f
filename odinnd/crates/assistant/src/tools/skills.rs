//! What a model can see of the skills that are enabled.

use odinn_domains::skills;
use odinn_engine::{
    gate::{Capability, Declaration},
    runs::{Keep, Offer, Projection, Tool},
};

use super::Domains;

pub const LIST: &str = "skill.list";
pub const LOAD: &str = "skill.load";

const RECORD: Projection = Projection {
    input: Keep::Only(&[]),
    output: Keep::Only(&[]),
    drops_content: true,
};

pub fn tools(Domains { readers, .. }: &Domains) -> Vec<Tool> {
    let list = Declaration::reading(
        LIST,
        "Lists the skills, each with what it is for.",
        &[Capability::SKILL_CATALOG],
    );
    let load = Declaration::reading(
        LOAD,
        "Gives a skill's instructions.",
        &[Capability::SKILL_HYDRATE],
    );
    vec![
        Tool::querying(list, RECORD, readers, skills::catalog).offered(Offer::of(&[])),
        Tool::querying(load, RECORD, readers, skills::load)
            .offered(Offer::of(&["name", "file"]).viewed_by(super::views::skill))
            .tidying(),
    ]
}
