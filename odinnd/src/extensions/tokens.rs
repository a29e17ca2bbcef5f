//! Rune Key: tokens that bind a direct call to one run, one tool and perhaps one resource.
//!
//! A token adds a condition to policy, and never replaces it. Only its claims are stored.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use futures_util::future::BoxFuture;
use odinn_assistant::tools::records::{reads, writes};
use odinn_core::{
    clock::Time,
    error::{Error, Kind, Result},
    json::{self, Bounded, Object},
    secrets::PrivateKey,
    store::decode,
};
use odinn_domains::{
    experimental::Experimental,
    records::{Label, new_id},
};
use odinn_engine::{
    gate::{Arguments, Declaration, Switch},
    runs::{Call, Extension, Keep, Projection, Request, RunId, Stage, TOKEN_FIELD, Tool},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sqlx::{SqliteConnection, SqlitePool};
use subtle::ConstantTimeEq;

const MAX_CLAIMS_BYTES: usize = 16 << 10;
const MAX_LISTED: u32 = 1000;

/// They need no token, or none could be had.
const OWN_TOOLS: [&str; 4] = [ISSUE, USE, LIST, REVOKE];
const ISSUE: &str = "capability.issue";
const USE: &str = "capability.use";
const LIST: &str = "capability.list";
const REVOKE: &str = "capability.revoke";

const DENIED: &str = "CAPABILITY_DENIED";
const EXPIRED: &str = "CAPABILITY_EXPIRED";
const MISMATCH: &str = "CAPABILITY_SCOPE_MISMATCH";

const SWITCH: Switch = Switch {
    is_on: |settings| settings.get::<Experimental>().capabilities,
    hint: "Run `odinn experimental enable capabilities --confirm-impact`.",
};

const RECORD: Projection = Projection {
    input: Keep::Bare(&[
        "id",
        "runId",
        "stepId",
        "toolName",
        "expiresInMs",
        "maxUses",
    ]),
    output: Keep::Bare(&["id", "status"]),
    drops_content: true,
};

pub fn tools(readers: &SqlitePool) -> Vec<Tool> {
    // These change no file and no record of the owner's, so a policy that only lets tools read can
    // still use tokens.
    let own = |name, description| Declaration {
        safety: writes(name, description).safety,
        ..reads(name, description)
    };
    let switched = |name, description| Declaration {
        switch: SWITCH,
        ..own(name, description)
    };
    vec![
        Tool::preparing(
            switched(ISSUE, "Makes a token for one run and one tool."),
            RECORD,
            sign,
            store,
        ),
        Tool::preparing(
            switched(USE, "Checks a token, and counts one use."),
            RECORD,
            present,
            consume,
        ),
        Tool::querying(
            reads(LIST, "Lists a run's tokens, without their values."),
            RECORD,
            readers,
            list,
        ),
        Tool::writing(own(REVOKE, "Ends a token."), RECORD, revoke),
    ]
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Terms {
    run_id: RunId,
    step_id: Label,
    tool_name: Label,
    #[serde(default)]
    scopes: Vec<Label>,
    /// Each is the value that the call's field of that name must have, or a list of those that it
    /// may.
    #[serde(default)]
    resource_constraints: Object,
    #[serde(default)]
    expires_in_ms: Bounded<1, 3_600_000, 60_000>,
    #[serde(default)]
    max_uses: Bounded<1, 100, 1>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Claims {
    id: String,
    #[serde(flatten)]
    terms: Terms,
    issued_at: Time,
    expires_at: Time,
    nonce: String,
}

#[derive(Serialize, JsonSchema)]
struct Issued {
    token: String,
    claims: Claims,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Presented {
    token: String,
    run_id: String,
    tool_name: String,
    #[serde(default)]
    resource: Object,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct OfRun {
    run_id: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "TokenStanding")]
struct TokenStatus {
    #[serde(flatten)]
    claims: Claims,
    uses: u32,
    /// `active`, `consumed` or `revoked`.
    status: String,
}

#[derive(Deserialize, JsonSchema)]
struct Named {
    id: String,
}

#[derive(Serialize, JsonSchema, sqlx::FromRow)]
#[serde(rename_all = "camelCase")]
struct Revoked {
    id: String,
    run_id: String,
    tool_name: String,
    status: String,
    revoked_at: Time,
}

fn signature(key: &PrivateKey, encoded_claims: &str) -> String {
    URL_SAFE_NO_PAD.encode(key.sign("capability token", &[encoded_claims.as_bytes()]))
}

fn refusal(code: &'static str, why: &str) -> Error {
    Error::new(Kind::Policy, format!("{code}: {why}"))
        .coded(code)
        .hint("Get one with `odinn capability issue`.")
}

async fn sign(call: Call, terms: Terms) -> Result<Issued> {
    call.executor
        .registry
        .get(&terms.tool_name)
        .map_err(|error| Error::invalid_field("toolName", error))?;
    if json::size(&terms) > MAX_CLAIMS_BYTES {
        return Err(Error::invalid(
            "a token's scopes and constraints may take at most 16 KiB",
        ));
    }
    let issued_at = call.executor.clock.now();
    let expires_at = Time(issued_at.0 + terms.expires_in_ms.get() as i64);
    let claims = Claims {
        id: new_id("cap"),
        terms,
        issued_at,
        expires_at,
        nonce: new_id("nonce"),
    };
    let encoded = URL_SAFE_NO_PAD.encode(json::to_string(&claims));
    Ok(Issued {
        token: format!("{encoded}.{}", signature(&call.key, &encoded)),
        claims,
    })
}

async fn store(db: &mut SqliteConnection, issued: Issued) -> Result<Issued> {
    let claims @ Claims { id, terms, .. } = &issued.claims;
    sqlx::query("INSERT INTO token_claims (id, run_id, claims, max_uses) VALUES (?, ?, ?, ?)")
        .bind(id)
        .bind(terms.run_id.as_str())
        .bind(json::to_string(claims))
        .bind(terms.max_uses.get() as i64)
        .execute(db)
        .await?;
    Ok(issued)
}

async fn present(
    call: Call,
    Presented {
        token,
        run_id,
        tool_name,
        resource,
    }: Presented,
) -> Result<Claims> {
    check(&call, &token, &run_id, &tool_name, &resource)
}

/// All but whether it has a use left.
fn check(call: &Call, token: &str, run_id: &str, tool: &str, resource: &Object) -> Result<Claims> {
    let is_signed = |(claims, given): &(&str, &str)| {
        signature(&call.key, claims)
            .as_bytes()
            .ct_eq(given.as_bytes())
            .into()
    };
    let signed = token.trim().split_once('.').filter(is_signed);
    let claims = signed
        .and_then(|(claims, _)| json::parse_own::<Claims>(&URL_SAFE_NO_PAD.decode(claims).ok()?));
    let claims =
        claims.ok_or_else(|| refusal(DENIED, "this call needs a valid capability token"))?;
    let declaration = call.executor.registry.declaration(tool);
    let declared_paths = declaration
        .map_or(Arguments::UNKNOWN, |tool| tool.arguments)
        .paths;
    let holds = |(name, allowed): (&String, &Value)| {
        // Or a field that the call does not use could stand in for those that it does.
        let mut fields = vec![name.as_str()];
        if name == "path" {
            fields.extend(declared_paths);
        }
        let mut values = fields
            .iter()
            .filter_map(|field| resource.get(*field))
            .peekable();
        let is_listed =
            |value: &Value| value == allowed || json::items(allowed).any(|one| one == value);
        values.peek().is_some()
            && values.all(|value| {
                is_listed(value)
                    || value
                        .as_array()
                        .is_some_and(|list| list.iter().all(is_listed))
            })
    };
    match &claims.terms {
        _ if claims.expires_at <= call.executor.clock.now() => {
            Err(refusal(EXPIRED, "the token has expired"))
        }
        terms if terms.run_id.as_str() != run_id || &*terms.tool_name != tool => {
            Err(refusal(MISMATCH, "the token is for another run or tool"))
        }
        terms if !terms.resource_constraints.iter().all(holds) => {
            Err(refusal(MISMATCH, "the token is for another resource"))
        }
        _ => Ok(claims),
    }
}

async fn consume(db: &mut SqliteConnection, claims: Claims) -> Result<Claims> {
    let count = sqlx::query(
        "UPDATE token_claims SET uses = uses + 1 WHERE id = ? AND uses < max_uses
         AND revoked_at IS NULL",
    );
    match count.bind(&claims.id).execute(db).await?.rows_affected() {
        0 => Err(refusal(DENIED, "the token is used up or revoked")),
        _ => Ok(claims),
    }
}

async fn list(db: &mut SqliteConnection, OfRun { run_id }: OfRun) -> Result<Vec<TokenStatus>> {
    let rows = sqlx::query_scalar(
        "SELECT json_group_array(json_set(claims, '$.uses', uses, '$.status',
            CASE WHEN revoked_at IS NOT NULL THEN 'revoked' WHEN uses >= max_uses THEN 'consumed' ELSE 'active' END))
         FROM (SELECT * FROM token_claims WHERE run_id = ? ORDER BY rowid LIMIT ?)",
    );
    decode(rows.bind(run_id).bind(MAX_LISTED).fetch_one(db).await?)
}

async fn revoke(db: &mut SqliteConnection, Named { id }: Named) -> Result<Revoked> {
    let revoke = sqlx::query_as(
        "UPDATE token_claims SET revoked_at = coalesce(revoked_at, ?) WHERE id = ?
         RETURNING id, run_id, claims ->> 'toolName' AS tool_name, 'revoked' AS status, revoked_at",
    );
    let revoked = revoke
        .bind(Time::now())
        .bind(&id)
        .fetch_optional(db)
        .await?;
    revoked
        .ok_or_else(|| Error::not_found("token", id).hint("`odinn capability list` lists a run's."))
}

pub struct Tokens;

impl Extension for Tokens {
    fn vet<'a>(
        &self,
        call: &'a Call,
        request: &'a Request,
        stage: Stage,
    ) -> Option<BoxFuture<'a, Result<()>>> {
        let is_due = call.caller.is_direct()
            && call.resumed.is_none()
            && !OWN_TOOLS.contains(&request.tool.as_str());
        (is_due && (SWITCH.is_on)(&call.settings)).then(|| {
            Box::pin(async move {
                let token = request
                    .input
                    .get(TOKEN_FIELD)
                    .and_then(Value::as_str)
                    .unwrap_or_default();
                let claims = check(call, token, call.id.as_str(), &request.tool, &request.input)?;
                if stage == Stage::Dispatch {
                    let audit = &call.executor.audit;
                    audit
                        .change(|db| Box::pin(async { consume(db, claims).await }))
                        .await?;
                }
                Ok(())
            }) as BoxFuture<'a, _>
        })
    }
}
