//! What would become of a call that policy admits.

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
        let places: Vec<String> = tool
            .zip(input)
            .into_iter()
            .flat_map(|(tool, input)| tool.declaration.arguments.paths_in(input))
            .map(Into::into)
            .collect();
        let site = self.site(settings.get(), None);
        let checking = site.work(move |workspace| {
            let mut places = places.iter();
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
