use odinn_core::json;
use odinn_core::{config::Section, error::Result};
use serde_json::{Value, json};

use super::*;

const fn tool(
    name: &'static str,
    capabilities: &'static [Capability],
    legacy_grant: &'static str,
) -> Declaration {
    Declaration {
        name,
        description: "",
        capabilities,
        legacy_grant: Some(legacy_grant),
        safety: Safety::READ,
        content: Content::Plain,
        arguments: Arguments::FOREIGN,
        uses_web: false,
        changes_files: false,
        takes_folder: false,
        only_as_job: false,
        switch: Switch {
            is_on: |_| true,
            hint: "",
        },
        needs_operator: false,
        is_live_only: false,
        serves_schedules: None,
        changes_schedules: false,
    }
}

static TOOLS: [Declaration; 4] = [
    tool("read", &[Capability::WORKSPACE_INSPECT], "old.read"),
    tool(
        "both",
        &[Capability::WORKSPACE_INSPECT, Capability::GIT_READ],
        "agent.delegate",
    ),
    Declaration {
        arguments: Arguments::UNKNOWN,
        ..tool("exec", &[Capability::PROCESS_EXECUTE], "process.exec")
    },
    Declaration {
        uses_web: true,
        ..tool("web.get", &[Capability::GIT_READ], "web.read")
    },
];

fn compile(policy: &Value) -> Result<Policy> {
    let section: PolicySection = json::decode_field("policy", policy)?;
    section.check()?;
    Policy::compile(section, Catalog::of(&TOOLS).into())
}

fn preview(policy: &Value, request: &Value) -> Value {
    json::to_value(&Preview::of(
        &compile(policy).unwrap(),
        json::decode(request.as_object().unwrap()).unwrap(),
    ))
}

fn rule(kind: &str, value: &str, enforcement: &str) -> Value {
    json!({
        "allowedCapabilities": ["workspace.inspect", "process.execute"],
        "invariants": [{"id": "rule", "type": kind, "values": [value], "enforcement": enforcement}],
    })
}

