//! Everything about a tool is declared in one place. Status, previews, routes and the reference
//! derive from it.

use std::{
    borrow::Cow,
    sync::{Arc, OnceLock},
};

use futures_util::{FutureExt, TryFutureExt, future::BoxFuture};
use odinn_core::{
    config::Settings,
    error::{Error, Result},
    json::{self, Object},
};
use schemars::{JsonSchema, Schema};
use serde::de::DeserializeOwned;
use serde_json::{Value, value::RawValue};
use sqlx::{SqliteConnection, SqlitePool};

use super::{
    Call, Driven, Explanation, FOLDER_FIELD, Offer, Output, Product, Projection, TOKEN_FIELD,
    with_folder_field,
};
use crate::{approvals::pause::HeldCall, gate::Declaration};

pub struct Tool {
    pub declaration: &'static Declaration,
    /// What the record keeps of its input and output.
    pub(super) record: Projection,
    pub input_schema: fn() -> Schema,
    pub output_schema: fn() -> Schema,
    /// For a tool whose input is no type of Odinn's. As text, since there may be thousands.
    pub(super) foreign_schema: Option<Box<RawValue>>,
    pub offer: Option<Offer>,
    pub(super) signature: OnceLock<Value>,
    /// The whole input schema, by which a model's arguments are read.
    pub(super) schema_for_reading: OnceLock<Value>,
    /// Its job's live result is its output alone.
    pub has_bare_result: bool,
    tidies: bool,
    /// It sees to its own cancelling.
    pub(super) acts: bool,
    /// Its only effect is in the commit that records its run, so a run without a record has had
    /// none.
    pub commits_once: bool,
    /// Other runs may depend on what it deletes.
    pub(super) removes: bool,
    check: fn(&Object) -> Result<()>,
    start: Start<Step>,
    explain: Option<Start<Explanation>>,
    /// How many milliseconds a job with some input is given, if not the usual.
    pub patience: fn(&Settings, &Object) -> Option<u32>,
    follow_ups: Vec<Box<dyn Fn() -> BoxFuture<'static, ()> + Send + Sync>>,
}

/// It fails at once if the input does not decode.
type Start<T> = Box<dyn Fn(Call, &Object) -> Result<BoxFuture<'static, Result<T>>> + Send + Sync>;

/// How far a tool gets by itself.
pub(super) enum Step {
    Done(Product),
    /// The rest happens in the commit that records the run, so it happens exactly once.
    Commit(Change),
    Pause {
        children: Vec<HeldCall>,
        state: Value,
        so_far: Product,
    },
}

pub(super) type Change =
    Box<dyn for<'c> FnOnce(&'c mut SqliteConnection) -> BoxFuture<'c, Result<Product>> + Send>;

pub trait Input: DeserializeOwned + JsonSchema + Send + 'static {}
impl<T: DeserializeOwned + JsonSchema + Send + 'static> Input for T {}

