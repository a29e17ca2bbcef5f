//! The services that are known by name, and the ways in which each differs.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Transport {
    OpenaiChatCompletions,
    AnthropicMessages,
}

pub struct Preset {
    pub name: &'static str,
    pub display_name: &'static str,
    pub support_tier: &'static str,
    pub base_url: &'static str,
    pub api_key_env: &'static str,
    pub models: &'static [&'static str],
    pub transport: Transport,
    pub context_tokens: usize,
    /// What is offered by default, where the whole list would fill the context.
    pub tools: Option<&'static [&'static str]>,
    /// The field that bounds an answer.
    pub(super) limit_field: &'static str,
    pub(super) quirk: Option<Quirk>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Quirk {
    /// It fails a tool loop unless the model's reasoning is sent back.
    WantsReasoning,
    /// It reports while it reads a prompt if asked to, which keeps a slow one from looking dead.
    ReportsProgress,
    /// It states each call's cost.
    ReportsCost,
    /// It refuses `stream_options`, and sends usage unasked.
    NoStreamOptions,
}

/// Any other OpenAI-compatible server.
pub(super) const CUSTOM: Preset = Preset {
    name: "",
    display_name: "",
    support_tier: "custom",
    base_url: "",
    api_key_env: "",
    models: &[],
    transport: Transport::OpenaiChatCompletions,
    context_tokens: 32_000,
    tools: None,
    limit_field: "max_tokens",
    quirk: None,
};

const fn hosted(
    name: &'static str,
    display_name: &'static str,
    base_url: &'static str,
    api_key_env: &'static str,
    models: &'static [&'static str],
) -> Preset {
    Preset { api_key_env, models, context_tokens: 128_000, ..local(name, display_name, base_url) }
}

const fn local(name: &'static str, display_name: &'static str, base_url: &'static str) -> Preset {
    Preset { name, display_name, base_url, support_tier: "compatible", ..CUSTOM }
}

const FIRST_CLASS: &str = "first-class";

pub(super) static PRESETS: [Preset; 12] = [
    Preset {
        support_tier: FIRST_CLASS,
        limit_field: "max_completion_tokens",
        ..hosted("openai", "OpenAI", "https://api.openai.com/v1", "OPENAI_API_KEY", &["gpt-4.1-mini"])
    },
    Preset {
        transport: Transport::AnthropicMessages,
        context_tokens: 200_000,
        ..hosted("anthropic", "Anthropic", "https://api.anthropic.com/v1", "ANTHROPIC_API_KEY", &[])
    },
    Preset {
        support_tier: FIRST_CLASS,
        limit_field: "max_completion_tokens",
        quirk: Some(Quirk::ReportsCost),
        ..hosted(
            "openrouter",
            "OpenRouter",
            "https://openrouter.ai/api/v1",
            "OPENROUTER_API_KEY",
            &["openrouter/auto"],
        )
    },
    hosted("groq", "Groq", "https://api.groq.com/openai/v1", "GROQ_API_KEY", &["llama-3.3-70b-versatile"]),
    hosted(
        "together",
        "Together AI",
        "https://api.together.xyz/v1",
        "TOGETHER_API_KEY",
        &["meta-llama/Llama-3.3-70B-Instruct-Turbo"],
    ),
    Preset {
        quirk: Some(Quirk::NoStreamOptions),
        ..hosted(
            "mistral",
            "Mistral",
            "https://api.mistral.ai/v1",
            "MISTRAL_API_KEY",
            &["mistral-large-latest"],
        )
    },
    Preset {
        quirk: Some(Quirk::WantsReasoning),
        ..hosted(
            "deepseek",
            "DeepSeek",
            "https://api.deepseek.com",
            "DEEPSEEK_API_KEY",
            &["deepseek-v4-flash"],
        )
    },
    hosted("xai", "xAI", "https://api.x.ai/v1", "XAI_API_KEY", &["grok-4.3"]),
    Preset {
        support_tier: FIRST_CLASS,
        // Past its default, Ollama drops old messages without a word, so no overflow can be learnt of.
        context_tokens: 4096,
        tools: Some(&[
            "workspace.list",
            "workspace.readText",
            "workspace.search",
            "workspace.patch",
            "workspace.mutate",
        ]),
        ..local("ollama", "Ollama", "http://127.0.0.1:11434/v1")
    },
    Preset {
        quirk: Some(Quirk::ReportsProgress),
        ..local("llamacpp", "llama.cpp", "http://127.0.0.1:8080/v1")
    },
    Preset {
        api_key_env: "VLLM_API_KEY",
        models: &["local-model"],
        ..local("vllm", "vLLM", "http://127.0.0.1:8000/v1")
    },
    local("lmstudio", "LM Studio", "http://127.0.0.1:1234/v1"),
];

impl Preset {
    pub fn named(name: &str) -> Option<&'static Self> {
        PRESETS.iter().find(|preset| preset.name == name)
    }

    /// A hosted service has its quirks under any name. A local port could be anyone's.
    pub(super) fn of(name: &str, base_url: &str) -> &'static Self {
        let is_there =
            |preset: &&Self| preset.base_url.starts_with("https:") && base_url.starts_with(preset.base_url);
        PRESETS.iter().find(is_there).or_else(|| Self::named(name)).unwrap_or(&CUSTOM)
    }
}
