//! Which model a run asks and on what terms, and going on to the next when that one stays down.

use odinn_core::{error::Result, json};
use odinn_domains::models::{Effort, MaxTokens, Model, Outage};
use odinn_engine::runs::Call;
use serde::{Deserialize, Serialize};

use super::{context::Context, task::Task, toolbox::Toolbox};

#[derive(Serialize, Deserialize)]
pub struct ModelChoice {
    pub model: String,
    pub task_class: Option<String>,
    pub max_tokens: Option<MaxTokens>,
    pub reasoning_effort: Option<Effort>,
    pub toolbox: Toolbox,
    /// Those that the task names. Without any, each model has its provider's.
    wanted_tools: Option<Vec<String>>,
    /// Those that have not been tried.
    #[serde(default)]
    fallbacks: Vec<String>,
    #[serde(default)]
    pub outages: Vec<Outage>,
}

impl ModelChoice {
    /// Gives the room that the model has, too.
    pub fn new(call: &Call, task: &Task, model: Model<'_>) -> Result<(Self, usize)> {
        let fallbacks = model.fallbacks(&call.settings, task.fallback_models.as_deref())?;
        let mut choice = Self {
            model: String::new(),
            task_class: task.task_class.clone().map(Into::into),
            max_tokens: task.max_tokens,
            reasoning_effort: task.reasoning_effort,
            toolbox: Toolbox::default(),
            wanted_tools: task.tools.clone(),
            fallbacks: fallbacks.iter().map(Model::to_string).collect(),
            outages: Vec::new(),
        };
        let room = choice.take_up(call, model)?;
        Ok((choice, room))
    }

    /// Goes on to the next model that can be asked, and gives its room. `cause` is why the present
    /// one cannot.
    pub fn fall_back(&mut self, call: &Call, cause: String) -> Option<usize> {
        let mut outages = vec![Outage {
            model: self.model.clone(),
            cause,
        }];
        while !self.fallbacks.is_empty() {
            let id = self.fallbacks.remove(0);
            match Model::choose(&call.settings, Some(&id))
                .and_then(|model| self.take_up(call, model))
            {
                Ok(room) => {
                    self.outages.extend(outages);
                    return Some(room);
                }
                Err(error) => outages.push(Outage {
                    model: id,
                    cause: error.to_string(),
                }),
            }
        }
        self.outages.extend(outages.into_iter().skip(1));
        None
    }

    fn take_up(&mut self, call: &Call, model: Model<'_>) -> Result<usize> {
        model.provider.key(&call.executor.secrets)?;
        let wanted = self.wanted_tools.clone().or_else(|| model.provider.tools());
        self.toolbox = Toolbox::pack(call, wanted.as_deref(), model.provider.context_tokens())?;
        self.model = model.to_string();
        let tool_bytes = json::size(&self.toolbox.signatures(&call.executor.registry));
        let answer_tokens = self.max_tokens.or(model.settings().max_tokens);
        Ok(Context::room_in(
            model.provider.context_tokens(),
            answer_tokens,
            tool_bytes,
        ))
    }
}
