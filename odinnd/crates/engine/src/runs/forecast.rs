//! What would become of a call that policy admits.

use odinn_core::json::Object;
use schemars::JsonSchema;
use serde::Serialize;

use super::{Executor, Exposure, ModelsChoice};
use crate::gate::{Preview, PreviewRequest};

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Forecast {
    #[serde(flatten)]
    policy: Preview,
    /// Why the tool itself would refuse, in the assigned workspace, whatever policy admits.
    #[serde(skip_serializing_if = "Option::is_none")]
    refusal: Option<String>,
    /// Why a model that has read nothing yet would have to ask.
    #[serde(skip_serializing_if = "Option::is_none")]
    model_asks: Option<&'static str>,
}

impl Executor {
    pub async fn forecast(&self, request: PreviewRequest) -> Forecast {
        let settings = self.config.settings();
        let tool = self.registry.get(&request.tool_name).ok();
        let unexposed = ModelsChoice {
            exposure: Exposure::NONE,
            was_offered: true,
            has_safe_address: false,
        };
        let offered = tool.filter(|tool| tool.offer.is_some());
        let input = request.input.as_ref();
        let places = tool
            .zip(input)
            .map(|(tool, input)| named(tool.declaration.arguments.paths, input));
        let site = self.site(settings.get(), None);
        let checking = site.work(move |workspace| {
            let mut places = places.into_iter().flatten();
            places.try_for_each(|path| workspace.refuse_sensitive(path.trim_start_matches("./")))
        });
        Forecast {
            refusal: checking
                .await
                .err()
                .map(|error| self.secrets.redactor().describe(&error)),
            model_asks: offered.and_then(|tool| tool.consent_needed(unexposed)),
            policy: Preview::of(settings.get(), request),
        }
    }
}

fn named(fields: &[&str], input: &Object) -> Vec<String> {
    let values = fields.iter().filter_map(|field| input.get(*field));
    let items = values.flat_map(|value| {
        value
            .as_array()
            .map_or(std::slice::from_ref(value), Vec::as_slice)
    });
    items
        .filter_map(|item| Some(item.as_str()?.into()))
        .collect()
}
