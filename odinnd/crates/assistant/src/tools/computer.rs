//! The desktop. No pixel, text or key goes on the record.

use std::sync::Arc;

use odinn_core::{
    error::{Error, Result},
    json,
};
use odinn_domains::outside::{
    Integrations, World,
    desktop::{self, Act, Acted, Resolution, Target},
    mail::NoInput,
};
use odinn_engine::{
    gate::{Capability, Content, Declaration, Safety, Switch},
    runs::{
        Call, Explanation, Keep, Offer, Projection,
        Rule::{Digest, Known},
        Tool,
    },
};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::Domains;

const RECORD: Projection = Projection {
    input: Keep::Ids(&["recoveryId"]),
    output: Keep::AllBut(&[
        Known(&[
            "type",
            "action",
            "status",
            "reason",
            "recoveryId",
            "outcome",
            "unresolved",
            "width",
            "height",
        ]),
        Digest("frameId"),
        Digest("beforeFrameId"),
        Digest("target"),
    ]),
    drops_content: true,
};
const ACT_FIELDS: &[&str] = &[
    "frameId",
    "action",
    "x",
    "y",
    "button",
    "deltaX",
    "deltaY",
    "text",
    "key",
    "durationMs",
];

#[derive(Serialize, JsonSchema)]
struct Typed<T> {
    r#type: &'static str,
    #[serde(flatten)]
    output: T,
}

pub fn tools(Domains { world, .. }: &Domains) -> Vec<Tool> {
    let declare = |name, description, capabilities| Declaration {
        content: Content::PrivateAndUntrusted,
        switch: Switch {
            is_on: |settings| settings.get::<Integrations>().computer.enabled,
            hint: "See `odinn help config computer`.",
        },
        ..Declaration::reading(name, description, capabilities)
    };
    let reads = &[Capability::COMPUTER_READ];
    let mutates = &[Capability::COMPUTER_MUTATE];
    let screen = Declaration {
        is_live_only: true,
        ..declare("computer.screen", "Captures the screen.", reads).or_legacy("computer.screen")
    };
    let acting = Declaration {
        safety: Safety::DESKTOP,
        only_as_job: true,
        ..declare(
            "computer.act",
            "Clicks, types or scrolls on the latest frame.",
            mutates,
        )
    };
    let status = declare(
        "computer.recovery.status",
        "Says whether the outcome of an action is unknown.",
        reads,
    );
    let resolving = Declaration {
        safety: Safety::WRITE,
        ..declare(
            "computer.recovery.resolve",
            "Records what became of an action.",
            mutates,
        )
    };
    let seeing = world.clone();
    let asking = world.clone();
    let resolve = async |db: &mut sqlx::SqliteConnection, resolution: Resolution| {
        desktop::resolve(db, resolution).await.map(|output| Typed {
            r#type: "computer.recovery.resolve",
            output,
        })
    };
    vec![
        Tool::reading(screen, RECORD, move |call, NoInput {}| {
            let world = seeing.clone();
            async move {
                Ok(Typed {
                    r#type: "computer.screen",
                    output: world.desktop.screen(target(&call)).await?,
                })
            }
        })
        .offered(Offer::of(&[]).transient().shown_by(without_pixels)),
        Tool::acting(acting, RECORD, world, act)
            .explained(world, explain)
            .offered(Offer::of(ACT_FIELDS).transient().shown_by(without_pixels)),
        Tool::reading(status, RECORD, move |call, NoInput {}| {
            let world = asking.clone();
            async move {
                Ok(Typed {
                    r#type: "computer.recovery.status",
                    output: world.desktop.recovery(&call.executor.readers).await?,
                })
            }
        })
        .offered(Offer::of(&[])),
        Tool::writing(resolving, RECORD, resolve).then(world, |world| async move {
            world.desktop.forget_frame().await
        }),
    ]
}

fn target(call: &Call) -> Target {
    call.settings.get::<Integrations>().computer.target()
}

async fn explain(world: Arc<World>, call: Call, act: Act) -> Result<Explanation> {
    let target = target(&call);
    let summary = world
        .desktop
        .foresee(&call.executor.readers, &target, &act)
        .await?;
    let effect = json::to_object(
        &serde_json::json!({"target": target, "frameId": act.frame_id, "action": act.action}),
    );
    Ok(Explanation {
        summary,
        binding: Some(json::to_string(&target)),
        effect,
        ..Explanation::default()
    })
}

async fn act(world: Arc<World>, call: Call, act: Act) -> Result<Typed<Acted>> {
    let target = target(&call);
    if call.approved != Some(json::to_string(&target)) {
        return Err(
            Error::conflict("the target has changed since approval was asked for")
                .hint("Capture the screen again."),
        );
    }
    let output = world
        .desktop
        .act(
            &call.executor.readers,
            &call.intent,
            &call.cancel,
            target,
            act,
        )
        .await?;
    Ok(Typed {
        r#type: "computer.act",
        output,
    })
}

/// A scaled picture would put each click in the wrong place, and base64 would only fill the context.
fn without_pixels(output: &mut Value) {
    let frame = if output.get("afterFrame").is_some() {
        &mut output["afterFrame"]
    } else {
        output
    };
    if let Some(image) = frame.get_mut("imageBase64") {
        *image = "(images are not sent to models)".into();
    }
}