#[test]
fn the_first_failing_check_gives_the_code() {
    let read = || json!({"tool": "read"});
    let at = |path: &str| json!({"tool": "read", "input": {"path": path}});
    let docs = || rule("filesystem.allowed-roots", "./docs/", "block");
    let scoped = || {
        json!({
            "allowedCapabilities": [],
            "scopedCapabilities": [{"tool": "read", "capability": "workspace.inspect"}],
        })
    };
    let wipe = json!({"command": "wipe", "args": ["--all"]});
    for (policy, request, code) in [
        (json!({}), read(), ""),
        (json!({}), json!({"tool": "other"}), "UNKNOWN_TOOL"),
        (
            json!({"deniedTools": ["exec"]}),
            json!({"tool": "exec"}),
            "TOOL_DENIED",
        ),
        (
            json!({}),
            json!({"tool": "exec", "skillCapabilities": ["process.execute"]}),
            "CAPABILITY_DENIED",
        ),
        (
            json!({"security": {"web": {"enabled": false}}}),
            json!({"tool": "web.get"}),
            "SECURITY_SURFACE_DISABLED",
        ),
        (json!({"maxInputBytes": 2}), read(), ""),
        (json!({"maxInputBytes": 2}), at("a"), "INPUT_TOO_LARGE"),
        (scoped(), read(), ""),
        (scoped(), json!({"tool": "both"}), "CAPABILITY_DENIED"),
        (json!({"allowedCapabilities": ["old.read"]}), read(), ""),
        (
            json!({"allowedCapabilities": ["old.read", "git.read"]}),
            json!({"tool": "both"}),
            "CAPABILITY_DENIED",
        ),
        (
            json!({"allowedCapabilities": ["agent.delegate"]}),
            json!({"tool": "both"}),
            "",
        ),
        (
            json!({"allowedCapabilities": ["agent.delegate"], "capabilityRegistryVersion": 1}),
            json!({"tool": "both"}),
            "CAPABILITY_DENIED",
        ),
        (docs(), read(), ""),
        (docs(), at("docs"), ""),
        (docs(), at("src/../docs/a"), ""),
        (docs(), at("docs-old/a"), "POLICY_INVARIANT_BLOCKED"),
        (docs(), at("docs/../../docs"), "POLICY_INVARIANT_BLOCKED"),
        (docs(), at("/docs"), "POLICY_INVARIANT_BLOCKED"),
        (
            docs(),
            json!({"tool": "read", "input": {"paths": ["docs/a", "b"]}}),
            "POLICY_INVARIANT_BLOCKED",
        ),
        (
            docs(),
            json!({"tool": "read", "input": {"path": "docs/a", "basePath": "b"}}),
            "POLICY_INVARIANT_BLOCKED",
        ),
        (
            rule("filesystem.allowed-roots", "docs", "warn"),
            at("src"),
            "",
        ),
        (
            rule("command.deny-pattern", "wipe --all", "pause"),
            json!({"tool": "exec", "input": wipe}),
            "POLICY_INVARIANT_BLOCKED",
        ),
        (
            rule("command.deny-pattern", "wipe --all", "pause"),
            json!({"tool": "read", "input": wipe}),
            "",
        ),
        (
            json!({}),
            json!({"tool": "both", "requestedCapabilities": ["git.read"]}),
            "REQUIRED_CAPABILITY_MISSING",
        ),
        (
            json!({}),
            json!({"tool": "read", "requestedCapabilities": ["git.read", "workspace.inspect"]}),
            "TOOL_CAPABILITY_MISMATCH",
        ),
        (
            json!({}),
            json!({"tool": "both", "parentCapabilities": ["git.read"]}),
            "CHILD_CAPABILITY_ESCALATION",
        ),
    ] {
        let decision = preview(&policy, &request);
        assert_eq!(
            decision["details"]["code"].as_str().unwrap_or(""),
            code,
            "{policy} {request}"
        );
        assert_eq!(decision["allowed"], code.is_empty());
        assert_eq!(
            decision["effectiveCapabilities"] == json!([]),
            !code.is_empty()
        );
    }
}

#[test]
fn an_approval_rule_leaves_the_preview_allowed() {
    for (enforcement, source) in [("block", "invariant"), ("warn", "none")] {
        let decision = preview(
            &rule("tool.requires-approval", "read", enforcement),
            &json!({"tool": "read"}),
        );
        assert_eq!(decision["allowed"], true);
        assert_eq!(decision["approval"]["source"], json!(source));
        assert_eq!(decision["invariants"][0]["decision"], enforcement);
    }
}

#[test]
fn an_invalid_policy_names_its_field() {
    for (policy, field) in [
        (json!({"deniedTool": []}), "policy.deniedTool"),
        (
            json!({"security": {"web": {"enable": false}}}),
            "policy.security.web.enable",
        ),
        (
            json!({"allowedCapabilities": ["git.read", "nope"]}),
            "policy.allowedCapabilities[1]",
        ),
        (
            json!({"scopedCapabilities": [{"tool": "read", "capability": "git.read"}]}),
            "policy.scopedCapabilities[0]",
        ),
        (
            json!({"capabilityRegistryVersion": 2}),
            "policy.capabilityRegistryVersion",
        ),
        (
            rule("filesystem.allowed-roots", "../up", "block"),
            "policy.invariants[0].values",
        ),
        (
            rule("unheard-of", "x", "block"),
            "policy.invariants[0].type",
        ),
    ] {
        assert_eq!(
            compile(&policy)
                .err()
                .and_then(|error| error.field)
                .as_deref(),
            Some(field)
        );
    }
    assert!(compile(&json!({"capabilityMigration": {"required": false}})).is_ok());
}