/// An `async fn(&mut SqliteConnection, I) -> Result<O>` whose future is `Send`.
pub trait Sql<'c, I, O>:
    Fn(&'c mut SqliteConnection, I) -> Self::Future + Copy + Send + Sync + 'static
{
    type Future: Future<Output = Result<O>> + Send + 'c;
}

impl<'c, I, O, F, Fut> Sql<'c, I, O> for F
where
    F: Fn(&'c mut SqliteConnection, I) -> Fut + Copy + Send + Sync + 'static,
    Fut: Future<Output = Result<O>> + Send + 'c,
{
    type Future = Fut;
}

impl Tool {
    /// A tool that changes nothing. Its future is dropped if the run is cancelled.
    pub fn reading<I: Input, O: Output, F: Future<Output = Result<O>> + Send + 'static>(
        declaration: Declaration,
        record: Projection,
        read: impl Fn(Call, I) -> F + Send + Sync + 'static,
    ) -> Self {
        Self::new::<I, O>(declaration, record, move |call, input| {
            let reading = read(call, input);
            Box::pin(async { Ok(Step::Done(reading.await?.into_product())) })
        })
    }

    /// A tool with an effect outside the database, which it declares first through
    /// [`Call::intent`]. Its future is never dropped, so it ends by itself on [`Call::cancel`].
    pub fn acting<
        T: Send + Sync + 'static,
        I: Input,
        O: Output,
        F: Future<Output = Result<O>> + Send + 'static,
    >(
        declaration: Declaration,
        record: Projection,
        helper: &Arc<T>,
        act: impl Fn(Arc<T>, Call, I) -> F + Send + Sync + 'static,
    ) -> Self {
        let helper = helper.clone();
        Self {
            acts: true,
            ..Self::reading(declaration, record, move |call, input| {
                act(helper.clone(), call, input)
            })
        }
    }

    /// An acting tool that makes calls of its own, and pauses while one of them waits for approval.
    pub fn driving<I: Input, O: Output, F: Future<Output = Result<Driven<O>>> + Send + 'static>(
        declaration: Declaration,
        record: Projection,
        drive: impl Fn(Call, I) -> F + Send + Sync + 'static,
    ) -> Self {
        let step = |driven: Driven<O>| match driven {
            Driven::Done(output) => Step::Done(output.into_product()),
            Driven::Waits {
                children,
                state,
                so_far,
            } => Step::Pause {
                children,
                state,
                so_far: so_far.into_product(),
            },
        };
        Self {
            acts: true,
            ..Self::new::<I, O>(declaration, record, move |call, input| {
                drive(call, input).map_ok(step).boxed()
            })
        }
    }

    pub fn offered(self, offer: Offer) -> Self {
        Self {
            offer: Some(offer),
            ..self
        }
    }

    /// `explain` is asked before a call is put to the operator. If it fails, so does the run.
    pub fn explained<
        T: Send + Sync + 'static,
        I: Input,
        F: Future<Output = Result<Explanation>> + Send + 'static,
    >(
        self,
        helper: &Arc<T>,
        explain: impl Fn(Arc<T>, Call, I) -> F + Send + Sync + 'static,
    ) -> Self {
        let helper = helper.clone();
        Self {
            explain: Some(Box::new(move |call, input| {
                Ok(Box::pin(explain(
                    helper.clone(),
                    call,
                    json::decode(input)?,
                )))
            })),
            ..self
        }
    }

    pub fn patient(self, patience: fn(&Settings, &Object) -> Option<u32>) -> Self {
        Self { patience, ..self }
    }

    pub fn described_by(self, schema: Box<RawValue>) -> Self {
        Self {
            foreign_schema: Some(schema),
            ..self
        }
    }

    pub fn tidies(&self) -> bool {
        self.tidies
    }

    pub(super) fn schema(&self) -> Schema {
        let foreign = self
            .foreign_schema
            .as_ref()
            .and_then(|text| json::parse_own::<Object>(text.get().as_bytes()));
        let schema = foreign.map_or_else(self.input_schema, Into::into);
        if self.declaration.takes_folder {
            with_folder_field(schema)
        } else {
            schema
        }
    }

    pub(super) fn schema_for_reading(&self) -> &Value {
        self.schema_for_reading.get_or_init(|| self.schema().into())
    }

    pub fn with_bare_result(self) -> Self {
        Self {
            has_bare_result: true,
            ..self
        }
    }

    /// A tool that reads the database.
    pub fn querying<I: Input, O: Output>(
        declaration: Declaration,
        record: Projection,
        readers: &SqlitePool,
        query: impl for<'c> Sql<'c, I, O>,
    ) -> Self {
        let readers = readers.clone();
        Self::reading(declaration, record, move |_, input| {
            let readers = readers.clone();
            async move { query(&mut *readers.acquire().await?, input).await }
        })
    }

    /// A tool that changes the database.
    pub fn writing<I: Input, O: Output>(
        declaration: Declaration,
        record: Projection,
        write: impl for<'c> Sql<'c, I, O>,
    ) -> Self {
        Self::preparing(
            declaration,
            record,
            |_, input: I| std::future::ready(Ok(input)),
            write,
        )
    }

    /// The same, with work to do first that should not hold up the one writer.
    pub fn preparing<
        I: Input,
        P: Send + 'static,
        O: Output,
        F: Future<Output = Result<P>> + Send + 'static,
    >(
        declaration: Declaration,
        record: Projection,
        prepare: impl Fn(Call, I) -> F + Send + Sync + 'static,
        write: impl for<'c> Sql<'c, P, O>,
    ) -> Self {
        let tool = Self::new::<I, O>(declaration, record, move |call, input| {
            let preparing = prepare(call, input);
            Box::pin(async move {
                let prepared = preparing.await?;
                Ok(Step::Commit(Box::new(move |connection| {
                    let writing = write(connection, prepared);
                    Box::pin(async { Ok(writing.await?.into_product()) })
                })))
            })
        });
        Self {
            commits_once: true,
            ..tool
        }
    }

    pub fn removing(self) -> Self {
        Self {
            removes: true,
            ..self
        }
    }

    /// Its input is read as a form is: text is trimmed, a blank field counts as left out, and
    /// the case of a fixed word does not matter.
    pub fn tidying(self) -> Self {
        Self {
            tidies: true,
            ..self
        }
    }

    /// Once its change is durable, and before the reply, `follow_up` is given `helper`.
    pub fn then<T: Send + Sync + 'static, F: Future<Output = ()> + Send + 'static>(
        mut self,
        helper: &Arc<T>,
        follow_up: fn(Arc<T>) -> F,
    ) -> Self {
        let helper = helper.clone();
        self.follow_ups
            .push(Box::new(move || Box::pin(follow_up(helper.clone()))));
        self
    }

    fn new<I: Input, O: Output>(
        declaration: Declaration,
        record: Projection,
        start: impl Fn(Call, I) -> BoxFuture<'static, Result<Step>> + Send + Sync + 'static,
    ) -> Self {
        Self {
            // Tools are made once, and last as long as the process.
            declaration: Box::leak(Box::new(declaration)),
            record,
            input_schema: json::input_schema::<I>,
            output_schema: O::schema,
            foreign_schema: None,
            offer: None,
            signature: OnceLock::new(),
            schema_for_reading: OnceLock::new(),
            has_bare_result: false,
            tidies: false,
            acts: false,
            commits_once: false,
            removes: false,
            check: |input| json::decode::<I>(input).map(drop),
            explain: None,
            patience: |_, _| None,
            start: Box::new(move |call, input| Ok(start(call, json::decode(input)?))),
            follow_ups: Vec::new(),
        }
    }

    /// For input that is saved to run later: refuses a value that does not fit, and a misspelt
    /// name.
    pub fn check_saved_input(&self, input: &Object) -> Result<()> {
        let schema = self.schema();
        let known: Vec<&String> = schema.as_value()["properties"]
            .as_object()
            .into_iter()
            .flat_map(Object::keys)
            .collect();
        for name in input.keys().filter(|name| !known.contains(name)) {
            let is_meant = |field: &&&String| {
                strsim::osa_distance(&field.to_lowercase(), &name.to_lowercase())
                    <= field.len().div_ceil(6)
            };
            if let Some(meant) = known.iter().find(is_meant) {
                return Err(Error::invalid_field(
                    name,
                    format_args!("there is no such field; write `{meant}`"),
                ));
            }
        }
        self.with_input(input, self.check).or_else(|error| {
            if error.field.is_some() {
                Err(error)
            } else {
                Ok(())
            }
        })
    }

    pub(super) async fn follow_up(&self) {
        for follow_up in &self.follow_ups {
            follow_up().await;
        }
    }

    pub(super) async fn run(&self, call: Call, input: &Object) -> Result<Step> {
        self.with_input(input, |input| (self.start)(call, input))?
            .await
    }

    /// Nobody is asked to approve input that the tool would reject.
    pub(crate) async fn explain(&self, call: Call, input: &Object) -> Result<Explanation> {
        let Some(explain) = &self.explain else {
            self.with_input(input, self.check)?;
            return Ok(Explanation {
                summary: format!("run {}", self.declaration.name),
                ..Explanation::default()
            });
        };
        self.with_input(input, |input| explain(call, input))?.await
    }

    fn with_input<T>(
        &self,
        input: &Object,
        decode: impl FnOnce(&Object) -> Result<T>,
    ) -> Result<T> {
        let mut input = Cow::Borrowed(input);
        if input.contains_key(TOKEN_FIELD) {
            input.to_mut().shift_remove(TOKEN_FIELD);
        }
        if self.declaration.takes_folder && input.contains_key(FOLDER_FIELD) {
            input.to_mut().shift_remove(FOLDER_FIELD);
        }
        let input = &*input;
        let decoded = if self.tidies {
            let mut form = json::tidy(input);
            json::read_fixed_words(&mut form, self.schema_for_reading());
            decode(&form)
        } else {
            decode(input)
        };
        decoded.map_err(|error| {
            error.hint(format!(
                "`odinn tools {}` shows the input that it takes.",
                self.declaration.name
            ))
        })
    }
}
