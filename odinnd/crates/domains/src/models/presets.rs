//! The services that are known by name, and the ways in which each differs.
//!
//! A model named here is only a first suggestion. Onboarding offers those that the provider lists.

use reqwest::Url;

use super::{quirk::Quirk, wire::Transport};

pub struct Preset {
    pub name: &'static str,
    pub display_name: &'static str,
    pub support_tier: &'static str,
    /// Empty where each customer has an address of their own.
    pub base_url: &'static str,
    pub api_key_env: &'static str,
    pub models: &'static [&'static str],
    pub transport: Transport,
    pub context_tokens: usize,
    /// For an answer, where the format demands a limit and the usual one leaves no room to think.
    pub(super) max_tokens: Option<usize>,
    /// What is offered by default, where the whole list would fill the context.
    pub tools: Option<&'static [&'static str]>,
    /// For requests with tools. Hosted reasoning models refuse any.
    pub(super) tool_temperature: Option<f64>,
    pub(super) quirks: &'static [Quirk],
}

const FIRST_CLASS: &str = "first-class";
/// Where Azure serves OpenAI's own routes, beneath a resource's address.
const AZURE_PATH: &str = "/openai/v1";

/// Any other OpenAI-compatible server.
const CUSTOM: Preset = Preset {
    name: "",
    display_name: "",
    support_tier: "custom",
    base_url: "",
    api_key_env: "",
    models: &[],
    transport: Transport::CHAT_COMPLETIONS,
    context_tokens: 32_000,
    max_tokens: None,
    tools: None,
    tool_temperature: None,
    quirks: &[],
};

/// These servers sample at about 0.8 unless told otherwise, at which a small model makes up paths
/// and arguments.
const LOCAL: Preset = Preset {
    support_tier: "compatible",
    tool_temperature: Some(0.1),
    ..CUSTOM
};
const HOSTED: Preset = Preset {
    support_tier: "compatible",
    context_tokens: 128_000,
    ..CUSTOM
};

pub(super) static PRESETS: &[Preset] = &[
    Preset {
        name: "openai",
        display_name: "OpenAI",
        support_tier: FIRST_CLASS,
        base_url: "https://api.openai.com/v1",
        api_key_env: "OPENAI_API_KEY",
        models: &["gpt-6-luna"],
        transport: Transport::RESPONSES,
        quirks: &[Quirk::CompletionTokens],
        ..HOSTED
    },
    Preset {
        name: "anthropic",
        display_name: "Anthropic",
        base_url: "https://api.anthropic.com/v1",
        api_key_env: "ANTHROPIC_API_KEY",
        models: &["claude-sonnet-5-6"],
        transport: Transport::ANTHROPIC,
        context_tokens: 200_000,
        max_tokens: Some(32_000),
        quirks: &[Quirk::MarksCache],
        ..HOSTED
    },
    Preset {
        name: "gemini",
        display_name: "Google Gemini",
        base_url: "https://generativelanguage.googleapis.com/v1beta/openai",
        api_key_env: "GEMINI_API_KEY",
        models: &["gemini-flash-latest"],
        quirks: &[Quirk::SignsCalls],
        ..HOSTED
    },
    Preset {
        name: "openrouter",
        display_name: "OpenRouter",
        support_tier: FIRST_CLASS,
        base_url: "https://openrouter.ai/api/v1",
        api_key_env: "OPENROUTER_API_KEY",
        models: &["openrouter/auto"],
        quirks: &[Quirk::CompletionTokens, Quirk::ReportsCost],
        ..HOSTED
    },
    Preset {
        name: "azure",
        display_name: "Azure OpenAI",
        api_key_env: "AZURE_OPENAI_API_KEY",
        transport: Transport::RESPONSES,
        quirks: &[Quirk::CompletionTokens, Quirk::Deployments],
        ..HOSTED
    },
    Preset {
        name: "groq",
        display_name: "Groq",
        base_url: "https://api.groq.com/openai/v1",
        api_key_env: "GROQ_API_KEY",
        models: &["openai/gpt-oss-120b"],
        ..HOSTED
    },
    Preset {
        name: "together",
        display_name: "Together AI",
        base_url: "https://api.together.xyz/v1",
        api_key_env: "TOGETHER_API_KEY",
        models: &["zai-org/GLM-5.3-Flash"],
        ..HOSTED
    },
    Preset {
        name: "mistral",
        display_name: "Mistral",
        base_url: "https://api.mistral.ai/v1",
        api_key_env: "MISTRAL_API_KEY",
        models: &["mistral-large-latest"],
        quirks: &[Quirk::NoStreamOptions, Quirk::PlainCallIds],
        ..HOSTED
    },
    Preset {
        name: "deepseek",
        display_name: "DeepSeek",
        base_url: "https://api.deepseek.com",
        api_key_env: "DEEPSEEK_API_KEY",
        models: &["deepseek-flash"],
        quirks: &[Quirk::WantsReasoning],
        ..HOSTED
    },
    Preset {
        name: "xai",
        display_name: "xAI",
        base_url: "https://api.x.ai/v1",
        api_key_env: "XAI_API_KEY",
        models: &["grok-4.7"],
        ..HOSTED
    },
    Preset {
        name: "ollama",
        display_name: "Ollama",
        support_tier: FIRST_CLASS,
        base_url: "http://127.0.0.1:11434/v1",
        // Past its default, Ollama drops old messages without a word, so no overflow can be learnt
        // of.
        context_tokens: 4096,
        tools: Some(&[
            "workspace.list",
            "workspace.readText",
            "workspace.search",
            "workspace.patch",
            "workspace.mutate",
            "aside.read",
        ]),
        ..LOCAL
    },
    Preset {
        name: "llamacpp",
        display_name: "llama.cpp",
        base_url: "http://127.0.0.1:8080/v1",
        quirks: &[Quirk::ReportsProgress],
        ..LOCAL
    },
    Preset {
        name: "vllm",
        display_name: "vLLM",
        base_url: "http://127.0.0.1:8000/v1",
        api_key_env: "VLLM_API_KEY",
        models: &["local-model"],
        ..LOCAL
    },
    Preset {
        name: "lmstudio",
        display_name: "LM Studio",
        base_url: "http://127.0.0.1:1234/v1",
        ..LOCAL
    },
];

impl Preset {
    pub fn named(name: &str) -> Option<&'static Self> {
        PRESETS.iter().find(|preset| preset.name == name)
    }

    /// A hosted service has its quirks under any name. A local port could be anyone's.
    pub(super) fn of(name: &str, base_url: &Url) -> &'static Self {
        let is_azure = base_url
            .host_str()
            .is_some_and(|host| host.ends_with(".azure.com"));
        let hosted = PRESETS
            .iter()
            .find(|preset| preset.is_at(base_url) && (is_azure || !preset.has_deployments()));
        hosted.or_else(|| Self::named(name)).unwrap_or(&CUSTOM)
    }

    /// Whether this is the service itself, and not some gateway that the owner has given its name.
    pub(super) fn is_at(&self, base_url: &Url) -> bool {
        if self.has_deployments() {
            return matches!(base_url.path().trim_end_matches('/'), "" | AZURE_PATH);
        }
        self.base_url.starts_with("https:") && base_url.as_str().starts_with(self.base_url)
    }

    /// Azure's portal shows a resource's address without the path.
    pub(super) fn complete(&self, base_url: &mut Url) {
        if self.has_deployments() && base_url.path() == "/" {
            base_url.set_path(AZURE_PATH);
        }
    }

    fn has_deployments(&self) -> bool {
        self.quirks.contains(&Quirk::Deployments)
    }
}
